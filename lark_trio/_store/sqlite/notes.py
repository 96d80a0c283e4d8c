"""Notes between the roles that serve from one file. All of this blocks."""

from __future__ import annotations

from collections.abc import Sequence

from ..contract import Note
from .file import File

#: In seconds. No ack waits for as long.
LIFE = 5.0


def name_of(role: str) -> str:
    """What notes call the client in a role. Unlike the bot's role, it is not empty."""
    return f"role {role}"


def post(file: File, role: str, notes: Sequence[Note], now: float) -> None:
    """Inside a transaction."""
    rows = [(file.app, name_of(role), now, *note) for note in notes]
    file.db.executemany("INSERT INTO notes VALUES (?, ?, ?, ?, ?, ?, ?)", rows)


def take(file: File, role: str, now: float) -> list[Note]:
    """Those for `role`. Any that nobody has come for are cleared away."""
    where = "WHERE app = ? AND (receiver = ? OR posted < ?)"
    values = file.app, (name := name_of(role)), now - LIFE
    if not file.db.execute(f"SELECT 1 FROM notes {where}", values).fetchall():
        return []
    with file.transaction(sync=False) as db:
        query = f"SELECT receiver, sender, key, word, result FROM notes {where} ORDER BY rowid"
        rows = db.execute(query, values).fetchall()
        db.execute(f"DELETE FROM notes {where}", values)
    return [Note(*note) for receiver, *note in rows if receiver == name]
