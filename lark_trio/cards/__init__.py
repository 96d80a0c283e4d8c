"""Builders for cards (schema 2.0) and for answers to a click.

Each returns a plain dict, so builders and hand-written card JSON mix freely.
"""

from ._answers import response, toast
from ._buttons import button, form, link_button
from ._display import divider, escape, image, markdown, mention, table, text
from ._fields import (
    checker,
    date_picker,
    datetime_picker,
    person_picker,
    select,
    text_input,
    time_picker,
)
from ._layout import card, columns, panel, row
from ._template import template

__all__ = [
    "button",
    "card",
    "checker",
    "columns",
    "date_picker",
    "datetime_picker",
    "divider",
    "escape",
    "form",
    "image",
    "link_button",
    "markdown",
    "mention",
    "panel",
    "person_picker",
    "response",
    "row",
    "select",
    "table",
    "template",
    "text",
    "text_input",
    "time_picker",
    "toast",
]
