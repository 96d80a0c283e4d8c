"""Cards from the platform's card builder, and the values of their variables."""

from __future__ import annotations

import itertools
import re
from collections.abc import Mapping, Sequence

from .._base.json import Object
from .._content.card_rules import check_bounds
from .._content.writing import Markdown, Mention, card_markdown
from ._display import at_tag

#: The places that a tag, a link, an image or a link's definition needs unbroken.
_JOINTS = re.compile(r"(?<=<)(?!\u200b)|(?<=\])(?=[(:])")


def template(
    template_id: str, variables: Mapping[str, object] | None = None, *, version: str = ""
) -> Object:
    """A card published in the platform's card builder: its latest version, or `version`.

    No ``str`` among `variables` makes a tag or a link. A `Mention` pings, and `Markdown` renders.
    """
    data: Object = {"template_id": template_id}
    if variables:
        check_bounds(variables)
        data["template_variable"] = _value(dict(variables))
    if version:
        data["template_version_name"] = version
    return {"type": "template", "data": data}


def _value(value: object) -> object:
    match value:
        case str() | Mention():
            return _line([value])
        case Markdown(text, mentions):
            return "\n".join(filter(None, [_line(mentions), card_markdown(text)]))
        case Mapping():
            return {key: _value(item) for key, item in value.items()}
        case list() | tuple() if _is_line(value):
            return _line(value)
        case list() | tuple():
            return [_value(item) for item in value]
    return value


def _is_line(items: Sequence[object]) -> bool:
    """Text with mentions, as in a message. Any other list is the template's to repeat over."""
    has_mention = any(isinstance(item, Mention) for item in items)
    return has_mention and all(isinstance(item, str | Mention) for item in items)


def _line(pieces: Sequence[str | Mention]) -> str:
    """Only the template knows where a value lands, and plain text would show an entity as it is."""
    line = ""
    for is_text, run in itertools.groupby(pieces, lambda piece: isinstance(piece, str)):
        text = "".join(each if isinstance(each, str) else at_tag(each.open_id) for each in run)
        line += _JOINTS.sub("\u200b", text) if is_text else text
    return line
