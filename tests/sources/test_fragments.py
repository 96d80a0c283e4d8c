import contextlib

import pytest
import trio
from hypothesis import given, settings
from hypothesis import strategies as st
from support import codes, data_frame, envelope, recorder

from lark_trio import Limits
from lark_trio._wire import frames
from lark_trio._wire.fragments import MAX_INCOMPLETE, Reassembler

seeded = settings(derandomize=True, max_examples=150, deadline=None, database=None)


@seeded
@given(st.lists(st.lists(st.binary(max_size=5), min_size=2, max_size=6), max_size=4), st.randoms())
def test_any_order_repeated_interleaved_or_empty(messages, random):
    arrivals = [(m, i) for m, parts in enumerate(messages) for i in range(len(parts))]
    arrivals += random.sample(arrivals, len(arrivals) // 2)
    random.shuffle(arrivals)
    reassembler, whole = Reassembler(1000, 10, 10), {}
    for m, i in arrivals:
        headers = {"message_id": f"m{m}", "sum": str(len(messages[m])), "seq": str(i)}
        if (payload := reassembler.add(headers, messages[m][i], 0)) is not None:
            assert whole.setdefault(m, payload) == payload
    assert whole == {m: b"".join(parts) for m, parts in enumerate(messages)}


@seeded
@given(st.integers(0, 60), st.binary(min_size=1, max_size=4))
def test_a_damaged_frame_decodes_or_is_a_bad_frame(at, junk):
    good = data_frame(b"abc", count=2)
    with contextlib.suppress(frames.BadFrame):
        frame = frames.decode(good[:at] + junk + good[at + len(junk) :])
        Reassembler(1000, 10, 10).add(frames.headers(frame), frame.payload, 0)
        assert frames.decode(frames.ack(frame, 200, b"", 0)).payload == b'{"code": 200}'


def test_incomplete_events_are_bounded_in_count_and_bytes():
    def lost_after(count, size):
        reassembler = Reassembler(10**6, 2, 10)
        for n in range(count):
            reassembler.add({"message_id": f"m{n}", "sum": "2", "seq": "0"}, b"x" * size, 0)
        return reassembler.expire(1)

    assert lost_after(MAX_INCOMPLETE + 7, 0) == 7
    assert lost_after(10, 900_000) == 8


@pytest.mark.parametrize(("size", "fragments"), [(9, 300), (10**6, 1), (3_400_000, 1000)])
async def test_large_and_finely_cut_events_arrive_whole(platform, size, fragments):
    client = platform.client()
    seen = recorder(client)
    async with platform.serve(client):
        delivery = await platform.push("t", {"text": "飞" * size}, fragments=fragments)
        assert await codes(delivery) == [200]
    assert seen[0].data["text"] == "飞" * size
    assert len(platform.links[0].acks) == 1


@pytest.mark.parametrize(("gap", "handled"), [(9, 1), (11, 0)])
async def test_an_incomplete_event_expires(clock, platform, caplog, gap, handled):
    client, payload = platform.client(), envelope("e")
    seen = recorder(client)
    async with platform.serve(client):
        link = await platform.connected()
        await link.send(data_frame(payload[:9], count=2, index=0))
        await trio.sleep(gap)
        assert ("gave up on 1 event" in caplog.text) == (not handled)
        await link.send(data_frame(payload[9:], count=2, index=1))
        await trio.sleep(1)
    assert len(seen) == handled


async def test_what_cannot_be_read_never_ends_the_link(platform, caplog):
    client = platform.client(limits=Limits(message_bytes=300_000))
    seen = recorder(client)
    skipped = [
        "text",
        b"",
        b"\xff\xff\xff",
        frames.build(7, 1, {"type": "event"}),
        frames.build(frames.DATA, 1, {}),
        data_frame(b"x", "abcd", 2).replace(b"event", b"\xff\xfe\xfd\xfc\xfb"),
        data_frame(b"x", "", 2),
        *(data_frame(b"x", count=n) for n in (2_000_000_000, -1, "two", "²", "9" * 5000)),
        *(data_frame(b"x", count=2, index=i) for i in (-1, 2, "", "x")),
    ]
    refused = [b"", b"[]", b"{}", b"\xff", b'{"header": {"event_type": 7}}', b"[" * 200_000]
    refused.append(envelope("e", {"pad": "x" * 300_000}))
    async with platform.serve(client):
        link = await platform.connected()
        for message in skipped:
            await link.send(message)
        await link.send(frames.ping(1))
        await link.send(frames.build(frames.CONTROL, 1, {"type": "pong"}, payload=b"{no"))
        await link.pong({"PingInterval": "soon", "ReconnectInterval": -5, "ReconnectCount": None})
        for payload in refused:
            assert await codes(await platform.push_raw(payload)) == [500]
        await platform.push_raw(b"x" * 900_000, fragments=9)
        assert await codes(await platform.push("t")) == [200]
    assert (len(seen), len(platform.links), len(link.acks)) == (1, 1, len(refused) + 2)
    assert caplog.text.count("skipped a frame") == len(skipped)
