"""A voice message's or a video's length and format."""

import subprocess
import sys

import pytest
from media import FILM, MEDIA, OPUS
from support import on_both

from lark_trio import Audio, Video


@on_both
async def test_the_duration_comes_from_the_file_unless_it_is_given(platform, client):
    durations = []
    platform.route("POST", "/im/v1/files", lambda r: durations.append(r.form.get("duration")))
    await client.api.upload(Audio(OPUS))
    await client.api.upload(Video(MEDIA / "black.mp4"))
    await client.api.upload(Audio(OPUS, duration=1.5))
    await client.api.upload(Video(MEDIA / "fragmented.mp4"))
    assert durations == ["3000", "2000", "1500", None]


WRONG = {
    "m4a": Audio(MEDIA / "silence.m4a", duration=1),
    "vorbis": Audio(MEDIA / "silence.ogg"),
    "film": Audio(FILM),
    "a stub of ogg": Audio(OPUS[:10]),
    "text": Audio(b"hello"),
    "only sound": Video(MEDIA / "silence.m4a"),
    "quicktime": Video(MEDIA / "black.mov"),
    "opus": Video(OPUS),
    "a stub of mp4": Video(FILM[:40]),
}


@pytest.mark.parametrize("case", WRONG)
async def test_a_wrong_format_is_refused_before_any_request(platform, case):
    with pytest.raises(ValueError, match=r"must be (Opus|MP4).*ffmpeg"):
        await platform.client().api.send("oc_1", WRONG[case])
    assert platform.requests == []


def test_the_library_is_loaded_only_when_it_is_needed():
    check = "import sys, lark_trio; lark_trio.Audio(b'x'); assert 'tinytag' not in sys.modules"
    subprocess.run([sys.executable, "-c", check], check=True)
