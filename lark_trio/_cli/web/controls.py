"""Drawing what a person can press or fill in. Each control carries its own JSON, to send back."""

from __future__ import annotations

from collections.abc import Iterable

from ..._base.json import Object, as_list, as_object, as_text, dump
from ...testing._elements import initial_choice, link_of, only_opens_a_link, role_in_form
from .tree import Context, Element, h, link, word

_INPUT_TYPES = {"date_picker": "date", "picker_time": "time", "picker_datetime": "datetime-local"}


def _behaviour(control: Object, context: Context) -> Object:
    """With its JSON for a key, a control keeps what was typed for as long as it is the same."""
    confirm = as_object(control.get("confirm"))
    return {
        "key": dump(control),
        "data_element": dump(control),
        "data_confirm_title": context.text(confirm.get("title")),
        "data_confirm": context.text(confirm.get("text")),
    }


def draw_button(button: Object, context: Context) -> Element:
    label, url, role = context.text(button.get("text")), link_of(button), role_in_form(button)
    style = as_text(button.get("type"))
    looks = [look for look in ("primary", "danger", "filled", "text") if look in style]
    classes = " ".join(["button", *looks, *(["fill"] if button.get("width") == "fill" else [])])
    if context.stage.asks_for_authorization(url):
        return h("button", label, type="button", class_=classes, data_authorize=url)
    if only_opens_a_link(button) and not role and not button.get("disabled"):
        return link(url, label, class_=classes)
    return h(
        "button",
        label,
        type="button",
        class_=classes,
        disabled=button.get("disabled") is True,
        data_role=role,
        data_opens=url,
        **_behaviour(button, context),
    )


def draw_field(field: Object, context: Context) -> Element:
    tag, initial = field["tag"], initial_choice(field)
    placeholder = context.text(field.get("placeholder"))
    label = context.text(field.get("label") or field.get("text"))
    # A menu of several is required unless it says otherwise.
    required = field.get("required", tag == "multi_select_static") is True
    common = {"disabled": field.get("disabled") is True, "aria_required": required and "true"}
    common["aria_label"] = label or placeholder or as_text(field.get("name"))
    if tag == "checker":
        inside = h("label", h("input", type="checkbox", checked=initial, **common), label)
        label = ""
    elif tag == "input":
        inside = _input(field, as_text(initial), placeholder=placeholder, **common)
    elif tag in _INPUT_TYPES:
        moment = as_text(initial).partition(" +")[0].replace(" ", "T")
        inside = h("input", type=_INPUT_TYPES[tag], value=moment, **common)
        label = label or placeholder
    elif isinstance(initial, list):
        boxes = (
            h("label", h("input", type="checkbox", value=value, checked=value in initial), text)
            for value, text in _options(field, context) + _outsiders(field, context)
        )
        inside = h("fieldset", *boxes, **common)
        label = label or placeholder
    else:
        inside = h("select", *_menu(field, placeholder, initial, context), **common)
    return h(
        "div",
        h("span", label, class_="label") if label else None,
        inside,
        h("span", word("required"), class_="complaint"),
        class_="field",
        data_tag=tag,
        data_required=required,
        **_behaviour(field, context),
    )


def _input(field: Object, initial: str, **attributes: object) -> Element:
    attributes["maxlength"] = field.get("max_length") or 1000
    if field.get("input_type") == "multiline_text":
        return h("textarea", initial, rows=field.get("rows") or 5, **attributes)
    kind = "password" if field.get("input_type") == "password" else "text"
    return h("input", type=kind, value=initial, autocomplete="off", **attributes)


def _menu(field: Object, placeholder: str, initial: object, context: Context) -> list[Element]:
    def drawn(options: Iterable[tuple[str, str]]) -> list[Element]:
        return [
            h("option", text, value=value, selected=value == initial) for value, text in options
        ]

    blank = h("option", placeholder or "…", hidden=True, data_blank=True)
    menu = [blank, *drawn(_options(field, context))]
    if outsiders := _outsiders(field, context):
        menu.append(h("optgroup", *drawn(outsiders), data_word_label="outsiders"))
    return menu


def _options(field: Object, context: Context) -> list[tuple[str, str]]:
    """Each value, and what shows for it."""
    options = [as_object(option) for option in as_list(field.get("options"))]
    values = [as_text(option.get("value")) for option in options]
    if not field["tag"].endswith("person"):
        return [(v, context.text(o.get("text")) or v) for v, o in zip(values, options, strict=True)]
    members = [who for who in context.stage.people if who in context.posted.chat.members]
    return [(who, context.stage.name_of(who)) for who in values or members]


def _outsiders(field: Object, context: Context) -> list[tuple[str, str]]:
    """Those whom a menu of the chat's members can name here, and could not on the platform."""
    if not field["tag"].endswith("person") or field.get("options"):
        return []
    members = context.posted.chat.members
    return [(who, name) for who, name in context.stage.people.items() if who not in members]
