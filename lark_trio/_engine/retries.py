"""Whether a failed event runs again, and when. Nothing here waits."""

from __future__ import annotations

import math

from .._api import answers
from .._base.errors import is_marked_final
from .._base.settings import Settings
from .._base.tasks import leaves
from .._bot.routing.routes import Retries

MAX_PAUSE = 300.0
#: The platform shows a user that their click has failed, and they decide whether to click again.
CALLBACK = Retries(attempts=1)
#: People wait behind it.
IN_LINE = Retries(attempts=3)
OTHERS = Retries(seconds=3600)


def pause_after(failures: int, own: Retries, usual: Retries, settings: Settings) -> float | None:
    """The seconds until the next run, if there is to be one. `own` is what its decorator says."""
    attempts, seconds = next(
        rule for rule in (own, Retries(settings.limits.attempts), usual) if rule != Retries()
    )
    first = settings.timing.retry_delay
    doublings = min(failures, max(0, math.ceil(math.log2(MAX_PAUSE / first))))
    total = first * (2.0**doublings - 1) + MAX_PAUSE * (failures - doublings)
    if failures >= (attempts or math.inf) or total > (math.inf if seconds is None else seconds):
        return None
    return first * 2.0 ** (failures - 1) if failures <= doublings else MAX_PAUSE


def is_final(error: BaseException) -> bool:
    """Whether no retry can mend it. A framework may have wrapped what says so."""
    chains = [_with_causes(leaf) for leaf in leaves(error)]
    if any(is_marked_final(each) for chain in chains for each in chain):
        return True
    return all(any(map(answers.is_final, chain)) for chain in chains)


def _with_causes(error: BaseException) -> list[BaseException]:
    found = [error]
    for known in found:  # it grows
        if known.__cause__ is not None and len(found) < 100:
            found += leaves(known.__cause__)
    return found
