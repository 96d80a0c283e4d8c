"""Draws docs/chat.svg, by typing into `lark-trio chat` in a pseudo-terminal.

Run it with `make picture`, or give it another file to write.
"""

import os
import pty
import select
import subprocess
import sys
import termios
import time
from pathlib import Path

import pyte
from rich.console import Console
from rich.text import Text

DOCS = Path(__file__).resolve().parent
ARGUMENTS = ["chat", "examples/lunch.py"]
COLUMNS, ROWS = 92, 40
#: The seconds that the command may stay silent.
PATIENCE = 60
#: Each line that is typed, and the words that end the bot's answer to it.
DIALOGUE = [
    ("/help", "Order lunch"),
    ("/lunch", "What would you like?"),
    ("noodles", "Cancel]"),
    (":1", "Ordered: noodles"),
]


class Terminal:
    """The near end of a pseudo-terminal, and what its screen shows."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self._screen = pyte.Screen(COLUMNS, ROWS)
        self._stream = pyte.ByteStream(self._screen)

    @property
    def lines(self) -> list[str]:
        """Those that are complete."""
        return [line.rstrip() for line in self._screen.display[: self._screen.cursor.y]]

    def type(self, line: str) -> None:
        while termios.tcgetattr(self._descriptor)[3] & termios.ECHO:  # or it would show twice
            time.sleep(0.01)
        os.write(self._descriptor, f"{line}\n".encode())

    def wait_for(self, words: str) -> None:
        while words not in (shown := "\n".join(self.lines)):
            if not select.select([self._descriptor], [], [], PATIENCE)[0]:
                sys.exit(f"{words!r} did not appear. The screen shows:\n{shown}")
            self._stream.feed(os.read(self._descriptor, 4096))


def converse() -> list[str]:
    near, far = pty.openpty()
    terminal = Terminal(near)
    command = [sys.executable, "-m", "lark_trio", *ARGUMENTS]
    # `chat` points the bot at the embedded platform. Until then, it is pointed at nothing.
    env = {**os.environ, "LARK_DOMAIN": "http://127.0.0.1:9"}
    with subprocess.Popen(
        command, stdin=far, stdout=far, stderr=far, cwd=DOCS.parent, env=env
    ) as chat:
        try:
            terminal.wait_for("Type a message")
            for line, answer in DIALOGUE:
                terminal.type(line)
                terminal.wait_for(answer)
            return terminal.lines
        finally:
            chat.kill()
            os.close(near)
            os.close(far)


def draw(lines: list[str]) -> str:
    typed = {line for line, _ in DIALOGUE}
    with open(os.devnull, "w", encoding="utf-8") as nowhere:
        console = Console(record=True, width=COLUMNS, file=nowhere)
        console.print(Text(f"$ lark-trio {' '.join(ARGUMENTS)}", "bold"))
        for line in lines:
            console.print(Text(line, "bold green" if line in typed else ""))
    return console.export_svg(title="lark-trio chat", unique_id="chat", code_format=SVG)


#: Rich's own template would have the reader's browser fetch a font.
SVG = """\
<svg viewBox="0 0 {width} {height}" xmlns="http://www.w3.org/2000/svg">
<style>
.{unique_id}-matrix {{ font-size: {char_height}px; font-family: Menlo, Consolas, monospace }}
.{unique_id}-title {{ font-size: 18px; font-family: sans-serif }}
{styles}
</style>
<defs>{lines}</defs>
{chrome}
<g transform="translate({terminal_x}, {terminal_y})" class="{unique_id}-matrix">{matrix}</g>
</svg>
"""

if __name__ == "__main__":
    target = Path(sys.argv[1]) if sys.argv[1:] else DOCS / "chat.svg"
    target.write_text(draw(converse()), encoding="utf-8")
