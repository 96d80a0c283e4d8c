"""OAuth's code flow with PKCE. The browser carries its state, so a visit stores nothing here."""

from __future__ import annotations

import base64
import hashlib
import secrets
import time
from contextlib import suppress
from urllib.parse import parse_qsl, quote, urlencode, urlsplit

import msgspec

from ..._base.errors import ApiError, AuthorizationError
from ..._base.json import Object
from ..answers import verdict_of
from ..codes import Verdict
from .grants import Grants
from .oauth import scope_field

TICKET_SECONDS = 900
_TICKET = "grant/ticket"


class _Visit(msgspec.Struct, array_like=True):
    state: str
    #: Empty with no PKCE.
    verifier: str
    redirect_uri: str
    scopes: frozenset[str]
    open_id: str | None
    ends_at: float


def _encoded(data: bytes) -> str:
    return base64.urlsafe_b64encode(data).decode().rstrip("=")


async def begin(
    grants: Grants, redirect_uri: str, scopes: frozenset[str], open_id: str | None
) -> tuple[str, str]:
    """The URL to send the browser to, and the ticket that `finish` needs."""
    if not isinstance(redirect_uri, str) or not urlsplit(redirect_uri).netloc:
        raise ValueError("redirect_uri is a whole URL, as in the console's security settings")
    state = secrets.token_urlsafe(16)
    # The token endpoint that takes an assertion is reported to refuse any PKCE.
    verifier = "" if grants.transport.settings.assertion else secrets.token_urlsafe(48)
    visit = _Visit(state, verifier, redirect_uri, scopes, open_id, time.time() + TICKET_SECONDS)
    await grants.sealer.check()
    ticket = _encoded(await grants.sealer.seal(_TICKET, msgspec.json.encode(visit)))
    query = {
        "client_id": grants.transport.settings.app_id,
        "response_type": "code",
        "redirect_uri": redirect_uri,
        "scope": scope_field(scopes),
        "state": state,
    }
    if verifier:
        query["code_challenge"] = _encoded(hashlib.sha256(verifier.encode()).digest())
        query["code_challenge_method"] = "S256"
    page = f"{grants.transport.login.accounts}/open-apis/authen/v1/authorize"
    return f"{page}?{urlencode(query, quote_via=quote)}", ticket


async def finish(grants: Grants, url: str, ticket: str | None) -> Object:
    """Store the grant that the browser came back with. Returns who it is from."""
    query = dict(parse_qsl(url.partition("?")[2].partition("#")[0]))
    visit = await _open(grants, ticket or "")
    state = query.get("state", "").encode(errors="replace")
    if visit is None or not secrets.compare_digest(state, visit.state.encode()):
        raise AuthorizationError(
            "this browser did not begin the authorization that it came back from: begin again",
            reason="wrong_user",
        )
    if not query.get("code"):
        raise AuthorizationError("the user declined to authorize the app", reason="denied")
    expired = AuthorizationError(
        "the authorization is too old, or was finished already: begin again", reason="expired"
    )
    if time.time() > visit.ends_at:
        raise expired
    fields = {
        "grant_type": "authorization_code",
        "code": query["code"],
        "redirect_uri": visit.redirect_uri,
    }
    if visit.verifier:
        fields["code_verifier"] = visit.verifier
    try:
        answer = await grants.transport.login.token(fields)
    except ApiError as error:
        if verdict_of(error) is Verdict.GRANT_ENDED:
            raise expired from error
        raise
    return await grants.accept(answer, visit.scopes, visit.open_id)


async def _open(grants: Grants, ticket: str) -> _Visit | None:
    sealed = b""
    with suppress(ValueError):
        sealed = base64.urlsafe_b64decode(ticket + "==")
    plain = await grants.sealer.open(_TICKET, sealed)
    return None if plain is None else msgspec.json.decode(plain, type=_Visit)
