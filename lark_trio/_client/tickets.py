"""A store app's tickets, taken out of the way between its source and the engine.

So a ticket is in no inbox's listing, and waits behind no event that waits for it.
"""

from __future__ import annotations

import logging

import trio

from .._api.auth.store_app import StoreApp
from .._api.transport import Transport
from .._base.errors import InboxError
from .._base.source import Reply, Sink
from .._wire.tenancy import Ticket, ticket_in

log = logging.getLogger("lark_trio")


def less_tickets(transport: Transport, sink: Sink) -> Sink:
    """For use while `transport` is open."""
    app, nursery = transport.store_app, transport.session.nursery
    if app is None or nursery is None:
        return sink

    def receive(payload: bytes, reply: Reply) -> None:
        if ticket := ticket_in(payload):
            deadline = reply.arrived + transport.settings.timing.ack_deadline
            nursery.start_soon(_keep, app, ticket, reply, deadline)
        else:
            sink(payload, reply)

    return receive


async def _keep(app: StoreApp, ticket: Ticket, reply: Reply, deadline: float) -> None:
    is_kept = False
    try:
        with trio.fail_at(deadline):
            await app.keep(ticket)
        is_kept = True
    except (InboxError, trio.TooSlowError) as error:
        why = str(error) or "the inbox is too slow"
        log.warning("answered 500 to an app_ticket, which could not be stored: %s", why)
    finally:
        reply.send(is_kept, b"")
