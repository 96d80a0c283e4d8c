import functools
import os
import shutil
import signal
import ssl

import pytest
import trio.testing
import trustme
from support import ROOT, RedisServer, needs

from lark_trio.testing import Platform


@pytest.fixture(autouse=True)
def isolated(monkeypatch, tmp_path, tmp_path_factory):
    """No test sees the developer's credentials, proxy or .env, or could reach the live service."""
    for name in list(os.environ):
        if name.upper().startswith("LARK_") or name.upper().endswith("_PROXY"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("LARK_DOMAIN", "http://127.0.0.1:9")
    monkeypatch.delenv("STATE_DIRECTORY", raising=False)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True)
def on_sqlite(request, monkeypatch, tmp_path_factory):
    """A client of the platform's that names no inbox gets what users get: a file of its own.

    Not so where the test kit's own default is tested, nor on a mock clock, which would jump while
    the file's thread works.
    """
    is_of_the_kit = request.path.parent.name in ("testing", "docs")
    if is_of_the_kit or {"clock", "mock_clock"} & set(request.fixturenames):
        return
    make = Platform.client

    def client(self, *, inbox=None, **options):
        inbox = inbox or f"sqlite:///{tmp_path_factory.mktemp('inbox')}/bot.db"
        return make(self, inbox=inbox, **options)

    monkeypatch.setattr(Platform, "client", client)


@pytest.fixture(autouse=True, scope="session")
def interruptible():
    """A shell's background job ignores Ctrl-C, and so would the bots that the tests start."""
    if signal.getsignal(signal.SIGINT) is signal.SIG_IGN:
        signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture
def platform(lark_platform, monkeypatch):
    monkeypatch.delenv("LARK_TRIO_INBOX")  # the bots that a test starts get the real default
    return lark_platform


@pytest.fixture(params=["link", "webhook"])
def source(request, monkeypatch):
    """What `platform.serve` feeds a client by."""
    serve = functools.partialmethod(Platform.serve, webhook=request.param == "webhook")
    monkeypatch.setattr(Platform, "serve", serve)
    return request.param


@pytest.fixture
def clock():
    """Jumps ahead once nothing has happened for longer than a loopback round trip takes."""
    return trio.testing.MockClock(autojump_threshold=0.02)


@pytest.fixture(scope="session")
def ca():
    return trustme.CA()


@pytest.fixture
def server_tls(ca):
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    ca.issue_cert("localhost").configure_cert(context)
    return context


@pytest.fixture
def client_tls(ca):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    ca.configure_trust(context)
    return context


@pytest.fixture
def redis_server(tmp_path):
    places = [os.environ["PATH"], ROOT / ".tools/redis/bin", ROOT / ".tools/redis/usr/bin"]
    path = os.pathsep.join(map(str, places))
    found = shutil.which("redis-server", path=path) or shutil.which("valkey-server", path=path)
    server = RedisServer(needs(found, "a Redis or Valkey server"), tmp_path)
    server.start()
    yield server
    server.kill()


@pytest.fixture
def node_modules():
    modules = ROOT / ".tools/node/node_modules"
    needs(shutil.which("node") and (modules / "@larksuiteoapi").is_dir(), "the Node SDK")
    return modules


@pytest.fixture
def inbox(request, tmp_path):
    """An inbox's URL, for a test parametrised with its kind."""
    if request.param == "redis":
        return request.getfixturevalue("redis_server").url
    return {"memory": "memory", "sqlite": f"sqlite:///{tmp_path}/bot.db"}[request.param]
