"""`enqueue`, and serving in the background of a web app."""

import anyio
import pytest
from support import durable_inboxes, eventually, every_inbox, on_both

from lark_trio import LoginError


def worker(platform, **options):
    client, done = platform.client(**options), []

    @client.on_timer("job", ordered=lambda job: "all")
    async def work(job):
        done.append(job.data)

    return client, done


@every_inbox
@on_both
async def test_jobs_run_in_order_and_a_key_runs_once(platform, inbox):
    client, done = worker(platform, inbox=inbox)
    for n in range(10):
        await client.enqueue("job", n, key=n)
    await client.enqueue("job", "while it is pending", key=3)
    async with client.running():
        await eventually(lambda: len(done) >= 10)
        await client.enqueue("job", "after it has run", key=4)
        for n in (10, 10, 11):
            await client.enqueue("job", n)
        await eventually(lambda: 11 in done)
    assert done == [*range(10), 10, 10, 11]
    assert client.status.state == "stopped"


@durable_inboxes
async def test_a_key_is_known_after_a_restart(platform, inbox):
    for number in range(2):
        client, done = worker(platform, inbox=inbox)
        async with client.running():
            await client.enqueue("job", "once", key="k")
            await client.enqueue("job", "last")
            await eventually(lambda done=done: "last" in done)
        assert done == ["once", "last"][number:]


async def test_a_timer_and_a_job_with_one_key_leave_each_other_alone(platform):
    client, done = worker(platform)
    await client.schedule("job", "timer", after=0, key="k")
    await client.enqueue("job", "job", key="k")
    async with client.running():
        await eventually(lambda: sorted(done) == ["job", "timer"])


@on_both
async def test_jobs_run_while_the_gateway_is_down(platform, tmp_path):
    client, done = worker(platform, inbox=f"sqlite:///{tmp_path}/bot.db")
    platform.refuse_login(1)
    async with client.running(wait=False):
        await client.enqueue("job", "alert")
        await eventually(lambda: done)
        assert platform.links == []
    async with client.running(wait=False):  # stopped before it has begun
        pass
    assert client.status.state == "stopped"


@pytest.mark.parametrize("wait", [True, False])
@on_both
async def test_a_fatal_error_is_raised_from_the_block(platform, client, wait):
    platform.refuse_login()
    with pytest.raises(LoginError):
        async with client.running(wait=wait):
            await anyio.sleep_forever()


@on_both
async def test_the_blocks_own_error_is_raised_bare(platform, client):
    with pytest.raises(KeyError):
        async with client.running():
            raise KeyError
    assert client.status.state == "stopped"


@durable_inboxes
async def test_jobs_keep_their_order_past_a_client_with_no_handler_for_them(platform, inbox):
    other = platform.client(inbox=inbox)
    async with platform.serve(other):
        for n in range(8):
            await other.enqueue("job", n)
            await platform.advance(1)
    client, done = worker(platform, inbox=inbox)
    async with platform.serve(client):
        await platform.advance(60)
        await eventually(lambda: len(done) == 8)
    assert done == list(range(8))
