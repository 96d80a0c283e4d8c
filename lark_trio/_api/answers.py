"""Reading the HTTP API's answers: success, or an error and what to do about it."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping

from .._base.errors import ApiError, AuthorizationError, LoginError, NetworkError, quoted
from .._base.json import Object, as_list, as_object, as_text, dump, load_object
from .._net.http import Download, Response

INVALID_TOKEN = frozenset({99991661, 99991663, 99991665, 99991671})
INVALID_USER_TOKEN = frozenset({99991668, 99991677, 20005})
#: Rate limits on one chat, user or message, which say nothing of the endpoint's other callers.
CHAT_LIMITS = frozenset({230020, 11233})
#: Any HTTP 429 is a rate limit too. These may come with 400, or even 200.
_RATE_LIMITS = CHAT_LIMITS | {99991400, 11232, 190004, 190005, 190010, 232019}
_RATE_LIMITS |= {1161604, 1254290, 1310217}
QUOTA_SPENT = 99991403
#: HTTP 429s that waiting does not mend: the month's calls, and Mail's daily and storage quotas.
_QUOTAS = frozenset({QUOTA_SPENT, 1236007, 1236008, 1236009, 1236010, 1236012, 1236013})
STILL_SENDING = 230049

IP_NOT_ALLOWED = 99991401
#: Refusals of the request itself, which will be the same in a minute: a bad parameter, a missing
#: scope, a chat or message that is gone or out of reach, content that is refused, a spent quota.
_FINAL = _QUOTAS | frozenset(
    {99991672, 99991679, 200750, 200860, 232009}
    | {
        230001,
        230002,
        230009,
        230011,
        230013,
        230017,
        230022,
        230025,
        230026,
    }
    | {230028, 230031, 230034, 230035, 230055, 230071, 230072, 230075, 230099, 230110}
    | {231001, 231003, 231007, 234003, 234006, 234010, 234011, 234037, 234043}
)

_ADVICE = {
    QUOTA_SPENT: "the tenant's monthly API quota is spent, so waiting will not help",
    IP_NOT_ALLOWED: "add this machine's address to the app's IP allow list",
    99991672: "grant the permission in the developer console and publish a new version",
    99991679: "the user has not granted it, so name it in as_user(...)",
    230002: "add the bot to the chat",
    230013: "add the user to the app's availability range",
    230011: "the message was recalled; reply(..., or_send=True) sends to its chat instead",
    230022: "the platform's content audit found something sensitive in it, so reword it",
    230028: "the tenant's content audit found private data in it, such as a phone number or an "
    "email address, so leave that out",
    230025: "a card or post may be 30 KB at most",
}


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
    if code in _ADVICE:
        sentence += f"; {_ADVICE[code]}"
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
    """An OAuth error that is `expected`, as a success that holds only its name."""
    body = (load_object(response.body) or {}) if expected else {}
    if as_text(body.get("error")) not in expected:
        return response
    return Response(200, {}, dump({"error": body["error"]}).encode())


def is_rate_limit(error: BaseException) -> bool:
    """If so, nothing was done, and any request is safe to repeat."""
    if not isinstance(error, ApiError) or error.code in _QUOTAS:
        return False
    return error.status == 429 or error.code in _RATE_LIMITS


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
    """Whether this is a fault of the moment, after which the request may or may not have run."""
    return error.status >= 500 or error.code == STILL_SENDING


def is_final(error: BaseException) -> bool:
    """Whether no retry can mend this. A code that we do not know gets the benefit of the doubt."""
    if isinstance(error, AuthorizationError):  # a retry would pester the user with cards
        return True
    if not isinstance(error, ApiError) or error.status >= 500:
        return False
    return error.code in _FINAL and "cardid is invalid" not in error.msg  # a new card, for a moment


def may_be_outage(error: BaseException) -> bool:
    """Whether every call may be failing as this one did."""
    if isinstance(error, ApiError):
        return error.status >= 500 or error.code in (*INVALID_TOKEN, IP_NOT_ALLOWED)
    return isinstance(error, NetworkError | LoginError)


def data_of(body: Object) -> Object:
    """``data``. A few old endpoints put their result beside ``code`` instead."""
    if isinstance(body.get("data"), dict):
        return as_object(body["data"])
    return {
        key: value
        for key, value in body.items()
        if key not in ("code", "msg") and value is not None
    }
