import os
import signal
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
import trio
from support import CLI, credentials, eventually, run_cli, spawned
from terminal import at_terminal

BOT = """
import os, anyio, lark_trio, lark_trio.aio
from words import WORD
client = {kind}.Client.from_env()

@client.lifespan
async def life(client):
    yield
    await anyio.sleep(0.3)
    print("tidied", WORD, flush=True)

@client.on_message()
async def answer(message):
    await message.reply(WORD + os.environ.get("MARK", ""))
    if message.text == "wait":
        await anyio.sleep(1000)
"""
both_kinds = pytest.mark.parametrize("kind", ["lark_trio", "lark_trio.aio"])


def save(path, text):
    """As editors do: whole, and at once."""
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(f"{path}~").write_text(text)
    os.replace(f"{path}~", path)


def write_bot(kind="lark_trio", folder="."):
    save(f"{folder}/bot.py", BOT.format(kind=kind))
    save(f"{folder}/words.py", "WORD = 'one'")


async def answer(platform, links, text="hi"):
    await platform.until(lambda: len(platform.links) == links, timeout=60)
    await (chat := platform.chat()).say(text)
    return (await chat.next_message(timeout=30)).text


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


async def test_run_follows_saves_and_outlives_a_syntax_error(platform):
    write_bot()
    async with at_terminal("run", "bot", "--reload", env=credentials(platform)) as terminal:
        assert await answer(platform, 1) == "one"
        save("words.py", "WORD = ")
        await terminal.expect(r"(?s)tidied one.*words\.py.*SyntaxError.*Save a file")
        save("words.py", "WORD = 'two'")
        assert await answer(platform, 2) == "two"
        before = os.stat("words.py")
        save("words.py", "WORD = 'six'")
        os.utime("words.py", ns=(before.st_atime_ns, before.st_mtime_ns))  # in the same second
        assert await answer(platform, 3) == "six"
        save(".env", "MARK=!")
        assert await answer(platform, 4) == "six!"
        save(".env", "MARK=?")
        assert await answer(platform, 5) == "six?"
    assert "importlib" not in terminal.shown
    assert [await link.closed() for link in platform.links[:4]] == [1000] * 4


async def test_only_the_bots_own_source_counts(platform, monkeypatch):
    write_bot(folder=".hidden/project")
    monkeypatch.chdir(".hidden/project")
    save("env/pyvenv.cfg", "")
    others = [
        ".venv/lib/a.py",
        "env/bin/a.py",
        ".git/a.py",
        "node_modules/a.py",
        ".#bot.py",
        "a.log",
    ]
    for other in others:
        save(other, "")
    async with at_terminal("run", "bot", "--reload", env=credentials(platform)) as terminal:
        assert await answer(platform, 1) == "one"
        for other in others:
            save(other, "# changed")
        await trio.sleep(1)
        save("words.py", "WORD = 'two'")
        assert (await terminal.expect(r"lark-trio: (\S+) changed"))[1] == "words.py"
        assert await answer(platform, 2) == "two"


async def test_a_bot_and_an_env_file_elsewhere_are_watched(platform, monkeypatch):
    write_bot(folder="there")
    save("keys", "MARK=!")
    os.mkdir("here")
    monkeypatch.chdir("here")
    args = ("run", "--rel", "--env-file", "../keys", "../there/bot.py:client")
    async with at_terminal(*args, env=credentials(platform)):
        assert await answer(platform, 1) == "one!"
        save("../there/words.py", "WORD = 'two'")
        assert await answer(platform, 2) == "two!"
        for links, mark in enumerate("?.", 3):
            save("../keys", f"MARK={mark}")
            assert await answer(platform, links) == f"two{mark}"


@both_kinds
@pytest.mark.parametrize("how", ["ctrl-c", signal.SIGTERM])
async def test_a_signal_stops_gracefully_and_leaves_no_process(platform, kind, how):
    write_bot(kind)
    async with at_terminal("run", "bot", "--reload", env=credentials(platform)) as terminal:
        await answer(platform, 1, "wait")
        parent, child = terminal.family()
        await terminal.type("\x03") if how == "ctrl-c" else parent.send_signal(how)
        assert (await terminal.process.wait(), child.is_running()) == (0, False)
        await terminal.expect("tidied one")
        assert await platform.links[0].closed() == 1000
    assert "Traceback" not in terminal.shown


async def test_the_bot_stops_when_the_watcher_is_killed(platform):
    """With no terminal, whose hang-up would end the bot anyway."""
    write_bot()
    async with spawned(*CLI, "run", "bot", "--reload", env=credentials(platform)) as parent:
        await answer(platform, 1)
        (child,) = psutil.Process(parent.pid).children()
    try:
        assert await platform.links[0].closed(timeout=30) == 1000
        await eventually(lambda: is_gone(child))
    finally:
        with suppress(psutil.NoSuchProcess):
            child.kill()


async def test_a_second_signal_kills_a_bot_that_will_not_stop():
    save("bot.py", "import signal\nsignal.signal(15, lambda *_: print('no'))\nprint('up')\ninput()")
    async with at_terminal("run", "bot", "--reload") as terminal:
        await terminal.expect("up")
        parent, child = terminal.family()
        parent.terminate()
        await terminal.expect("no")
        parent.terminate()
        assert (await terminal.status(), child.is_running()) == (130, False)


@pytest.mark.parametrize(
    ("kind", "leave"), [("lark_trio", ":quit\n"), ("lark_trio.aio", "\x03"), ("lark_trio", "\x04")]
)
async def test_chat_goes_on_with_the_new_code(kind, leave):
    write_bot(kind)
    save("words.py", "WORD = ")
    async with at_terminal("chat", "bot", "--reload") as terminal:
        await terminal.expect("(?s)SyntaxError.*Save a file")
        for word in ("one", "two"):
            save("words.py", f"WORD = {word!r}")
            await terminal.expect("Type a message")
            await terminal.type("wait\n")
            await terminal.expect(f"bot> {word}")
        family = terminal.family()
        await terminal.type(leave)
        assert (await terminal.status(), all(map(is_gone, family))) == (0, True)
    assert ("tidied one" in terminal.shown, "tidied two" in terminal.shown) == (True, True)


async def test_a_scripted_chat_ends_with_its_script():
    write_bot()
    status, out, err = await run_cli("chat", "bot", "--reload", stdin=b"hi\n")
    assert (status, "bot> one" in out, err) == (0, True, "")
