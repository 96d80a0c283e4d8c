"""What becomes of an earlier run's waits when a changed handler does not come to them."""

from __future__ import annotations

import logging
from typing import TYPE_CHECKING

import trio

from .. import cards
from .._api import messages
from .._base.errors import DoNotRetry, LarkError
from .._journal.effects import Here
from .._journal.replay import INSIDE
from .._wire.envelope import CARD_ACTION
from .questions import WAIT, Asked

if TYPE_CHECKING:
    from .run import Run

log = logging.getLogger("lark_trio.handlers")

VOID = "This question is no longer open. 此问题已失效。"
#: For a run's other tasks to come to their waits, in so many looks. Time in a call does not count.
GRACE, LOOKS = 1.0, 20
EDIT_WAIT = 5.0


async def void_unreached(run: Run, at: Here, new_question: str = "") -> bool:
    """Before a wait that asks something new, or has to block. True if there were any.

    No answer may reach another question. One that is unused is void. If a run has acted on one,
    and this run asks something else, nobody can tell what is right.
    """
    replay = at.replay
    looks = LOOKS
    while (unreached := _unreached(run, at)) and looks:
        await trio.sleep(GRACE / LOOKS)
        looks -= all(at.prefix.startswith(call) for call in replay.busy)
    for name, asked in unreached.items():
        is_used = asked.end == "answered" and replay.unreached[name].order < replay.last_inherited
        if is_used and new_question:
            replay.die(
                f"the handler has changed: it asks {new_question!r} where an earlier run asked "
                f"{asked.words!r} and acted on the answer. If those are one question, "
                "give it a name="
            )
        if is_used:
            replay.reach(name)
        else:
            await void(run, name, asked)
    return bool(unreached)


async def check_all_reached(run: Run) -> None:
    """After a run that has returned. A question that it left behind has nobody to answer to."""
    waits = [(name, Asked.of(run.replay.unreached[name])) for name in run.replay.unreached_of(WAIT)]
    if left := [(name, asked) for name, asked in waits if not asked.end]:
        for name, asked in left:
            await void(run, name, asked)
        run.replay.doom = run.replay.doom or DoNotRetry(
            f"the handler has changed: it has ended without coming to {left[0][1].words!r}, which "
            "an earlier run was still waiting at"
        )


async def void(run: Run, name: str, asked: Asked) -> None:
    shared, job = run.runs.shared, run.job
    for card in asked.wanted.places if asked.wanted.type == CARD_ACTION else ():
        if card.startswith("om_"):
            with trio.move_on_after(EDIT_WAIT):
                try:
                    await messages.edit(shared.context.transport, card, cards.card(VOID))
                except LarkError as error:
                    log.warning("could not close a question that is no longer asked: %s", error)
    run.replay.void_inside(name + INSIDE)
    run.replay.put(name, None)
    job.entry.waits[name] = None
    if wait := (job.expected or {}).pop(name, None):
        shared.waits.close(wait)


def _unreached(run: Run, at: Here) -> dict[str, Asked]:
    """A wait that ran out or was cancelled has no answer to go astray."""
    records = at.replay.unreached
    found = {name: Asked.of(records[name]) for name in at.replay.unreached_of(WAIT)}
    for name in [name for name, asked in found.items() if asked.end in ("timeout", "closed")]:
        del found[name]
    return found
