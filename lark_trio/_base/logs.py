"""Labels that tell which event a log record is about, and logging a stranger's words."""

from __future__ import annotations

import logging
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

#: In front of each further line of a record, so that none can pass for a record of its own.
MARGIN = "  | "


@dataclass(frozen=True)
class Labels:
    """A record has each with ``lark_`` before it, which leaves the plain names to ``extra=``."""

    app: str = ""
    #: Its key.
    event: str = ""
    chat: str = ""
    user: str = ""
    handler: str = ""


LABELS = tuple(vars(Labels()))
#: It is asked only when something is logged, and perhaps from another thread.
current_labels = ContextVar[Callable[[], Labels] | None]("lark_trio labels", default=None)


class _Labelling:
    def __init__(self, make: Callable[..., logging.LogRecord]) -> None:
        self._make = make

    def __call__(self, *args: Any, **options: Any) -> logging.LogRecord:
        record = self._make(*args, **options)
        if labels := current_labels.get():
            vars(record).update({f"lark_{name}": its for name, its in vars(labels()).items()})
        return record


def label_records() -> None:
    """From now on. Only the factory of records sees those of every logger, and so of the bot's."""
    if not isinstance(make := logging.getLogRecordFactory(), _Labelling):
        logging.setLogRecordFactory(_Labelling(make))


def log_failure(log: logging.Logger, error: BaseException, message: str, *args: object) -> None:
    """Like ``log.error(message, *args, exc_info=error)``, with a `MARGIN` on the traceback."""
    if log.isEnabledFor(logging.ERROR):
        path, line, function, _ = log.findCaller(stacklevel=2)
        info = (type(error), error, error.__traceback__)
        record = log.makeRecord(log.name, logging.ERROR, path, line, message, args, info, function)
        # Formatters use this text if it is there, whichever one the application chose.
        text = logging.Formatter().formatException(info).encode(errors="backslashreplace").decode()
        record.exc_text = "\n".join(MARGIN + line for line in text.splitlines())
        log.handle(record)
