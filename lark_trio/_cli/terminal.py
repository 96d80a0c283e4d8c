"""Output that is safe on a terminal, and logging."""

from __future__ import annotations

import json
import logging
import re
from datetime import datetime, timezone

from .._base.logs import MARGIN

# Controls other than tab and newline, line separators, and marks that reorder text.
_ACTIVE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """`text` with what a terminal would obey written as an escape, which is valid in JSON too."""
    return _ACTIVE.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def json_line(value: object) -> str:
    return printable(json.dumps(value, ensure_ascii=False))


class _Text(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        """Only a record starts a line, whatever users' words its message or traceback holds."""
        first, *rest = printable(super().format(record)).split("\n")
        return "\n".join([first, *(MARGIN + line.removeprefix(MARGIN) for line in rest)])


class _Json(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": datetime.fromtimestamp(record.created, timezone.utc).isoformat(),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
        }
        if record.exc_info:
            entry["exception"] = self.formatException(record.exc_info)
        return json_line(entry)


def set_up_logging(level: str, as_json: bool) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Json() if as_json else _Text("%(asctime)s %(levelname)s %(message)s"))
    logging.basicConfig(level=level.upper(), handlers=[handler])
    for chatty in ("trio-websocket", "coredis", "watchfiles"):
        logging.getLogger(chatty).setLevel(logging.ERROR)
