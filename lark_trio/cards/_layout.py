"""Whole cards, and the containers that arrange their elements."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from .._base.json import Object
from ._display import as_elements, plain


def card(*elements: Object | str, title: str = "", color: str = "blue") -> Object:
    """A card that can be updated later. A ``str`` among the elements is plain text."""
    built: Object = {
        "schema": "2.0",
        "config": {"update_multi": True},
        "body": {"elements": as_elements(elements)},
    }
    if title:
        built["header"] = {"title": plain(title), "template": color}
    return built


def template(
    template_id: str, variables: Mapping[str, object] | None = None, *, version: str = ""
) -> Object:
    """A card published in the platform's card builder: its latest version, or `version`."""
    data: Object = {"template_id": template_id}
    if variables:
        data["template_variable"] = dict(variables)
    if version:
        data["template_version_name"] = version
    return {"type": "template", "data": data}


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
    stacks = [as_elements([each] if isinstance(each, dict | str) else each) for each in contents]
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
