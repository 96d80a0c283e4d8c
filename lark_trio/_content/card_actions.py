"""How the builders mark a card's controls, and how a click on one is read."""

from __future__ import annotations

from .._base.json import Object, as_list, as_object, as_text

_TEXT_KEY = "lark_trio_text"
_SUBMIT = "_submit"


def callback(value: Object | str) -> list[Object]:
    """The ``behaviors`` that send `value` back. Only an object is allowed, so text goes in one."""
    return [{"type": "callback", "value": {_TEXT_KEY: value} if isinstance(value, str) else value}]


def submit_name(form: str) -> str:
    return form + _SUBMIT


def value_of(action: Object) -> object:
    """The value that the builder was given. A form's submit may tell only its name."""
    value, name = action.get("value"), as_text(action.get("name"))
    if as_object(value).keys() == {_TEXT_KEY}:
        return as_object(value)[_TEXT_KEY]
    if not value and name.endswith(_SUBMIT) and action.get("tag", "button") == "button":
        return {"form": name.removesuffix(_SUBMIT)}
    return value or {}


def name_of(action: Object) -> str:
    """The platform promises a name only inside a form, so a field's value repeats it."""
    name = as_text(action.get("name"))
    if name or action.get("tag") == "button":
        return name
    return as_text(as_object(action.get("value")).get("field"))


def choice_of(action: Object) -> str | list[str] | bool | None:
    """The tag decides where it can, so that an empty choice still has its type."""
    tag = as_text(action.get("tag"))
    options = [option for option in as_list(action.get("options")) if isinstance(option, str)]
    if tag == "button":
        return None
    if tag == "checker":
        return action.get("checked") is True
    if tag == "input":
        return as_text(action.get("input_value"))
    if tag.startswith("multi_select_") or options:
        return options
    # A choice of one image is a string in ``options``.
    texts = (as_text(action.get(key)) for key in ("option", "options", "input_value"))
    return next(filter(None, texts), None)
