"""What a custom bot can send, and its form on the wire, which is not an app's."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence

from .. import cards
from .._base.json import Object, as_list, as_object, dump, load_object
from .._content.card_rules import elements_of
from .._content.splitting import split
from .._content.writing import Markdown, Mention, Part, card_markdown, render

#: The platform takes 20 KB, and the signature needs room.
BODY_BYTES = 19_500
#: For the card around Markdown.
_FRAME = 300


def bodies(content: object) -> list[Object]:
    """The requests that carry `content`, each within the platform's limit."""
    pieces = [content] if isinstance(content, str | Mention) else content
    if isinstance(content, dict):
        _refuse_callbacks(content)
        parts = render(content)
    elif isinstance(content, Markdown):
        parts = [part for card in _as_cards(content) for part in render(card)]
    elif isinstance(pieces, list | tuple) and all(isinstance(p, str | Mention) for p in pieces):
        parts = [part for run in _runs(pieces) for part in _rendered(run)]
    else:
        raise TypeError(
            f"a custom bot cannot send {type(content).__name__}: give it a str, a list of str and "
            "Mention, Markdown or a card. Files and images need an app"
        )
    if not parts:
        raise ValueError("there is nothing to send: the text is empty")
    if (size := max(len(part.content.encode()) for part in parts)) > BODY_BYTES:
        raise ValueError(
            f"a custom bot's card may be 20 KB, and this one is {size / 1000:.1f}: send several"
        )
    return [_body(part) for part in parts]


def _body(part: Part) -> Object:
    content = load_object(part.content)
    if part.kind == "interactive":
        return {"msg_type": part.kind, "card": content}
    return {"msg_type": part.kind, "content": {"post": content} if part.kind == "post" else content}


def _refuse_callbacks(card: Object) -> None:
    for found in elements_of(card):
        behaviors = map(as_object, as_list(found.element.get("behaviors")))
        if any(behavior.get("type") == "callback" for behavior in behaviors):
            raise ValueError(
                f"a custom bot gets no clicks, so the {found.tag} at {found.path} would do "
                "nothing: use cards.link_button, or send the card with an app"
            )


def _rendered(run: Sequence[str | Mention]) -> list[Part]:
    return render(run) if any(isinstance(p, Mention) or p.strip() for p in run) else []


def _size(run: Sequence[str | Mention]) -> int:
    return sum(len(part.content.encode()) for part in _rendered(run))


def _runs(pieces: Sequence[str | Mention]) -> Iterator[list[str | Mention]]:
    """As many pieces in each as fit one message."""
    run: list[str | Mention] = []
    cut = functools.partial(split, limit=BODY_BYTES, size=lambda s: _size([s]), markdown=False)
    for whole in pieces:
        for piece in cut(whole) if isinstance(whole, str) else [whole]:
            if run and _size([*run, piece]) > BODY_BYTES:
                yield run
                run = []
            run.append(piece)
    yield run


def _as_cards(content: Markdown) -> Iterator[Object]:
    """A webhook's posts have no Markdown node, and its cards do."""
    ids = [mention.open_id for mention in content.mentions]
    pings = [cards.mention(*ids)] if ids else []
    limit = max(BODY_BYTES - _FRAME - len(dump(pings).encode()), 1000)

    def size(text: str) -> int:
        return len(dump(card_markdown(text)).encode())

    for text in filter(str.strip, split(content.text, limit, size, markdown=True)):
        yield cards.card(*pings, cards.markdown(text))
        pings = []
