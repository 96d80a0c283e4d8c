"""What is on a card, and the ``action`` that using each thing sends."""

from __future__ import annotations

import datetime
import shlex
from collections.abc import Iterable, Iterator

from .._base.json import Object, as_list, as_object, as_text

_SINGLE = ("select_static", "select_person", "overflow")
_MULTIPLE = ("multi_select_static", "multi_select_person")
_PICKERS = {"date_picker": "%Y-%m-%d", "picker_time": "%H:%M", "picker_datetime": "%Y-%m-%d %H:%M"}
CONTROLS = (*_SINGLE, *_MULTIPLE, *_PICKERS, "checker", "input")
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


def label_of(element: Object) -> str:
    return next(filter(None, (_words(element, f) for f in ("label", "text", "placeholder"))), "")


def all_buttons(card: Object) -> list[Object]:
    return [node for node in walk(card) if node["tag"] == "button"]


def buttons_of(card: Object) -> dict[str, Object]:
    return {label_of(button): button for button in all_buttons(card)}


def controls_of(card: Object) -> dict[str, Object]:
    """By name, or failing that by their words or tag. Those in a form send nothing themselves."""
    in_forms = {id(node) for form in walk(card) if form["tag"] == "form" for node in walk(form)}
    found = {}
    for node in walk(card):
        if node["tag"] in CONTROLS and id(node) not in in_forms:
            found[as_text(node.get("name")) or label_of(node) or node["tag"]] = node
    return found


def role_in_form(button: Object) -> str:
    """``"submit"``, ``"reset"``, or empty."""
    role = as_text(button.get("form_action_type")) or as_text(button.get("action_type"))
    return role.removeprefix("form_") if role.endswith(("submit", "reset")) else ""


def fields_sent_by(button: Object, card: Object) -> dict[str, Object] | None:
    """By name. None if the button submits no form."""
    forms = (list(walk(form)) for form in walk(card) if form["tag"] == "form")
    inside = next((nodes for nodes in forms if any(node is button for node in nodes)), None)
    if inside is None or role_in_form(button) != "submit":
        return None
    return {as_text(node.get("name")): node for node in inside if node["tag"] in CONTROLS}


def link_of(button: Object) -> str:
    """What it opens, if anything."""
    places = [*map(as_object, as_list(button.get("behaviors"))), as_object(button.get("multi_url"))]
    urls = (place.get(name) for place in (*places, button) for name in ("default_url", "url"))
    return next(filter(None, map(as_text, urls)), "")


def only_opens_a_link(button: Object) -> bool:
    kinds = {as_object(behavior).get("type") for behavior in as_list(button.get("behaviors"))}
    return bool(link_of(button)) and "callback" not in kinds and "value" not in button


def initial_choice(control: Object) -> object:
    """What it holds before a user touches it."""
    tag, options = control["tag"], options_of(control)
    if tag == "checker":
        return control.get("checked") is True
    if tag in _MULTIPLE:
        return as_list(control.get("selected_values"))
    values = [as_object(option).get("value") for option in as_list(control.get("options"))]
    if isinstance(index := control.get("initial_index"), int) and 1 <= index <= len(values):
        return values[index - 1]
    names = ("default_value", "initial_option", "initial_date", "initial_time", "initial_datetime")
    found = next(filter(None, (as_text(control.get(name)) for name in names)), "")
    return options.get(found, found)


def options_of(control: Object) -> dict[str, str]:
    """Their values, by label."""
    options = [as_object(option) for option in as_list(control.get("options"))]
    return {_words(o, "text") or as_text(o.get("value")): as_text(o.get("value")) for o in options}


def hint_for(control: Object) -> str:
    """What can be typed for it."""
    tag = control["tag"]
    if tag in _PICKERS:
        return shlex.quote(f"{datetime.datetime(2025, 6, 10, 19, 30):{_PICKERS[tag]}}")
    if tag == "checker":
        return "yes|no"
    options = ("," if tag in _MULTIPLE else "|").join(options_of(control))
    return options or ("NAME" if tag.endswith("person") else "...")


def _action(node: Object) -> Object:
    behaviors = map(as_object, as_list(node.get("behaviors")))
    callback = next((b for b in behaviors if b.get("type") == "callback"), node)
    fields = {"tag": node["tag"], "value": callback.get("value"), "name": node.get("name")}
    return {name: value for name, value in fields.items() if value is not None}


def label_used(card: Object, action: Object) -> str:
    """Of the control that sends `action`."""
    controls = (node for node in walk(card) if node["tag"] in ("button", *CONTROLS))
    sent = {name: action[name] for name in ("tag", "value", "name") if name in action}
    return next((label_of(node) for node in controls if _action(node) == sent), "")


def click_action(card: Object, label: str, form: Object | None) -> Object:
    buttons = buttons_of(card)
    if label not in buttons:
        raise LookupError(f"the card has no button {label!r}, only {list(buttons)}")
    return press_action(buttons[label], form)


def press_action(button: Object, form: Object | None) -> Object:
    action = _action(button)
    if form is not None or role_in_form(button) == "submit":
        return action | {"form_value": form or {}, "timezone": _ZONE_NAME}
    if only_opens_a_link(button):
        raise ValueError(
            f"the button {label_of(button)!r} only opens a link: the bot hears nothing of it"
        )
    return action


def form_value(filled: Iterable[tuple[Object, object]]) -> Object:
    """Each field's choice as the platform gives it, by name. An empty field is left out."""
    return {
        as_text(field.get("name")): _value(field, choice)
        for field, choice in filled
        if choice not in ("", [])
    }


def choice_action(card: Object, name: str, choice: object) -> Object:
    controls = controls_of(card)
    if name not in controls:
        raise LookupError(
            f"the card has nothing to choose in called {name!r}, only {list(controls)}: "
            "a form's fields go with its button, in click(..., form=)"
        )
    return set_action(controls[name], choice)


def set_action(control: Object, choice: object) -> Object:
    tag, action, value = control["tag"], _action(control), _value(control, choice)
    if tag in _PICKERS:
        return action | {"option": value, "timezone": _ZONE_NAME}
    if tag in _MULTIPLE:
        return action | {"options": value}
    return action | {{"input": "input_value", "checker": "checked"}.get(tag, "option"): value}


def _value(control: Object, choice: object) -> object:
    tag = control["tag"]
    if tag in _PICKERS:
        return _moment(choice, _PICKERS[tag])
    if tag in _MULTIPLE:
        return [_option(control, one) for one in _several(control, choice)]
    if tag in _SINGLE:
        return _option(control, choice)
    if tag == "input":
        return str(choice)
    if choice not in (True, False, "yes", "no"):
        raise ValueError(f"a checker takes True, False, 'yes' or 'no', not {choice!r}")
    return choice in (True, "yes")


def _several(control: Object, choice: object) -> list[object]:
    if isinstance(choice, str) and choice not in options_of(control):
        return [one.strip() for one in choice.replace("，", ",").split(",")]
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
