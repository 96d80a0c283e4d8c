"""Logging an exception whose words may be a stranger's."""

from __future__ import annotations

import logging

#: In front of each further line of a record, so that none can pass for a record of its own.
MARGIN = "  | "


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
