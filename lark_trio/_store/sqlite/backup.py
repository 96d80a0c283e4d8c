"""A whole copy of a SQLite inbox that may be in use. All of this blocks."""

from __future__ import annotations

import os
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from ..._base.errors import ConfigError, InboxError
from .file import BUSY_WAIT, is_inbox


def back_up(inbox: str, target: str) -> bool:
    """As of one moment, and in whatever format it has. True if it has a key, which goes beside it.

    The newest data is in the write-ahead log, so a copy of the file alone would lack it.
    """
    source = os.path.realpath(inbox)
    if not os.path.isfile(source) or not is_inbox(source):
        raise InboxError(f"there is no inbox at {inbox}: name it with --inbox")
    for taken in filter(os.path.lexists, (target, f"{target}-key", f"{target}-wal")):
        raise ConfigError(f"{taken} exists, and a backup replaces nothing: name a new file")
    try:
        with (
            _new_file(target) as draft,
            closing(sqlite3.connect(source, timeout=BUSY_WAIT)) as original,
            closing(sqlite3.connect(draft)) as copy,
        ):
            original.backup(copy)
            if has_key := (key := Path(f"{source}-key")).exists():
                with _new_file(f"{target}-key") as key_draft:
                    key_draft.write_bytes(key.read_bytes())
    except (sqlite3.Error, OSError) as error:
        raise InboxError(
            f"cannot copy {inbox} to {target} ({getattr(error, 'strerror', None) or error}): check "
            "that its folder exists, can be written and has space"
        ) from None
    return has_key


@contextmanager
def _new_file(path: str) -> Iterator[Path]:
    """A draft that only its owner can read. It gets its name once it is whole, and on the disk."""
    with tempfile.TemporaryDirectory(dir=Path(path).parent, prefix=".lark-trio-") as folder:
        (draft := Path(folder, "draft")).touch(0o600)
        yield draft
        with draft.open("r+b") as file:
            os.fsync(file.fileno())
        draft.replace(path)
