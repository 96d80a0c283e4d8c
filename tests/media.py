"""Small recordings of nothing, made with ffmpeg."""

from support import TESTS

MEDIA = TESTS / "data" / "media"
#: Of three seconds, and of two.
OPUS = (MEDIA / "silence.opus").read_bytes()
FILM = (MEDIA / "black.mp4").read_bytes()
