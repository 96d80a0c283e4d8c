"""Links to an app's pages in the developer console."""

from __future__ import annotations

from collections.abc import Sequence
from urllib.parse import quote


def app_page(domain: str, app_id: str) -> str:
    return f"{domain}/app/{quote(app_id, safe='')}"


def scopes_page(domain: str, app_id: str, scopes: Sequence[str]) -> str:
    """With `scopes` picked out, as in the links of the platform's own errors."""
    return f"{app_page(domain, app_id)}/auth?q={','.join(scopes)}"


def events_page(domain: str, app_id: str) -> str:
    return f"{app_page(domain, app_id)}/event"
