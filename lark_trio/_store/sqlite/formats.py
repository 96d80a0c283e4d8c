"""The steps that make each format of the one before. A new file takes them all."""

from __future__ import annotations

import sqlite3
from collections.abc import Callable

from ..._wire.timers import owned_name
from ..operating import UNKNOWN

#: When an event was done. For the others it is 0, which leaves them in the order of storing.
DONE_AT = "(state = 'done') * changed"


def _give_timers_their_owners(db: sqlite3.Connection) -> None:
    timers = db.execute("SELECT rowid, name, value FROM kept WHERE due NOT NULL").fetchall()
    for row, name, payload in timers:
        db.execute("UPDATE kept SET name = ? WHERE rowid = ?", (owned_name(name, payload), row))


STEPS: tuple[tuple[str | Callable[[sqlite3.Connection], None], ...], ...] = (
    (
        """CREATE TABLE events (
        seq INTEGER PRIMARY KEY,
        app TEXT NOT NULL,
        key TEXT NOT NULL,
        type TEXT NOT NULL,
        state TEXT NOT NULL,
        failures INTEGER NOT NULL DEFAULT 0,
        starts INTEGER NOT NULL DEFAULT 0,
        error TEXT NOT NULL DEFAULT '',
        changed REAL NOT NULL,
        UNIQUE (app, key))""",
        "CREATE INDEX events_by_state ON events (app, state, changed)",
        "CREATE TABLE payloads (seq INTEGER PRIMARY KEY, payload BLOB NOT NULL)",
        """CREATE TRIGGER drop_payload AFTER UPDATE OF state ON events WHEN new.state = 'done'
        BEGIN DELETE FROM payloads WHERE seq = new.seq; END""",
    ),
    (
        """CREATE TABLE kept (
        app TEXT NOT NULL,
        name TEXT NOT NULL,
        expires REAL,
        due REAL,
        size INTEGER NOT NULL,
        value BLOB NOT NULL,
        PRIMARY KEY (app, name))""",
        "CREATE INDEX kept_by_expiry ON kept (app, expires) WHERE expires NOT NULL",
        "CREATE INDEX kept_by_due ON kept (app, due) WHERE due NOT NULL",
        "CREATE TABLE kept_sizes (app TEXT PRIMARY KEY, size INTEGER NOT NULL)",
        """CREATE TRIGGER count_kept AFTER INSERT ON kept BEGIN
        INSERT OR IGNORE INTO kept_sizes VALUES (new.app, 0);
        UPDATE kept_sizes SET size = size + new.size WHERE app = new.app; END""",
        """CREATE TRIGGER uncount_kept AFTER DELETE ON kept
        BEGIN UPDATE kept_sizes SET size = size - old.size WHERE app = old.app; END""",
    ),
    (
        "ALTER TABLE events ADD came REAL NOT NULL DEFAULT 0",
        "ALTER TABLE events ADD role TEXT NOT NULL DEFAULT ''",
        "ALTER TABLE events ADD chat TEXT NOT NULL DEFAULT ''",
        "ALTER TABLE events ADD user TEXT NOT NULL DEFAULT ''",
        "ALTER TABLE events ADD handler TEXT NOT NULL DEFAULT ''",
        "ALTER TABLE payloads ADD addresses TEXT NOT NULL DEFAULT ''",
        "ALTER TABLE payloads ADD origin TEXT NOT NULL DEFAULT ''",
        "UPDATE events SET came = changed, starts = max(starts - 1, 0)",
        f"UPDATE events SET handler = '{UNKNOWN}' WHERE state = 'done'",
        "UPDATE events SET state = 'pending' WHERE state = 'revived'",
        "DROP INDEX events_by_state",
        # The last done and the first pending are neighbours, so a lone event changes one page.
        f"CREATE INDEX events_by_state ON events (app, state, {DONE_AT})",
        "CREATE TABLE roles (app TEXT, role TEXT, PRIMARY KEY (app, role)) WITHOUT ROWID",
        """CREATE TABLE notes (
        app TEXT NOT NULL,
        sender TEXT NOT NULL,
        posted REAL NOT NULL,
        receiver TEXT NOT NULL,
        key TEXT NOT NULL,
        word TEXT NOT NULL,
        result BLOB NOT NULL)""",
        # A timer's event goes to whichever client handles it.
        "UPDATE events SET role = type WHERE state != 'done' AND type GLOB 'timer:*'",
        "INSERT INTO roles SELECT DISTINCT app, role FROM events",
        """CREATE TABLE journal (
        app TEXT NOT NULL,
        key TEXT NOT NULL,
        name TEXT NOT NULL,
        record BLOB NOT NULL,
        PRIMARY KEY (app, key, name))""",
        """CREATE TABLE waits (
        app TEXT NOT NULL,
        key TEXT NOT NULL,
        name TEXT NOT NULL,
        address TEXT NOT NULL,
        deadline REAL NOT NULL,
        PRIMARY KEY (app, key, name, address))""",
        "CREATE INDEX waits_by_address ON waits (app, address)",
        "CREATE INDEX waits_by_deadline ON waits (app, deadline)",
        "DROP TRIGGER drop_payload",
        """CREATE TRIGGER end_event AFTER UPDATE OF state ON events
        WHEN new.state IN ('done', 'dead') BEGIN
        DELETE FROM waits WHERE app = new.app AND key = new.key;
        DELETE FROM payloads WHERE new.state = 'done' AND seq = new.seq;
        DELETE FROM journal WHERE new.state = 'done' AND app = new.app AND key = new.key; END""",
        """CREATE TABLE logs (
        id INTEGER PRIMARY KEY,
        app TEXT NOT NULL,
        name TEXT NOT NULL,
        added REAL NOT NULL,
        size INTEGER NOT NULL,
        item BLOB NOT NULL)""",
        "CREATE INDEX logs_by_name ON logs (app, name)",
        "CREATE INDEX logs_by_age ON logs (app)",
        "CREATE TABLE log_sizes (app TEXT PRIMARY KEY, size INTEGER NOT NULL)",
        """CREATE TRIGGER count_logs AFTER INSERT ON logs BEGIN
        INSERT OR IGNORE INTO log_sizes VALUES (new.app, 0);
        UPDATE log_sizes SET size = size + new.size WHERE app = new.app; END""",
        """CREATE TRIGGER uncount_logs AFTER DELETE ON logs
        BEGIN UPDATE log_sizes SET size = size - old.size WHERE app = old.app; END""",
        "CREATE TABLE ballast (bytes BLOB)",
        _give_timers_their_owners,
    ),
)
FORMAT = len(STEPS)
