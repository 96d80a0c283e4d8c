"""To many: once each, at the platform's pace, and behind everybody else."""

import pytest
import trio
from support import durable_inboxes, on_both

from lark_trio import ApiError, File


def crowd(platform, count):
    people = [platform.chat(f"u{n}") for n in range(count)]
    return people, [person.open_id for person in people]


def sends(platform):
    return sum(request.path.endswith("/im/v1/messages") for request in platform.requests)


@on_both
async def test_each_recipient_has_a_result_in_order(platform, client):
    ann, bob = platform.chat(), platform.chat("Bob")
    to = [ann.id, "ou_nobody", "what?", platform.email(bob), ann.id]
    results = [result async for result in client.api.broadcast(to, "Closed", key="k")]
    assert [result.to for result in results] == to[:4]
    assert [type(result.error) for result in results[1:3]] == [ApiError, ValueError]
    await results[3].message.edit("Open")
    assert [m.text for m in ann.messages + bob.messages] == ["Closed", "Open"]
    with pytest.raises(TypeError, match="list"):
        client.api.broadcast(ann.id, "Closed", key="k")


@durable_inboxes
async def test_another_process_goes_on_where_it_was_and_uploads_nothing(platform, inbox):
    (people, ids), file = crowd(platform, 25), File(b"%PDF", "plan.pdf")
    async for _ in platform.client(inbox=inbox).api.broadcast(ids, file, key="k"):
        break
    assert 0 < sends(platform) < 25
    results = [r async for r in platform.client(inbox=inbox).api.broadcast(ids, file, key="k")]
    assert [[r.message.message_id] for r in results] == [[m.id for m in p.messages] for p in people]
    assert sends(platform) == 25
    assert sum(request.path.endswith("/files") for request in platform.requests) == 1


async def test_a_send_that_was_not_recorded_is_not_made_twice(platform):
    (people, ids), api = crowd(platform, 3), platform.client().api
    platform.fail("/im/v1/messages", code=230001, after=True)
    assert sum([bool(r.error) async for r in api.broadcast(ids, "Closed", key="k")]) == 1
    assert not any([r.error async for r in api.broadcast(ids, "Closed", key="k")])
    assert [len(person.messages) for person in people] == [1] * 3


@pytest.mark.parametrize(("code", "status"), [(99991672, 400), (99991403, 429), (2200, 503)])
async def test_what_stops_everyone_is_raised_early(clock, platform, code, status):
    _, ids = crowd(platform, 200)
    platform.fail("/im/v1/messages", code=code, status=status, times=10_000)
    with pytest.raises(ApiError):
        await anext(platform.client().api.broadcast(ids, "Closed", key="k"))
    assert sends(platform) <= 60


async def test_other_sends_never_meet_the_limit(clock, platform):
    recipients, pause = 450, 0.11
    (_, ids), api, waits = crowd(platform, recipients), platform.client().api, []
    clock.autojump_threshold = 0.001

    async def page():
        for to in ids * 2:
            began = trio.current_time()
            await api.send(to, "Page")
            waits.append(trio.current_time() - began)
            await trio.sleep(pause)

    async with api, trio.open_nursery() as nursery:
        nursery.start_soon(page)
        began = clock.current_time()
        assert not any([r.error async for r in api.broadcast(ids, "Closed", key="k")])
        nursery.cancel_scope.cancel()
    total = recipients + len(waits)
    assert total > 1000
    assert sends(platform) - total in (0, 1)  # none was refused
    assert max(waits) < 1
    assert 14 < total / (clock.current_time() - began) < 1000 / 60
