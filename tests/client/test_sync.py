"""Blocking calls: from threads, after a fork, at exit, and in time."""

import gc
import inspect
import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import trio
from support import credentials, eventually

import lark_trio
from lark_trio import ApiError, ConfigError, File, NetworkError, cards, sync

blocking = trio.to_thread.run_sync


@pytest.fixture
def api(platform):
    with sync.Api(platform.app_id, platform.app_secret, domain=platform.domain) as api:
        yield api


def threads():
    return sum(thread.name == "lark-trio" for thread in threading.enumerate())


@pytest.mark.parametrize("name", ["Api", "SentMessage", "CustomBot", "Stream"])
def test_it_has_every_method_with_the_same_arguments(name):
    def arguments(method):
        found = inspect.signature(method).parameters.values()
        return [(p.name, p.kind, p.default) for p in found if p.name != "timeout"]

    for member, method in inspect.getmembers(getattr(lark_trio, name), inspect.isfunction):
        if not member.startswith("_"):
            assert arguments(getattr(getattr(sync, name), member)) == arguments(method), member


async def test_calls_iterators_and_blocks(platform, api):
    chat = platform.chat(group=True)
    platform.route("GET", "/report", lambda request: b"x" * 200_000)

    def script():
        sent = api.send(chat.id, "Firing")
        sent.edit("Resolved")
        sent.pin()
        sent.buzz(user for user in api.members(chat.id))
        api.upsert(chat.id, cards.card("one"), key="k")
        api.upsert(chat.id, cards.card("two"), key="k")
        with api.stream(chat.id) as stream:
            stream.write("Str")
            with stream.task("Looking"):
                stream.relay(chunk for chunk in ("eam", "ed"))
        assert stream.text == "Streamed"
        (result,) = api.broadcast([chat.id], File(b"data", "a.txt"), key="k")
        (attachment,) = api.message(result.message.message_id).attachments
        assert api.run(attachment.read) == b"data"
        assert [item["chat_id"] for item in api.paginate("GET", "/im/v1/chats")] == [chat.id]
        with api.download("/report") as chunks:
            assert sum(map(len, chunks)) == 200_000
        with pytest.raises(KeyError), api.download("/report"):
            raise KeyError
        with pytest.raises(ApiError), api.download("/missing"):
            pass
        with pytest.raises(ApiError, match="add the bot"):
            api.send("oc_missing", "x")

    await blocking(script)
    assert [m.text.split()[-1] for m in chat.messages[:3]] == ["Resolved", "two", "Streamed"]
    assert platform.buzzed(chat.messages[0]) == [chat.open_id]


async def test_threads_share_one_token_and_few_connections(platform, api, monkeypatch):
    people, dials = [platform.chat(f"u{n}") for n in range(40)], []
    connect = lark_trio._net.dial.Dialer.connect
    monkeypatch.setattr(
        "lark_trio._net.dial.Dialer.connect", lambda *a: dials.append(1) or connect(*a)
    )
    with ThreadPoolExecutor(4) as pool:
        await blocking(list, pool.map(lambda person: api.send(person.id, "hi"), people))
    assert [len(person.messages) for person in people] == [1] * 40
    assert (len(platform.requests), len(dials) <= 4) == (41, True)


async def test_the_timeout_is_for_the_whole_call(platform, api):
    chat = platform.chat()
    platform.fail("/messages", code=99991400, status=429, times=100)
    with pytest.raises(NetworkError, match=r"within 0\.3 s") as caught:
        await blocking(lambda: api.send(chat.id, "late", timeout=0.3))
    assert isinstance(caught.value, TimeoutError)
    with pytest.raises(ConfigError, match="more than 0"):
        api.bot(timeout=0)


async def test_its_thread_ends_when_it_is_closed_or_dropped(platform):
    before, chat = threads(), platform.chat(group=True)
    bot = sync.CustomBot(platform.custom_bot(chat))
    assert threads() == before
    await blocking(bot.send, "one")
    await blocking(bot.close)
    assert threads() == before
    await blocking(bot.send, "two")
    del bot
    await eventually(lambda: gc.collect() >= 0 and threads() == before)
    assert len(chat.messages) == 2


SCRIPT = """
import atexit, os, sys
from lark_trio.sync import Api

to = sys.argv[1]
atexit.register(lambda: api.send(to, f"{who} at exit"))
api, who = Api.from_env(timeout=20), "parent"
api.send(to, "before")
if child := os.fork():
    assert os.waitpid(child, 0)[1] == 0
else:
    who = "child"
api.send(to, who)
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="it needs fork")
async def test_after_a_fork_and_at_exit_and_with_no_file_touched(platform, tmp_path):
    chat, env = platform.chat(), os.environ | credentials(platform)
    env["LARK_DOMAIN"] = platform.domain.replace("127.0.0.1", "localhost")  # a look-up has a thread
    flags = ["-W", "error", "-W", "ignore:This process"]  # from 3.12, of any fork with threads
    done = await trio.run_process(
        [sys.executable, *flags, "-c", SCRIPT, chat.id], env=env, capture_stderr=True, check=False
    )
    assert (done.returncode, done.stderr.decode()) == (0, "")
    said = ["before", "child", "child at exit", "parent", "parent at exit"]
    assert [m.text for m in chat.messages] == said
    assert os.listdir(tmp_path) == os.listdir(env["XDG_STATE_HOME"]) == []
