"""For the tests of runs that repeat."""

import json

from lark_trio import Timing


def bot(platform, inbox="sqlite:///bot.db", limits=None, **timing):
    timing = Timing(**{"retry_delay": 0.01, "grace_period": 2} | timing)
    return platform.client(inbox=inbox, limits=limits, timing=timing)


def fail_once(event):
    if event.attempt == 1:
        raise ConnectionError("a passing failure")


def route(platform, path="/rows"):
    """The bodies that are posted to a new endpoint."""
    rows = []

    def add(request):
        rows.append(body := json.loads(request.body))
        return {**body, "id": len(rows)}

    platform.route("POST", path, add)
    return rows


def visible(chat):
    return [message.text for message in chat.messages if not message.recalled]


def given_up(client):
    """The errors that the hooks get."""
    errors = []

    @client.on_error
    async def note(event, error):
        errors.append(str(error))

    return errors


async def dead(platform, client):
    """Why a message to this client is dead."""
    errors = given_up(client)
    async with platform.serve(client):
        assert await (await platform.chat().say("go")).handled() == "dead"
    (error,) = errors
    return error
