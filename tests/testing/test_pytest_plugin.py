"""The fixture in other people's projects, each with only the plugins that it names."""

import os
import re
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest
from support import ROOT, needs

PLUGIN = re.search(r'pytest11\]\nlark_trio = "(.*)"', (ROOT / "pyproject.toml").read_text())[1]
TRIO, ASYNCIO, ANYIO = "pytest_trio.plugin", "pytest_asyncio.plugin", "anyio.pytest_plugin"
ECHO = """
import pytest

{mark}
async def test_echo(lark_platform):
    client = lark_platform.client()

    @client.on_message()
    async def echo(message):
        await message.reply((await message.api.request("GET", "/echo"))[message.text])

    lark_platform.route("GET", "/echo", lambda request: dict(hi="there"))
    chat = lark_platform.chat()
    with pytest.raises(KeyError, match="bye"):
        async with lark_platform.serve(client, raise_errors=True):
            await chat.say("hi")
            assert (await chat.next_message()).text == "there"
            await chat.say("bye")
            await chat.next_message()
"""


def run_pytest(source, *plugins, options=()):
    if ASYNCIO in plugins:
        needs(find_spec("pytest_asyncio"), "pytest-asyncio")
        options = ["-o", "asyncio_default_fixture_loop_scope=session", *options]
    Path("test_it.py").write_text(source)
    path = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
    env = {**os.environ, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTHONPATH": path}
    command = [sys.executable, "-m", "pytest", "-q", "-Werror", *options]
    command += [f"-p{plugin}" for plugin in (PLUGIN, *plugins)]
    done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_unused_it_imports_nothing():
    source = f"""
import sys

def test_modules():
    assert {PLUGIN!r} in sys.modules
    assert not {{"lark_trio", "trio", "pytest_trio", "pytest_asyncio"}} & set(sys.modules)
"""
    assert "1 passed" in run_pytest(source)


@pytest.mark.parametrize(
    ("mark", "plugins", "options", "passed"),
    [
        ("trio", [TRIO], [], 1),
        ("", [TRIO, ANYIO], ["-o", "trio_mode=true"], 1),
        ("anyio", [ANYIO, TRIO], [], 2),
        ("trio", [TRIO, ASYNCIO, ANYIO], [], 1),
        ("asyncio", [TRIO, ASYNCIO, ANYIO], [], 1),
        ("asyncio(loop_scope='module')", [ASYNCIO], [], 1),
        ("asyncio", [ASYNCIO], ["-o", "asyncio_default_test_loop_scope=session"], 1),
        ("", [ASYNCIO, TRIO], ["--asyncio-mode=auto"], 1),
    ],
)
def test_it_runs_on_the_loop_of_the_test(mark, plugins, options, passed):
    source = ECHO.format(mark=mark and f"@pytest.mark.{mark}")
    assert f"{passed} passed" in run_pytest(source, *plugins, options=options)
