"""Whole cards, and the containers that arrange their elements."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from .._base.json import Object
from .._content.card_rules import check_bounds, controls_outside_forms
from ._display import as_elements, copied, plain


def card(*elements: Object | str, title: str | None = None, color: str = "blue") -> Object:
    """A card that can be updated later. A ``str`` among the elements is plain text.

    `color` is that of the title's background.
    """
    if title is None and color != "blue":
        raise ValueError("color is that of a card's title: give it a title= too")
    check_bounds(elements)
    built: Object = {
        "schema": "2.0",
        "config": {"update_multi": True},
        "body": {"elements": as_elements(elements)},
    }
    if any("required" in control for control in controls_outside_forms(built)):
        built = copied(built)
        for control in controls_outside_forms(built):
            control.pop("required", None)  # there, the platform may refuse the key itself
    if title not in (None, ""):
        built["header"] = {"title": plain(title), "template": color}
    return built


def row(*elements: Object | str) -> Object:
    """Elements side by side, each as wide as it needs."""
    cells = [{"tag": "column", "width": "auto", "elements": [e]} for e in as_elements(elements)]
    return {"tag": "column_set", "columns": cells}


def columns(
    *contents: Object | str | Sequence[Object | str], weights: Sequence[int] = ()
) -> Object:
    """Columns that share the width, equally or by `weights`. Each is an element or a list."""
    weights = weights or [1] * len(contents)
    if len(weights) != len(contents) or not all(weight in range(1, 6) for weight in weights):
        raise ValueError(
            f"weights must be {len(contents)} whole numbers from 1 to 5, one for each column, "
            f"not {weights!r}"
        )
    stacks = [
        as_elements(
            [each] if isinstance(each, dict | str) or not isinstance(each, Iterable) else each
        )
        for each in contents
    ]
    cells = [
        {"tag": "column", "width": "weighted", "weight": weight, "elements": stack}
        for stack, weight in zip(stacks, weights, strict=True)
    ]
    return {"tag": "column_set", "columns": cells}


def panel(title: str, *elements: Object | str, expanded: bool = False) -> Object:
    """Elements folded under a title, which the reader can open."""
    arrow = {"tag": "standard_icon", "token": "down-small-ccm_outlined", "size": "16px 16px"}
    return {
        "tag": "collapsible_panel",
        "expanded": expanded,
        "header": {
            "title": plain(title),
            "icon": arrow,
            "icon_position": "follow_text",
            "icon_expanded_angle": -180,
        },
        "elements": as_elements(elements),
    }
