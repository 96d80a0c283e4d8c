"""`client.health_asgi()`, and the gauges that are read from the store."""

import anyio
import httpx
import trio
from prometheus_client.parser import text_string_to_metric_families
from replaying import bot
from support import eventually, every_inbox, on_both, outcomes

import lark_trio


async def get(client, path):
    transport = httpx.ASGITransport(client.health_asgi())
    async with httpx.AsyncClient(transport=transport, base_url="http://bot") as http:
        return await http.get(path)


async def metrics(client):
    families = text_string_to_metric_families((await get(client, "/metrics")).text)
    return {
        (s.name, s.labels.get("state") or s.labels.get("handler")): s.value
        for family in families
        for s in family.samples
    }


@every_inbox
@on_both
async def test_the_gauges_outlast_a_restart(platform, inbox):
    def make():
        client = bot(platform, inbox, grace_period=0)

        @client.on("fails")
        async def fail(event):
            raise lark_trio.DoNotRetry

        @client.on("sleeps")
        async def sleep(event):
            await event.sleep(3600)

        @client.on("hangs")
        async def hang(event):
            await anyio.sleep_forever()

        return client

    async with platform.serve(client := make()):
        assert (await metrics(client))["lark_inbox_oldest_seconds", "pending"] == 0
        for kind in ("fails", "fails", "fails", "sleeps", "sleeps"):
            await (await platform.push(kind)).handled()
        await platform.push("hangs")
        await eventually(lambda: client.stats.running == 3)
        found = await metrics(client)
    assert found["lark_handler_failures_total", f"{__name__}.fail"] == 3
    assert found["lark_handler_seconds_count", f"{__name__}.fail"] == 3
    async with platform.serve(client := client if inbox == "memory" else make()):
        await platform.advance(60)
        found = await metrics(client)
        assert (await get(client, "/readyz")).status_code == 200
    for state, count in {"dead": 3, "waiting": 2, "pending": 1}.items():
        assert found["lark_inbox_events", state] == count
        assert 60 <= found["lark_inbox_oldest_seconds", state] < 120
    answers = [await get(client, path) for path in ("/readyz", "/under/livez/", "/other")]
    assert [answer.status_code for answer in answers] == [503, 200, 404]


async def test_the_other_metrics_are_served_while_the_inbox_is_down(platform, redis_server):
    async with platform.serve(client := bot(platform, redis_server.url)):
        await outcomes(await platform.push("t"))
        assert (await metrics(client))["lark_inbox_up", None] == 1
        redis_server.kill()
        found = await metrics(client)
        await trio.to_thread.run_sync(redis_server.start)
    assert (found["lark_inbox_up", None], found["lark_connected", None]) == (0, 1)
    assert ("lark_inbox_events", "dead") not in found
