"""`install`, ``python -m lark_trio.compat``, and the class that they put in the SDKs' place."""

import asyncio
import ctypes
import gc
import itertools
import json
import linecache
import os
import queue
import subprocess
import sys
import threading
import zipfile
from concurrent.futures import Future
from types import SimpleNamespace

import lark_channel.channel.channel
import lark_channel.ws.client
import lark_oapi.channel.channel
import lark_oapi.ws.client
import pytest
import trio
import websockets
from pages import EXAMPLES
from support import (
    ROOT,
    TESTS,
    codes,
    credentials,
    data_frame,
    envelope,
    eventually,
    on_asyncio,
    read_all,
    spawned,
)

from lark_trio import ConfigError, compat
from lark_trio.testing import Platform

RUN = (sys.executable, "-m", "lark_trio.compat")
PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
NOTICE = "now stands in for"
PLACES = [
    (sys.modules[f"{sdk}.{module}"], name)
    for sdk in ("lark_oapi", "lark_channel")
    for module, name in [("ws", "Client"), ("ws.client", "Client"), ("channel.channel", "WSClient")]
]
# For coroutines that are interrupted and never finished.
interrupts = pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")


@pytest.fixture
def platform(lark_platform):
    """Its clients' inbox is memory, so an ack tells how the handler ended."""
    return lark_platform


@pytest.fixture
def installed(monkeypatch):
    """The installed class, and the SDKs as they were once the test is over."""
    monkeypatch.setattr(sys, "meta_path", sys.meta_path.copy())
    for module, name in PLACES:
        monkeypatch.setattr(module, name, getattr(module, name))
    compat.install()
    yield lark_oapi.ws.Client
    compat._arguments.installed.clear()


def make(kind, platform, handler=lambda payload: None, **options):
    dispatcher = SimpleNamespace(_do_without_validation=handler)
    login = platform.app_id, platform.app_secret
    return kind(*login, event_handler=dispatcher, domain=platform.domain, **options)


class Started:
    """`start` in a thread with a loop, which nothing runs or closes until the block's end."""

    def __init__(self, client, prepare=lambda: None):
        self.loop, self._left, self._client = asyncio.new_event_loop(), Future(), client

        def run():
            asyncio.set_event_loop(self.loop)
            try:
                prepare()
                self._left.set_result(client.start())
            except BaseException as error:
                self._left.set_result(error)

        self.thread = threading.Thread(target=run, daemon=True)

    def __enter__(self):
        self.thread.start()
        return self

    def __exit__(self, *_):
        if not self._left.done():  # the test has failed, and the next ones must not
            self._client.stop()
            self.thread.join(20)
        if self._left.done():
            self.loop.close()

    async def left(self):
        """What `start` returned or raised."""
        await eventually(self._left.done)
        return self._left.result()

    def inject(self, kind):
        inject = ctypes.pythonapi.PyThreadState_SetAsyncExc
        assert inject(ctypes.c_ulong(self.thread.ident), ctypes.py_object(kind)) == 1


@pytest.fixture
def engines_ended():
    """Waits for the Trio threads that this test has started, whatever others have left."""
    before = set(threading.enumerate())

    def ended():
        return "lark-trio" not in [thread.name for thread in set(threading.enumerate()) - before]

    return lambda: eventually(ended)


@pytest.fixture
def no_collector():
    """It runs finalizers in whichever thread it interrupts, and Python drops what they raise."""
    gc.disable()
    yield
    gc.enable()


def python(*args, env=None):
    command = [sys.executable, *map(str, args)]
    return subprocess.run(command, env=os.environ | (env or {}), capture_output=True, text=True)


async def read_line(stream):
    line = b""
    with trio.fail_after(30):
        while (byte := await stream.receive_some(1)) not in (b"", b"\n"):
            line += byte
    return line.decode()


@pytest.mark.parametrize(
    "habit",
    [
        "connects_on_its_own_loop",
        "wraps_the_receive_loop",
        "times_each_frame",
        "fetches_the_url_in_a_thread",
        "submits_disconnect_to_the_threads_loop",
        "injects_system_exit",
    ],
)
async def test_an_unedited_app_receives_recovers_and_stops(platform, habit):
    chat, script = platform.chat(), TESTS / "bots/habits.py"
    platform.client_config["PingInterval"] = 0.2
    platform.refuse_login(1, times=2 if "url" in habit else 0)
    async with spawned(*RUN, script, habit, env=credentials(platform), **PIPES) as app:
        for texts in ("abc", "def"):
            await platform.drop()
            link = await platform.connected(timeout=90)
            assert await codes(*[await chat.say(text) for text in texts]) == [200] * 3
            assert [await read_line(app.stdout) for _ in texts] == list(texts)
        await platform.until(lambda: len(link.pings) > 8)  # quiet, but alive
        await app.stdin.send_all(b"stop\n")
        assert (await read_line(app.stdout), await link.closed()) == ("stopped", 1000)
        await app.stdin.aclose()
        (notice,) = [
            line
            for line in (await read_all(app.stderr)).splitlines()
            if "retrying in" not in line and "pkg_resources" not in line
        ]
        assert (await app.wait(), NOTICE in notice) == (0, True)
    assert platform.links[-1] is link


def test_install_before_the_import_imports_no_sdk_and_logs_once():
    done = python(
        "-c",
        """
import inspect, sys, lark_trio.compat as compat
compat.install()
compat.install()
assert not [name for name in sys.modules if name.startswith(("lark_oapi", "lark_channel"))]
import lark_channel.channel.channel, lark_oapi.channel.channel
from lark_oapi.ws import Client, client
compat.install()
assert Client is compat.Client
for sdk in (lark_oapi, lark_channel):
    assert sdk.ws.Client is sdk.ws.client.Client is sdk.channel.channel.WSClient is Client
assert client.websockets and "import websockets" in inspect.getsource(client)
""",
    )
    assert (done.returncode, done.stderr.count(NOTICE)) == (0, 1), done.stderr


def test_install_after_the_import(installed):
    assert {getattr(module, name) for module, name in PLACES} == {installed}
    assert installed is compat.Client


@pytest.mark.parametrize(
    "args",
    [["app/probe.py"], ["link.py"], ["-m", "app.probe"], ["-mapp"], ["app"], ["app.zip"]],
    ids=" ".join,
)
def test_a_program_runs_as_python_would_run_it(tmp_path, args):
    probe = """
import atexit, pickle, sys
class Own: pass
spec = __spec__ and __spec__.name
print(__name__, __file__, __package__, spec, sys.argv, sys.path, type(__builtins__))
atexit.register(lambda: print(pickle.dumps(Own)))
sys.exit(7)
"""
    (tmp_path / "app").mkdir()
    for name in ("probe.py", "__main__.py"):
        (tmp_path / "app" / name).write_text(probe)
    (tmp_path / "link.py").symlink_to("app/probe.py")
    with zipfile.ZipFile(tmp_path / "app.zip", "w") as archive:
        archive.writestr("__main__.py", probe)
    args = [*args, "-m", "--help", "a b"]
    plain, ours = python(*args), python(*RUN[1:], *args)
    assert (ours.returncode, ours.stdout) == (plain.returncode, plain.stdout)
    assert (ours.returncode, len(ours.stdout.splitlines())) == (7, 2)


@pytest.mark.parametrize(
    ("args", "inbox", "said"),
    [
        ([], "", "usage:"),
        (["-m"], "", "usage:"),
        (["-c", "1"], "", "usage:"),
        (["nope.py"], "", "cannot open nope.py"),
        (["."], "", "holds no __main__.py"),
        (["-m", "nope.bot"], "", "no module 'nope.bot'"),
        (["-m", "json.tool"], "bot.db", "LARK_TRIO_INBOX: "),
    ],
)
def test_a_mistake_is_one_line(args, inbox, said):
    done = python(*RUN[1:], *args, env={"LARK_TRIO_INBOX": inbox})
    (line,) = [line for line in done.stderr.splitlines() if NOTICE not in line]
    assert (done.returncode, said in line) == (2, True)


@on_asyncio
async def test_options_are_checked_kept_and_beaten_by_the_apps_own(installed, monkeypatch):
    async def files_after_a_run(**options):
        client = make(installed, platform, **options)
        await client._connect()
        await client._disconnect()
        return sorted(name for name in os.listdir() if name.endswith(".db"))

    with pytest.raises(TypeError, match="no option 'inbx': use inbox"):
        compat.install(inbx="memory")
    with pytest.raises(ConfigError, match="ping_interval"):
        compat.install(ping_interval=-1)
    async with Platform() as platform:
        monkeypatch.setenv("LARK_TRIO_INBOX", "sqlite:///a.db")
        compat.install()
        assert await files_after_a_run() == ["a.db"]
        compat.install(inbox="sqlite:///b.db")
        compat.install(grace_period=1)
        assert await files_after_a_run(inbox=None) == ["a.db", "b.db"]
        assert await files_after_a_run(inbox="sqlite:///c.db") == ["a.db", "b.db", "c.db"]


async def test_the_inbox_gives_a_killed_app_its_event_again(platform, tmp_path):
    (tmp_path / "bot.py").write_text("""
import os, sys, types, lark_channel.ws
def handle(payload):
    print(payload.decode(), flush=True)
    sys.stdin.readline()
login = [os.environ[f"LARK_APP_{name}"] for name in ("ID", "SECRET")]
handler = types.SimpleNamespace(_do_without_validation=handle)
lark_channel.ws.Client(*login, event_handler=handler, domain=os.environ["LARK_DOMAIN"]).start()
""")
    env = credentials(platform) | {"LARK_TRIO_INBOX": "sqlite:///bot.db"}
    for first in (True, False):
        async with spawned(*RUN, "bot.py", env=env, **PIPES) as app:
            if first:
                await platform.connected(timeout=60)
                assert await codes(await platform.push("t", {"n": 1})) == [200]
            assert json.loads(await read_line(app.stdout))["event"] == {"n": 1}


async def test_the_example(platform, tmp_path):
    (tmp_path / "my_bot.py").write_text("""
import os, lark_channel.ws
def main():
    login = [os.environ[f"LARK_APP_{name}"] for name in ("ID", "SECRET")]
    lark_channel.ws.Client(*login, domain=os.environ["LARK_DOMAIN"]).start()
""")
    program = EXAMPLES["migration-install"]
    async with spawned(sys.executable, "-c", program, env=credentials(platform)):
        link = await platform.connected(timeout=60)
    assert link.headers["user-agent"].startswith("lark-trio/")
    assert (tmp_path / "bot.db").exists()


@interrupts
@pytest.mark.parametrize("sdk", [lark_channel, lark_oapi.channel], ids=lambda sdk: sdk.__name__)
@on_asyncio
async def test_it_is_the_transport_of_a_real_channel(installed, sdk):
    async with Platform() as platform:
        heard = []
        channel = sdk.FeishuChannel(
            app_id=platform.app_id, app_secret=platform.app_secret, domain=platform.domain
        )
        channel.on("message", lambda message: heard.append(message.content_text))
        await channel.start_background()
        assert type(channel.ws_client) is installed
        await platform.chat().say("one")
        assert await eventually(lambda: heard) == ["one"]
        await channel.stop_background()
        assert await platform.links[0].closed() == 1000


@pytest.mark.parametrize("state", ["idle", "closed", "missing", "running elsewhere"])
async def test_start_takes_the_threads_loop_only_if_it_is_idle(installed, platform, state):
    def prepare():
        if state == "closed":
            run.loop.close()
        elif state == "missing":
            asyncio.set_event_loop(None)
        elif state == "running elsewhere":
            run.loop.call_soon(running.set)
            elsewhere.start()
            running.wait()

    used, running = [], threading.Event()
    client = make(installed, platform, lambda _: used.append(asyncio.get_running_loop()))
    run = Started(client, prepare)
    elsewhere = threading.Thread(target=run.loop.run_forever)
    with run:
        await codes(await platform.push("t"))
        with pytest.raises(RuntimeError, match="already serving"):
            await trio.to_thread.run_sync(client.start)
        assert await codes(await platform.push("t")) == [200]
        client.stop()
        assert await run.left() is None
        assert (used[0] is run.loop, used[0].is_closed()) == (state == "idle", state != "idle")
        assert not asyncio.all_tasks(used[0])
        if elsewhere.is_alive():
            run.loop.call_soon_threadsafe(run.loop.stop)
            elsewhere.join()


async def test_start_outlasts_a_disconnect_and_a_watchdogs_new_link(installed, platform):
    class Slow(installed):
        async def _disconnect(self):
            await super()._disconnect()
            await asyncio.sleep(0.6)
            return "finished"

    async def watchdog():
        await client._disconnect()
        await client._connect()

    client = make(Slow, platform)
    with Started(client) as run:
        await codes(await platform.push("t"))
        await eventually(asyncio.run_coroutine_threadsafe(watchdog(), run.loop).done)
        assert await codes(await platform.push("t")) == [200]
        disconnecting = asyncio.run_coroutine_threadsafe(client._disconnect(), run.loop)
        assert (await run.left(), disconnecting.result(0)) == (None, "finished")
    assert [await link.closed() for link in platform.links] == [1000, 1000]


class Halt(BaseException):
    pass


@pytest.mark.parametrize(
    ("where", "kind"),
    [
        *itertools.product(["idle", "handler", "retrying"], [SystemExit, KeyboardInterrupt, Halt]),
        ("idle", TimeoutError),
    ],
)
async def test_an_injected_exception_comes_out_of_start(
    installed, platform, engines_ended, where, kind
):
    def spin(payload):
        entered.append(payload)
        while True:
            pass

    entered = []
    client = make(installed, platform, spin)
    client.on_reconnecting = lambda: entered.append("retrying")
    if where == "retrying":
        platform.refuse_login(1)
    with Started(client) as run:
        if where == "handler":
            deliveries = [await platform.push("t") for _ in range(2)]
        await eventually(lambda: entered or (where == "idle" and client._conn))
        stack = sys._current_frames
        await eventually(lambda: stack()[run.thread.ident].f_code.co_name in ("select", "spin"))
        run.inject(kind)
        assert type(await run.left()) is kind
        await engines_ended()
        assert not asyncio.all_tasks(run.loop)
    assert [await link.closed() for link in platform.links] == [1000] * (where != "retrying")
    if where == "handler":
        assert (len(entered), await codes(*deliveries)) == (1, [500, 500])


@interrupts
@pytest.mark.usefixtures("no_collector")
async def test_an_exit_at_any_line_of_an_events_path_comes_out_of_start(
    installed, platform, engines_ended
):
    """A trace function stands in for the injection, so that it can land on each line in turn."""

    def trace(frame, event, arg):
        if event == "line" and armed.is_set():
            place = frame.f_code.co_filename, frame.f_lineno
            # Python drops an exception in a weak reference's callback, and injects none between
            # a block's end and its `__exit__`, where a trace function could leave a lock held.
            unreal = "weakref" in place[0] or linecache.getline(*place).lstrip().startswith("with ")
            if place not in tried and not unreal:
                tried.add(place)
                landed.append(place)
                raise SystemExit
        return trace

    tried = set()
    while True:
        armed, landed = threading.Event(), []
        client = make(installed, platform)
        with Started(client, lambda: sys.settrace(trace)) as run:
            link = await platform.connected()
            await codes(await platform.push("t"))
            armed.set()
            await link.send(data_frame(envelope("second")))
            await platform.until(lambda link=link: len(link.acks) == 2 or link.close_code)
            armed.clear()
            if not landed:
                client.stop()
            assert type(await run.left()) is (SystemExit if landed else type(None)), landed
            assert await link.closed() == 1000, landed
            await engines_ended()
        if not landed:
            break
    gc.collect()  # tasks whose wake-up was lost are reported now, not in another test
    assert sum("lark_trio" in path for path, _ in tried) > 20


async def test_stopping_the_loop_closes_the_link(installed, platform, engines_ended):
    with Started(make(installed, platform)) as run:
        await codes(await platform.push("t"))
        run.loop.call_soon_threadsafe(run.loop.stop)
        assert isinstance(await run.left(), RuntimeError)
        await engines_ended()
    assert [await link.closed() for link in platform.links] == [1000]


@interrupts
async def test_a_loop_that_is_closed_under_the_client_ends_the_link(
    installed, platform, engines_ended
):
    def connect_and_close():
        loop = asyncio.new_event_loop()
        loop.run_until_complete(make(installed, platform)._connect())
        loop.close()

    await trio.to_thread.run_sync(connect_and_close)
    assert (await codes(await platform.push("t")), await platform.links[0].closed()) == (
        [500],
        1000,
    )
    await engines_ended()
    gc.collect()


@pytest.mark.parametrize("kind", [SystemExit, KeyboardInterrupt, Halt, asyncio.CancelledError])
async def test_only_an_exit_in_a_handler_ends_start(platform, kind):
    def handler(payload):
        raise kind

    client = make(compat.Client, platform, handler)
    with Started(client) as run:
        assert await codes(await platform.push("t")) == [500]
        exits = kind is not asyncio.CancelledError
        if not exits:
            assert await codes(await platform.push("t")) == [500]
            client.stop()
        assert type(await run.left()) is (kind if exits else type(None))
    assert await platform.links[0].closed() == 1000


async def test_the_connection_limit_has_the_sdks_code(installed, platform):
    platform.refuse_handshake(514, 1000040350)
    with pytest.raises(lark_oapi.ws.exception.ClientException, match="50 long") as info:
        await trio.to_thread.run_sync(make(installed, platform).start)
    assert info.value.code == 514
    platform.refuse_login(1000040350)
    with pytest.raises(lark_oapi.ws.exception.ClientException) as info:
        await trio.to_thread.run_sync(make(installed, platform).start)
    assert info.value.code == 1000040350


async def test_what_a_provider_raises(installed, platform):
    def retrieve_token(audience):
        if errors.empty():
            return SimpleNamespace(value="jwt")
        raise errors.get()

    async def raised(kind, error, method="start", **options):
        errors.put(error)
        client = make(kind, platform, client_assertion_provider=provider, **options)
        with pytest.raises(Exception, match=r".") as info:
            await trio.to_thread.run_sync(getattr(client, method))
        return info.value

    errors, provider = queue.Queue(), SimpleNamespace(retrieve_token=retrieve_token)
    error, fatal = KeyError("vault"), lark_oapi.ws.exception.ClientException(1, "no")
    assert await raised(installed, error, auto_reconnect=False) is error
    assert await raised(installed, error, "_get_conn_url") is error
    assert (error.__cause__, error.__context__) == (None, None)
    assert await raised(installed, fatal) is fatal
    errors.put(error)
    client = make(installed, platform, client_assertion_provider=provider)
    with Started(client) as run:
        await platform.connected()
        client.stop()
        assert await run.left() is None


@on_asyncio
async def test_the_three_methods_when_a_program_calls_them(installed, caplog):
    async with Platform() as platform:
        client = make(installed, platform)
        async with websockets.connect(client._get_conn_url(), proxy=None):
            await platform.connected()
        await client._connect()
        receiving = asyncio.create_task(client._receive_message_loop())
        await client._handle_message(b"")
        await codes(await platform.push("t"))
        assert (receiving.done(), "dropped a frame" in caplog.text) == (False, True)
        await client._disconnect()
        await receiving


def test_the_fence_of_make_apps():
    """The audit events are made up, and the one real connection is to the test's own listener."""
    program = """
import socket, sys
from apps import fence
fence.put_up()
with socket.create_server(("127.0.0.1", 0)) as server:
    socket.create_connection(("localhost", server.getsockname()[1])).close()
for event, *args in [
    ("socket.getaddrinfo", "bot.invalid", 443),
    ("socket.gethostbyname", b"localhost.invalid"),
    ("socket.getnameinfo", ("192.0.2.1", 443)),
    ("socket.connect", None, ("192.0.2.1", 443)),
    ("socket.sendto", None, ("2001:db8::1", 53)),
    ("subprocess.Popen", "pip"),
]:
    try:
        sys.audit(event, *args)
    except PermissionError:
        print("refused")
"""
    done = python("-c", program, env={"PYTHONPATH": str(ROOT)})
    assert done.stdout.split() == ["refused"] * 6, done.stderr
