"""Drawing a card."""

from __future__ import annotations

from ..._base.json import Object, as_list, as_object, as_text, dump
from ...testing._elements import CONTROLS
from .controls import draw_button, draw_field
from .markdown import draw_markdown
from .tree import Context, Element, Node, as_json, color, h


def draw_card(card: Object, context: Context) -> Element:
    """In schema 2.0 or 1.0."""
    if card.get("type") == "template":
        return h("div", h("div", as_json("template", card), class_="stack"), class_="card")
    body = _stack(context.translated(as_object(card.get("body", card)), "elements"), context)
    header = as_object(context.translated(card, "header"))
    return h("div", _header(header, context) if header else None, body, class_="card")


def _header(header: Object, context: Context) -> Element:
    tags = [
        h("span", context.text(tag.get("text")), class_="tag", data_color=color(tag.get("color")))
        for tag in map(as_object, as_list(context.translated(header, "text_tag_list")))
    ]
    subtitle = context.text(header.get("subtitle"))
    return h(
        "header",
        h("h3", _text(header.get("title"), context), *tags),
        h("p", subtitle) if subtitle else None,
        data_color=color(header.get("template")),
    )


def _stack(elements: object, context: Context, class_: str = "stack", **more: object) -> Element:
    return h("div", *(_element(each, context) for each in as_list(elements)), class_=class_, **more)


def _element(value: object, context: Context) -> Node:
    element = as_object(value)
    match element.get("tag"):
        case "plain_text" | "lark_md" | "markdown":
            return _text(element, context)
        case "div":
            return _div(element, context)
        case "hr":
            return h("hr")
        case "img":
            return context.image(element.get("img_key"), context.text(element.get("alt")))
        case "person":
            return context.mention(as_text(element.get("user_id")))
        case "note":
            return _stack(element.get("elements"), context, "row note")
        case "action":
            return _stack(element.get("actions"), context, "row")
        case "column_set":
            return _columns(element, context)
        case "collapsible_panel":
            title = h("summary", _text(as_object(element.get("header")).get("title"), context))
            inside = _stack(element.get("elements"), context)
            return h("details", title, inside, class_="panel", open=element.get("expanded") is True)
        case "table":
            return _table(element, context)
        case "form":
            return h("form", _stack(element.get("elements"), context), novalidate=True)
        case "button":
            return draw_button(element, context)
        case tag if tag in CONTROLS:
            return draw_field(element, context)
    return as_json("unknown", value)


def _text(value: object, context: Context) -> Element:
    text = as_object(value)
    words, is_markdown = context.text(text), text.get("tag") in ("markdown", "lark_md")
    return h(
        "div",
        draw_markdown(words, context) if is_markdown else h("span", words, class_="plain"),
        class_="colored",
        data_color=color(text.get("text_color")),
        data_size=as_text(text.get("text_size")),
        data_align=as_text(text.get("text_align")),
    )


def _div(div: Object, context: Context) -> Element:
    fields = [
        h("div", _text(field.get("text"), context), class_="short" if field.get("is_short") else "")
        for field in map(as_object, as_list(div.get("fields")))
    ]
    text = _text(div.get("text"), context)
    if fields:
        text = h("div", text, h("div", *fields, class_="fields"))
    if "extra" in div:
        return h("div", text, _element(div["extra"], context), class_="row spread")
    return text


def _columns(column_set: Object, context: Context) -> Element:
    def background(box: Object) -> str:
        return color(box.get("background_style")).replace("default", "")

    columns = [
        _stack(
            column.get("elements"),
            context,
            "stack column",
            data_weight=column.get("width") == "weighted" and (column.get("weight") or 1),
            data_vertical=as_text(column.get("vertical_align")),
            data_color=background(column),
        )
        for column in map(as_object, as_list(column_set.get("columns")))
    ]
    justify = as_text(column_set.get("horizontal_align"))
    shade = background(column_set)
    return h("div", *columns, class_="columns", data_justify=justify, data_color=shade)


def _table(table: Object, context: Context) -> Element:
    """The page turns its pages."""
    columns = [as_object(column) for column in as_list(table.get("columns"))]
    head = h("tr", *(h("th", as_text(c.get("display_name") or c.get("name"))) for c in columns))
    rows = [
        h("tr", *(h("td", _cell(row.get(as_text(c.get("name"))), c, context)) for c in columns))
        for row in map(as_object, as_list(table.get("rows")))
    ]
    size = table.get("page_size") if table.get("page_size") in range(1, 11) else 5
    drawn = h("table", h("thead", head), h("tbody", *rows))
    return h("div", drawn, class_="scrolls", tabindex="0", data_page_size=size)


def _cell(value: object, column: Object, context: Context) -> Node:
    several = value if isinstance(value, list) else [value]
    match column.get("data_type"):
        case "lark_md" | "markdown":
            return draw_markdown(as_text(value), context)
        case "persons":
            return h("span", *(context.mention(as_text(who)) for who in several if who))
        case "options" if value:
            options = [as_object(each) or {"text": each} for each in several]
            tags = ((as_text(each.get("text")), color(each.get("color"))) for each in options)
            return h("span", *(h("span", t, class_="tag", data_color=c) for t, c in tags))
    return value if isinstance(value, str) else "" if value is None else dump(value)
