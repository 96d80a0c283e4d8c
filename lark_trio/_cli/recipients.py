"""A list of recipients, as people type one or save one from a spreadsheet. No I/O."""

from __future__ import annotations

import csv
import io
import re
import unicodedata
from dataclasses import dataclass, field
from typing import NamedTuple

from .._base.errors import ConfigError

_ADDRESS = re.compile(r"o[cun]_\w+|[\w.+'&=%-]+@[\w-]+(\.[\w-]+)+")
_USER_ID = re.compile(r"[\w.-]+", re.ASCII)
#: As mail programs and spreadsheets dress an address up.
_DRESSED = re.compile(r"""[^<>@]*<(.+)>|mailto:(.+)|="(.+)"|'(.+?)'?""", re.IGNORECASE)
_LOOKS_MEANT = re.compile(r"@|^o[cun]_", re.IGNORECASE)


class Row(NamedTuple):
    line: int
    cells: list[str]

    def cell(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""


@dataclass
class Listing:
    recipients: list[str] = field(default_factory=list)
    #: The lines above the first recipient, which were taken for headings.
    headings: list[Row] = field(default_factory=list)
    #: Each says where a line is that names no recipient, and what it has instead.
    failures: list[str] = field(default_factory=list)


def is_address(text: str) -> bool:
    return bool(_ADDRESS.fullmatch(text))


def read(text: str, column: str | None, are_user_ids: bool) -> Listing:
    """Raises `ConfigError` where it would have to guess."""
    rows, wanted = _table(text), _USER_ID if are_user_ids else _ADDRESS
    for row in rows:
        _check_quotes(row)
    if column is None and _is_a_run_of_addresses(rows):
        rows = [Row(row.line, [cell]) for row in rows for cell in row.cells if cell]
    index, start = _named(rows, column) if column else (_only(rows, wanted), 0)
    if not column and are_user_ids and _fold(rows[0].cell(index)) == "userid":
        start = 1
    listing, found = Listing(headings=rows[:start]), dict[str, str]()
    for row in rows[start:]:
        if wanted.fullmatch(cell := row.cell(index)):
            found.setdefault(cell.lower() if "@" in cell else cell, cell)
        elif not (start or found or listing.failures or any(map(_LOOKS_MEANT.search, row.cells))):
            listing.headings.append(row)
        elif not any(row.cells == heading.cells for heading in listing.headings[-3:]):
            problem = f"{cell!r} is no id or email address" if cell else "it has no id or address"
            listing.failures.append(f"line {row.line}: {problem}")
    if not found:
        raise ConfigError(f"the column {column!r} has no id or email address")
    listing.recipients = list(found.values())
    return listing


def _plain(cell: str) -> str:
    cell = "".join(c for c in cell if unicodedata.category(c) != "Cf").strip()
    if dressed := _DRESSED.fullmatch(cell):
        cell = next(filter(None, dressed.groups())).strip()
    return cell


def _fold(heading: str) -> str:
    return re.sub(r"[\W_]", "", heading).casefold()


def _table(text: str) -> list[Row]:
    """Split by whichever mark leaves the most addresses whole, or else gives the most cells."""
    text = unicodedata.normalize("NFKC", text).replace("、", ",")
    tables = [_rows(text, mark) for mark in ",;\t|"]

    def addresses(rows: list[Row]) -> int:
        return sum(is_address(cell) for row in rows for cell in row.cells)

    best = max(tables, key=lambda rows: (addresses(rows), sum(len(row.cells) for row in rows)))
    if not addresses(best) and addresses(by_spaces := _rows(text, " ")):
        return by_spaces
    if not best:
        raise ConfigError("it is empty")
    return best


def _rows(text: str, mark: str) -> list[Row]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=mark, skipinitialspace=True)
    rows, line = [], 1
    try:
        for raw in reader:
            cells = [_plain(cell) for cell in raw]
            if any(cells) and (cells[0] == "#" or not cells[0].startswith("#")):
                rows.append(Row(line, cells))
            line = reader.line_num + 1
    except csv.Error as error:
        raise ConfigError(
            f"line {line} cannot be read ({error}): correct it, or save it as CSV"
        ) from None
    return rows


def _check_quotes(row: Row) -> None:
    """A quote that is never closed would hide the recipients after it."""
    later = " ".join(line for cell in row.cells for line in cell.splitlines()[1:])
    if any(map(is_address, re.split(r"[\s,;|]+", later))):
        raise ConfigError(
            f"line {row.line} has a quoted cell with addresses on later lines: close its quote, or "
            "give each address a row"
        )


def _is_a_run_of_addresses(rows: list[Row]) -> bool:
    """One line of them, as copied from a mail's header. More lines would be a table."""
    return len(rows) == 1 and all(is_address(cell) for cell in rows[0].cells if cell)


def _only(rows: list[Row], wanted: re.Pattern[str]) -> int:
    """The one column that holds recipients."""
    examples: dict[int, str] = {}
    for row in rows:
        for index, cell in enumerate(row.cells):
            if wanted.fullmatch(cell):
                examples.setdefault(index, cell)
    if not examples:
        raise ConfigError("it has no id or email address: for user ids, pass --id-type user_id")
    if len(examples) > 1:
        shown = ", ".join(f"{n + 1} ({cell})" for n, cell in sorted(examples.items())[:5])
        raise ConfigError(f"the columns {shown} could each be meant: choose one with --column")
    return next(iter(examples))


def _named(rows: list[Row], column: str) -> tuple[int, int]:
    """Its index, and how many rows are known to be headings."""
    if column.isdecimal() and int(column) > 0:
        return int(column) - 1, 0
    name = _fold(unicodedata.normalize("NFKC", column))
    for number, row in enumerate(rows, 1):
        matches = [n for n, cell in enumerate(row.cells) if name and _fold(cell) == name]
        if len(matches) > 1:
            raise ConfigError(f"several columns are headed {column!r}: give --column a number")
        if matches:
            return matches[0], number
    raise ConfigError(f"no column is headed {column!r}: give its heading, or its number from 1")
