"""What a bot needs of its app: what its handlers imply, and what it has declared."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import TYPE_CHECKING

from ..._api.users.oauth import OFFLINE
from ..._wire.envelope import CALLBACKS, CARD_ACTION, MESSAGE, TIMER
from ..._wire.needs import Needs
from ..events import typed
from ..events.comment import COMMENT
from .checks import check_type
from .routes import ANY
from .subscriptions import SCOPE_OF

if TYPE_CHECKING:
    from .router import Registry

SEND = "im:message:send_as_bot"
#: Each brings some messages, and a bot may do without the others.
HEARING = {
    "im:message.p2p_msg:readonly": "direct messages",
    "im:message.group_at_msg:readonly": "mentions in groups",
}
#: The narrowest scopes with which each type arrives, and can be replied to.
_SCOPES_OF = {
    MESSAGE: (*HEARING, SEND),
    CARD_ACTION: (SEND,),
    **dict.fromkeys(typed.REACTIONS, ("im:message.reactions:read", SEND)),
    typed.BOT_ADDED: ("im:chat.members:bot_access", SEND),
    typed.BOT_REMOVED: ("im:chat.members:bot_access",),
    typed.MENU: (SEND,),
    COMMENT: ("docs:document.comment:read", "docs:document.comment:create"),
    "im.message.recalled_v1": ("im:message:readonly",),
    "im.message.message_read_v1": ("im:message:readonly",),
    **{kind: (scope,) for kind, scope in SCOPE_OF.items()},
}
#: Wider or older scopes that the documentation accepts in a scope's place.
_STAND_INS = {
    SEND: "im:message im:message:send",
    "im:message.p2p_msg:readonly": "im:message.p2p_msg",
    "im:message.group_at_msg:readonly": "im:message.group_at_msg im:message.group_msg "
    "im:message.group_msg:readonly",
    "im:message.group_msg": "im:message.group_msg:readonly",
    "im:message:readonly": "im:message",
    "im:message:update": f"im:message {SEND}",
    "im:message:recall": f"im:message {SEND}",
    "im:message.reactions:read": "im:message:readonly",
    "im:message.reactions:write_only": "im:message",
    "im:resource": "im:resource:upload",
    "im:chat:read": "im:chat im:chat:readonly",
    "im:chat.members:read": "im:chat im:chat:readonly im:chat.group_info:readonly",
    "im:chat.members:bot_access": "im:chat im:chat:readonly",
    "im:chat.members:write_only": "im:chat",
    "im:chat:create": "im:chat",
    "im:message.pins:write_only": f"im:message {SEND}",
    "im:message.urgent": "im:message.urgent:app_send",
    "approval:approval:readonly": "approval:approval",
    **dict.fromkeys(
        ["calendar:calendar:read", "calendar:calendar.event:read", "calendar:calendar.acl:read"],
        "calendar:calendar calendar:calendar:readonly",
    ),
    **dict.fromkeys(["base:record:read", "base:field:read"], "bitable:app drive:drive"),
    "contact:contact.base:readonly": "contact:contact:readonly_as_app "
    "contact:contact:access_as_app",
    "docs:document.comment:read": "drive:drive drive:drive:readonly",
    "docs:document.comment:create": "docs:document.comment:write_only drive:drive",
}


def manifest_of(bot: Registry) -> Needs:
    root = bot._scope
    needs = _for_types(root.types)
    for scope in root.walk():
        needs |= scope.declared
    return needs


def has_catch_all(bot: Registry) -> bool:
    return bool(bot._scope.plan(ANY).routes)


def lacking(wanted: frozenset[str], granted: frozenset[str]) -> list[str]:
    """The scopes that are not granted, and that no granted one stands in for."""
    return sorted(s for s in wanted if granted.isdisjoint([s, *_STAND_INS.get(s, "").split()]))


def declared(
    scopes: Iterable[str], user_scopes: str | Iterable[str], events: str | Iterable[str]
) -> Needs:
    """The arguments of ``require``, checked."""
    types = _words(events)
    for kind in types:
        if kind == ANY or kind.startswith(TIMER):
            raise ValueError(f"{kind!r} cannot be subscribed to: name the platform's event types")
        check_type(kind)
    own, users = _scopes(scopes), _scopes(user_scopes)
    if users:  # a grant is asked for with a card, and is refreshed
        own, users = own | {SEND}, users | {OFFLINE}
    return Needs(own, users) | _for_types(types)


def _for_types(types: Iterable[str]) -> Needs:
    kinds = frozenset(types)
    timers = {kind for kind in kinds if kind.startswith(TIMER)}
    scopes = {scope for kind in kinds for scope in _SCOPES_OF.get(kind, ())}
    return Needs(
        frozenset(scopes | {SEND} if timers else scopes),
        events=kinds - timers - CALLBACKS,
        callbacks=kinds & CALLBACKS,
    )


def _words(typed: str | Iterable[str]) -> frozenset[str]:
    """Each string is a name, or several with spaces or commas between them."""
    names = [typed] if isinstance(typed, str) or not isinstance(typed, Iterable) else list(typed)
    for name in names:
        if not isinstance(name, str):
            raise TypeError(
                f"a scope or an event type is a str, not {type(name).__name__}: "
                "unpack a list of scopes with *"
            )
    return frozenset(" ".join(names).replace(",", " ").split())


def _scopes(typed: str | Iterable[str]) -> frozenset[str]:
    for scope in (scopes := _words(typed)):
        if scope != OFFLINE and not re.fullmatch(r"[\w.-]+(:[\w.-]+)+", scope, re.ASCII):
            raise ValueError(
                f"{scope!r} is no scope: write one like 'cardkit:card:write', and put an event's "
                "type in events=[...]"
            )
    return scopes
