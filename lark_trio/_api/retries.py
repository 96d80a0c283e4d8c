"""Whether a failed request is made again, and after what. No I/O, and no clock."""

from __future__ import annotations

import enum
import math
from collections.abc import Mapping
from typing import NamedTuple

from .._base.errors import ApiError, LarkError, NetworkError
from .._net.http import NotSent
from . import answers
from .codes import Verdict

#: The longest that one call waits for rate limits in all.
RATE_LIMIT_PATIENCE = 120.0


class Fault(enum.Enum):
    NOT_SENT = enum.auto()
    #: No answer, or one that leaves open whether the request ran.
    UNCERTAIN = enum.auto()
    #: An answer that the request did not run, and can in a moment.
    BUSY = enum.auto()
    BAD_TOKEN = enum.auto()
    ENDPOINT_LIMIT = enum.auto()
    CHAT_LIMIT = enum.auto()
    REFUSED = enum.auto()


class Remedy(enum.Enum):
    GIVE_UP = enum.auto()
    BACK_OFF = enum.auto()
    NEW_TOKEN = enum.auto()
    WAIT_TOGETHER = enum.auto()
    WAIT_ALONE = enum.auto()


class Rule(NamedTuple):
    remedy: Remedy
    #: How often one call gets this remedy.
    times: float
    #: The request may have run, so it is repeated only if that does no harm.
    only_if_safe: bool = False


RULES = {
    Fault.NOT_SENT: Rule(Remedy.BACK_OFF, 3),
    Fault.UNCERTAIN: Rule(Remedy.BACK_OFF, 3, only_if_safe=True),
    Fault.BUSY: Rule(Remedy.BACK_OFF, 3),
    Fault.BAD_TOKEN: Rule(Remedy.NEW_TOKEN, 1),
    Fault.ENDPOINT_LIMIT: Rule(Remedy.WAIT_TOGETHER, math.inf),
    Fault.CHAT_LIMIT: Rule(Remedy.WAIT_ALONE, math.inf),
    Fault.REFUSED: Rule(Remedy.GIVE_UP, math.inf),
}


def fault_of(error: LarkError) -> Fault:
    """For a request's `ApiError` or `NetworkError`."""
    if not isinstance(error, ApiError):
        return Fault.NOT_SENT if isinstance(error, NotSent) else Fault.UNCERTAIN
    verdict = answers.verdict_of(error)
    if verdict in (Verdict.BAD_TOKEN, Verdict.BAD_USER_TOKEN):
        return Fault.BAD_TOKEN
    if answers.is_rate_limit(error):
        return Fault.CHAT_LIMIT if verdict is Verdict.OWN_LIMIT else Fault.ENDPOINT_LIMIT
    if verdict is Verdict.BUSY and error.status < 500:
        return Fault.BUSY
    return Fault.UNCERTAIN if answers.may_pass(error) else Fault.REFUSED


def is_uncertain(error: Exception) -> bool:
    return isinstance(error, ApiError | NetworkError) and fault_of(error) is Fault.UNCERTAIN


class Retries:
    """What one call has used up."""

    def __init__(self, safe: bool) -> None:
        self._safe = safe
        self._used: dict[Remedy, int] = {}
        #: Seconds spent waiting for rate limits, which the caller adds to.
        self.limited = 0.0

    @property
    def patience(self) -> float:
        return max(RATE_LIMIT_PATIENCE - self.limited, 0)

    def after(
        self, error: LarkError, headers: Mapping[str, str], random: float
    ) -> tuple[Remedy, float]:
        """What to do about `error`, and the seconds to wait. `random` is from 0 to 1."""
        remedy, times, only_if_safe = RULES[fault_of(error)]
        used = self._used.get(remedy, 0)
        self._used[remedy] = used + 1
        if used >= times or (only_if_safe and not self._safe):
            return Remedy.GIVE_UP, 0
        if remedy is Remedy.BACK_OFF:
            return remedy, 2**used * (1 + random) / 4
        if remedy in (Remedy.WAIT_TOGETHER, Remedy.WAIT_ALONE):
            stated = answers.stated_wait(headers)
            if stated > self.patience:
                return Remedy.GIVE_UP, 0
            return remedy, min(stated + random / 10, self.patience)
        return remedy, 0
