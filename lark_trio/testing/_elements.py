"""What is on a card, and the ``action`` that using each thing sends."""

from __future__ import annotations

import datetime
from collections.abc import Iterator

from .._base.json import Object, as_list, as_object, as_text

_SINGLE = ("select_static", "select_person", "overflow")
_MULTIPLE = ("multi_select_static", "multi_select_person")
_PICKERS = {"date_picker": "%Y-%m-%d", "picker_time": "%H:%M", "picker_datetime": "%Y-%m-%d %H:%M"}
_CONTROLS = (*_SINGLE, *_MULTIPLE, *_PICKERS, "checker", "input")
#: Every user here is in this time zone.
_ZONE_NAME = "Asia/Shanghai"
_ZONE = datetime.timezone(datetime.timedelta(hours=8))


def walk(value: object, unfold: bool = True) -> Iterator[Object]:
    """Every element in a card or a post, in reading order, with those in folded panels or not."""
    if isinstance(value, dict):
        if "tag" in value:
            yield value
        if value.get("tag") == "collapsible_panel" and not (unfold or value.get("expanded")):
            yield from walk(value.get("header"))
        elif value.get("tag") != "button":
            for name in sorted(value, key=lambda name: name != "header"):
                yield from walk(value[name], unfold)
    elif isinstance(value, list):
        for item in value:
            yield from walk(item, unfold)


def _words(node: Object, field: str) -> str:
    return as_text(as_object(node.get(field)).get("content"))


def buttons_of(card: Object) -> dict[str, Object]:
    return {_words(node, "text"): node for node in walk(card) if node["tag"] == "button"}


def controls_of(card: Object) -> dict[str, Object]:
    """By name, or failing that by their words or tag. Those in a form send nothing themselves."""
    in_forms = {id(node) for form in walk(card) if form["tag"] == "form" for node in walk(form)}
    found = {}
    for node in walk(card):
        if node["tag"] in _CONTROLS and id(node) not in in_forms:
            words = (_words(node, field) for field in ("label", "text", "placeholder"))
            found[as_text(node.get("name")) or next(filter(None, words), node["tag"])] = node
    return found


def options_of(control: Object) -> dict[str, str]:
    """Their values, by label."""
    options = [as_object(option) for option in as_list(control.get("options"))]
    return {_words(o, "text") or as_text(o.get("value")): as_text(o.get("value")) for o in options}


def _action(node: Object) -> Object:
    behaviors = map(as_object, as_list(node.get("behaviors")))
    callback = next((b for b in behaviors if b.get("type") == "callback"), node)
    fields = {"tag": node["tag"], "value": callback.get("value"), "name": node.get("name")}
    return {name: value for name, value in fields.items() if value is not None}


def click_action(card: Object, label: str, form: Object | None) -> Object:
    buttons = buttons_of(card)
    if label not in buttons:
        raise LookupError(f"the card has no button {label!r}, only {list(buttons)}")
    button = buttons[label]
    action = _action(button)
    if form is not None or button.get("form_action_type") == "submit":
        return action | {"form_value": form or {}, "timezone": _ZONE_NAME}
    if {as_object(b).get("type") for b in as_list(button.get("behaviors"))} == {"open_url"}:
        raise ValueError(f"the button {label!r} only opens a link: the bot hears nothing of it")
    return action


def choice_action(card: Object, name: str, choice: object) -> Object:
    controls = controls_of(card)
    if name not in controls:
        raise LookupError(
            f"the card has nothing to choose in called {name!r}, only {list(controls)}: "
            "a form's fields go with its button, in click(..., form=)"
        )
    control = controls[name]
    tag, action = control["tag"], _action(control)
    if tag in _PICKERS:
        return action | {"option": _moment(choice, _PICKERS[tag]), "timezone": _ZONE_NAME}
    if tag in _MULTIPLE:
        return action | {"options": [_option(control, one) for one in _several(control, choice)]}
    if tag in _SINGLE:
        return action | {"option": _option(control, choice)}
    if tag == "input":
        return action | {"input_value": str(choice)}
    if choice not in (True, False, "yes", "no"):
        raise ValueError(f"a checker takes True, False, 'yes' or 'no', not {choice!r}")
    return action | {"checked": choice in (True, "yes")}


def _several(control: Object, choice: object) -> list[object]:
    if isinstance(choice, str) and choice not in options_of(control):
        return [one.strip() for one in choice.split(",")]
    return list(choice) if isinstance(choice, list | tuple) else [choice]


def _option(control: Object, choice: object) -> str:
    options = options_of(control)
    takes_anyone = not options and control["tag"].endswith("person")
    if isinstance(choice, str) and (takes_anyone or choice in options.values()):
        return choice
    if isinstance(choice, str) and choice in options:
        return options[choice]
    raise LookupError(f"there is no option {choice!r}, only {list(options) or 'open ids'}")


def _moment(choice: object, form: str) -> str:
    if isinstance(choice, datetime.datetime) and choice.tzinfo:
        choice = choice.astimezone(_ZONE)
    if not isinstance(choice, datetime.date | datetime.time):
        try:
            choice = datetime.datetime.strptime(str(choice), form).replace(tzinfo=_ZONE)
        except ValueError:
            raise ValueError(f"{choice!r} is not a date or time of the form {form}") from None
    return f"{choice:{form}} +0800"
