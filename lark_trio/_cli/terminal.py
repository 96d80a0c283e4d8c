"""Output that is safe on a terminal, and logging."""

from __future__ import annotations

import json
import logging
import re
from datetime import datetime, timezone

from .._base.logs import LABELS, MARGIN

# Controls other than tab and newline, line separators, and marks that reorder text.
_ACTIVE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
#: Any other attribute of a record is a label, or came by ``extra=``.
_USUAL = {*vars(logging.LogRecord("", 0, "", 0, "", None, None)), "message", "asctime"}


def printable(text: str) -> str:
    """`text` with what a terminal would obey written as an escape, which is valid in JSON too."""
    return _ACTIVE.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def json_line(value: object) -> str:
    return printable(json.dumps(value, ensure_ascii=False))


class _Text(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        """Only a record starts a line, whatever users' words its message or traceback holds."""
        first, *rest = printable(super().format(record)).split("\n")
        labels = [(name, getattr(record, f"lark_{name}", "")) for name in LABELS]
        if said := " ".join(f"{name}={value}" for name, value in labels if value):
            first += f" [{printable(' '.join(said.split()))}]"
        return "\n".join([first, *(MARGIN + line.removeprefix(MARGIN) for line in rest)])


class _Json(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        entry: dict[str, object] = {
            "time": datetime.fromtimestamp(record.created, timezone.utc).isoformat(),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
        }
        if record.exc_info:
            entry["exception"] = self.formatException(record.exc_info)
        if record.stack_info:
            entry["stack"] = record.stack_info
        for name, value in vars(record).items():
            if name not in _USUAL:
                entry[f"extra_{name}" if name in entry else str(name)] = _as_json(value)
        return json_line(entry)


def _as_json(value: object) -> object:
    try:
        return json.loads(json.dumps(value, default=str, allow_nan=False))
    except (TypeError, ValueError):  # such as a tuple as a key, a cycle or nan
        return repr(value)


def set_up_logging(level: str, as_json: bool) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Json() if as_json else _Text("%(asctime)s %(levelname)s %(message)s"))
    logging.basicConfig(level=level.upper(), handlers=[handler])
    for chatty in ("trio-websocket", "coredis", "watchfiles"):
        logging.getLogger(chatty).setLevel(logging.ERROR)
