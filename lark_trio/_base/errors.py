"""The exception tree, grouped by what a caller would do about each."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TypeVar

E = TypeVar("E", bound=BaseException)

MAX_DESCRIPTION = 2000


class LarkError(Exception):
    """Base of every error of ours. ``code`` is the platform's code, when it gave one."""

    def __init__(self, message: str, *, code: int | None = None) -> None:
        super().__init__(message)
        #: The platform's code, or None if it gave none.
        self.code = code


class ConfigError(LarkError, ValueError):
    """An argument or an environment variable cannot be used as it is."""


class LoginError(LarkError):
    """The platform refuses this app. Trying again will not help."""


class WrongDomainError(LoginError):
    """A Lark app on Feishu, or the reverse."""


class TooManyConnectionsError(LoginError):
    """The app has used up its long connections."""


class NetworkError(LarkError):
    """The platform could not be reached, was busy, or the link was lost."""


class GaveUpError(NetworkError):
    """The allowed reconnect attempts are spent."""


class InboxError(LarkError):
    """The inbox cannot be opened, read or written."""


class StoreTrouble(InboxError):
    """The store as a whole is failing or full, which is no event's fault."""


class ApiError(LarkError):
    """The HTTP API refused a request."""

    def __init__(
        self,
        message: str,
        *,
        code: int | None = None,
        msg: str = "",
        status: int = 0,
        log_id: str = "",
        scopes: Iterable[str] = (),
    ) -> None:
        super().__init__(message, code=code)
        #: The platform's own words, which are not stable.
        self.msg = msg
        #: The HTTP status.
        self.status = status
        #: What the platform's support asks for.
        self.log_id = log_id
        #: For a missing permission: the scopes, any one of which would do.
        self.scopes = tuple(scopes)


class AuthorizationError(LarkError):
    """The app may not act as this user."""

    def __init__(self, message: str, *, reason: str = "missing") -> None:
        super().__init__(message)
        #: ``"denied"``, ``"expired"``, ``"timeout"``, ``"wrong_user"`` or ``"missing"``.
        self.reason = reason


def reworded(error: ApiError, message: str, scopes: Iterable[str] = ()) -> ApiError:
    """The same refusal of the platform's, in other words."""
    return ApiError(
        message,
        code=error.code,
        msg=error.msg,
        status=error.status,
        log_id=error.log_id,
        scopes=scopes,
    )


class DoNotRetry(Exception):
    """Raise it in a handler, filter or middleware to set an event aside as dead at once."""


def final(error: E) -> E:
    """Mark an error after which its event is not run again, if the handler lets it out."""
    error.__dict__["_is_final"] = True
    return error


def is_marked_final(error: BaseException) -> bool:
    return isinstance(error, DoNotRetry) or "_is_final" in error.__dict__


def describe(error: BaseException) -> str:
    """An exception in one printable line, for a status or a stored record."""
    try:
        words = str(error)[:MAX_DESCRIPTION]
    except Exception:
        words = "(it cannot be shown)"
    text = f"{type(error).__name__}: {words}" if words.strip() else type(error).__name__
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in " ".join(text.split()))


def quoted(text: object, secrets: Iterable[str] = ()) -> str:
    """A peer's words made fit for an error: one short printable line, less the secrets."""
    line = str(text)
    for secret in secrets:
        if secret:
            line = line.replace(secret, "***")
    return "".join(c if c.isprintable() else " " for c in line[:500]).strip()
