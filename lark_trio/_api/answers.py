"""Reading the HTTP API's answers: success, or an error and what to do about it."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping

from .._base.errors import ApiError, AuthorizationError, LoginError, NetworkError, quoted
from .._base.json import Object, as_list, as_object, as_text, dump, load_object
from .._net.http import Download, Response
from .codes import MEANINGS, Verdict, meaning_of

INVALID_TOKEN = frozenset(c for c, its in MEANINGS.items() if its.verdict is Verdict.BAD_TOKEN)
_FINAL = (Verdict.FINAL, Verdict.QUOTA, Verdict.GRANT_ENDED, Verdict.USER_BARRED)
#: What OAuth's errors may come with, and still be about the grant.
_OF_THE_GRANT = (Verdict.GRANT_ENDED, Verdict.LATER)


def verdict_of(error: ApiError) -> Verdict:
    return meaning_of(error.code, error.msg).verdict


def body_of(response: Response, what: str, secrets: Iterable[str]) -> Object:
    """The body of a successful answer. The platform's code decides, not the HTTP status."""
    body = load_object(response.body)
    code = (body or {}).get("code")
    if body is not None and (code == 0 or (code is None and response.status < 300)):
        return body
    body = body or {}
    code = code if type(code) is int else None
    detail = as_object(body.get("error"))
    msg = quoted(body.get("msg") or body.get("error_description") or "", secrets)
    log_id = quoted(
        detail.get("log_id") or detail.get("logid") or response.headers.get("x-tt-logid", "")
    )
    violations = map(as_object, as_list(detail.get("permission_violations")))
    scopes = [quoted(scope) for v in violations if (scope := as_text(v.get("subject")))]
    sentence = f"{what} failed with "
    sentence += f"code {code} ({msg})" if code else f"HTTP {response.status} {msg}".strip()
    if scopes:
        sentence += f": it needs one of the scopes {', '.join(scopes)}"
    for field in map(as_object, as_list(detail.get("field_violations"))[:5]):
        sentence += f"; {quoted(field.get('field'))}: {quoted(field.get('description'))}"
    if advice := meaning_of(code, msg).advice:
        sentence += f"; {advice}"
    if log_id:
        sentence += f" [log id {log_id}]"
    raise ApiError(
        sentence, code=code, msg=msg, status=response.status, log_id=log_id, scopes=scopes
    )


async def is_error(download: Download) -> bool:
    """Whether what came with HTTP 200 is the platform's refusal, and not a user's JSON file."""
    headers = download.headers
    if "content-disposition" in headers or "json" not in headers.get("content-type", ""):
        return False
    body = load_object(await download.peek()) or {}
    return "msg" in body and type(body.get("code")) is int and body["code"] != 0


def excusing(response: Response, expected: Collection[str]) -> Response:
    """An OAuth error that is `expected`, as a success that holds only its name.

    The platform has few such names, so its code may show that this one is about something else.
    """
    body = (load_object(response.body) or {}) if expected else {}
    name, code = as_text(body.get("error")), body.get("code")
    if name not in expected:
        return response
    is_coded = name == "invalid_grant" and type(code) is int
    if is_coded and meaning_of(code).verdict not in _OF_THE_GRANT:
        return response
    return Response(200, {}, dump({"error": body["error"]}).encode())


def is_rate_limit(error: BaseException) -> bool:
    """If so, nothing was done, and any request is safe to repeat."""
    if not isinstance(error, ApiError) or (verdict := verdict_of(error)) is Verdict.QUOTA:
        return False
    return error.status == 429 or verdict in (Verdict.ENDPOINT_LIMIT, Verdict.OWN_LIMIT)


def stated_wait(headers: Mapping[str, str]) -> float:
    """The seconds that a rate limit lasts."""
    try:
        return max(0.2, float(headers.get("x-ogw-ratelimit-reset") or headers["retry-after"]))
    except (KeyError, ValueError):
        return 1.0


def stated_gap(headers: Mapping[str, str]) -> float:
    """The seconds between requests that would keep within a rate limit, or 0 if it does not say.

    A limit is for a second or for a minute, and only a longer wait tells which.
    """
    try:
        limit = max(1, int(headers["x-ogw-ratelimit-limit"]))
    except (KeyError, ValueError):
        return 0
    return (60 if stated_wait(headers) > 1 else 1) / limit


def may_pass(error: ApiError) -> bool:
    """Whether this is a fault of the moment, other than a rate limit."""
    return error.status >= 500 or verdict_of(error) in (Verdict.PASSING, Verdict.BUSY)


def is_final(error: BaseException) -> bool:
    """Whether no retry can mend this. A code that we do not know gets the benefit of the doubt."""
    if isinstance(error, AuthorizationError):  # a retry would pester the user with cards
        return True
    if not isinstance(error, ApiError) or error.status >= 500 or is_rate_limit(error):
        return False
    return verdict_of(error) in _FINAL


def may_be_outage(error: BaseException) -> bool:
    """Whether every call may be failing as this one did."""
    if isinstance(error, ApiError):
        return error.status >= 500 or verdict_of(error) in (Verdict.BAD_TOKEN, Verdict.APP_BARRED)
    return isinstance(error, NetworkError | LoginError)


def data_of(body: Object) -> Object:
    """``data``. A few old endpoints put their result beside ``code`` instead."""
    if type(data := body.get("data")) is dict:
        return data
    return {
        key: value
        for key, value in body.items()
        if key not in ("code", "msg") and value is not None
    }
