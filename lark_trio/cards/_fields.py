"""Controls in which a user types or chooses.

In a form, each gives its choice under its name when the form is sent. Anywhere else it calls back
at once, with the value ``{"field": name}``.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from datetime import date, datetime, time

from .._base.json import Object
from .._content.card_actions import callback
from ._display import plain, words


def text_input(
    name: str, label: str, *, required: bool = False, lines: int = 1, initial: str = ""
) -> Object:
    """A box for text, `lines` high. With more than one, the text can hold line breaks."""
    if not isinstance(lines, int) or lines < 1:
        raise ValueError(f"lines must be a whole number, 1 or more, not {lines!r}")
    built = _field("input", name) | {"label": plain(label)}
    if required:
        built["required"] = True
    if lines > 1:
        built |= {"input_type": "multiline_text", "rows": lines}
    if initial:
        built["default_value"] = words(initial)
    return built


def checker(name: str, label: str, *, checked: bool = False) -> Object:
    """A box to tick."""
    return _field("checker", name) | {"text": plain(label), "checked": checked}


def select(
    name: str,
    label: str,
    options: Iterable[str] | Mapping[str, str],
    *,
    multiple: bool = False,
    initial: str | Iterable[str] = (),
    required: bool = False,
) -> Object:
    """A menu of `options`: strings, or a mapping from each value to the text that shows for it."""
    values = _strings(options, "options")
    shown = options if isinstance(options, Mapping) else {value: value for value in values}
    chosen = _initial(initial, values, multiple)
    built = _picker("multi_select_static" if multiple else "select_static", name, label, required)
    built["options"] = [{"text": plain(str(shown[value])), "value": value} for value in values]
    if multiple:
        built |= {"selected_values": chosen, "required": required}  # true unless it is given
    elif chosen:
        built["initial_index"] = values.index(chosen[0]) + 1
    return built


def person_picker(
    name: str,
    label: str,
    among: Iterable[str] = (),
    *,
    multiple: bool = False,
    initial: str | Iterable[str] = (),
    required: bool = False,
) -> Object:
    """A menu of the people whose open ids are in `among`, or else of the chat's members."""
    people = _strings(among, "among")
    chosen = _initial(initial, people, multiple)
    built = _picker("multi_select_person" if multiple else "select_person", name, label, required)
    built["options"] = [{"value": open_id} for open_id in people]
    if chosen:
        built |= {"selected_values": chosen} if multiple else {"initial_option": chosen[0]}
    return built


def date_picker(
    name: str, label: str, *, initial: date | None = None, required: bool = False
) -> Object:
    """A calendar. Its choice reads ``2025-06-10 +0800``."""
    start = _moment("initial_date", initial, date, "%Y-%m-%d")
    return _picker("date_picker", name, label, required) | start


def time_picker(
    name: str, label: str, *, initial: time | None = None, required: bool = False
) -> Object:
    """A clock. Its choice reads ``19:30 +0800``."""
    start = _moment("initial_time", initial, time, "%H:%M")
    return _picker("picker_time", name, label, required) | start


def datetime_picker(
    name: str, label: str, *, initial: datetime | None = None, required: bool = False
) -> Object:
    """A calendar and a clock. Its choice reads ``2025-06-10 19:30 +0800``."""
    start = _moment("initial_datetime", initial, datetime, "%Y-%m-%d %H:%M")
    return _picker("picker_datetime", name, label, required) | start


def _field(tag: str, name: str) -> Object:
    return {"tag": tag, "name": name, "behaviors": callback({"field": name})}


def _picker(tag: str, name: str, label: str, required: bool) -> Object:
    built = _field(tag, name) | {"placeholder": plain(label)}
    if required:
        built["required"] = True
    return built


def _strings(given: Iterable[str], argument: str) -> list[str]:
    if isinstance(given, str):
        raise TypeError(f"{argument} takes a list of strings: for one, write [{given!r}]")
    values = list(given)
    for value in values:
        if not isinstance(value, str):
            raise TypeError(f"{argument} takes strings, as the choice is one: convert {value!r}")
    return values


def _initial(initial: str | Iterable[str], values: list[str], multiple: bool) -> list[str]:
    chosen = [initial] if isinstance(initial, str) else _strings(initial or (), "initial")
    if len(chosen) > 1 and not multiple:
        raise ValueError("initial holds several choices: give one, or add multiple=True")
    for value in chosen:
        if value not in values:
            raise ValueError(f"initial is {value!r}, which is not offered: give one of {values}")
    return chosen


def _moment(key: str, initial: date | time | None, kind: type, layout: str) -> Object:
    if initial is None:
        return {}
    if not isinstance(initial, kind):
        raise TypeError(f"initial must be a datetime.{kind.__name__}, not {initial!r}")
    return {key: initial.strftime(layout)}
