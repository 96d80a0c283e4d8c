"""Whether an event's user is one of those that a list of ids names."""

from __future__ import annotations

from ..._base.json import as_object, as_text
from .event import Event
from .user import User, kind_of_id


def is_among(event: Event, ids: frozenset[str]) -> bool:
    """A tenant's admin chooses its user ids, so one may look like any id of anybody else."""
    who = getattr(event, "sender", None) or getattr(event, "operator", None)
    if not isinstance(who, User):
        return False

    def has(kind: str, id: str) -> bool:
        return id in ids and kind_of_id(id) == kind

    if has("open_id", who.open_id) or has("union_id", who.union_id):
        return True
    return has("user_id", who.user_id) and _is_from_own_tenant(event)


def _is_from_own_tenant(event: Event) -> bool:
    """A store app has no tenant of its own."""
    user = as_object(event.data.get("sender") or event.data.get("operator"))
    tenant = as_text(user.get("tenant_key") or event.data.get("operator_tenant_key"))
    is_custom_app = event._context.transport.store_app is None
    return is_custom_app and bool(tenant) and tenant == event.tenant_key
