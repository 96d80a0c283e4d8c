"""The ``lark_platform`` fixture.

pytest imports this module in every project that has lark-trio installed. It stands outside the
package, so that nothing else is imported until a test asks for the fixture.
"""

from __future__ import annotations

from collections.abc import AsyncIterator, Callable
from types import ModuleType
from typing import TYPE_CHECKING, Final, cast

import pytest

if TYPE_CHECKING:
    from lark_trio.testing import Platform

_LOOP_SCOPES: Final = ("function", "class", "module", "package", "session")


def _fixture_function() -> Callable[[], AsyncIterator[Platform]]:
    """A new one for each fixture, as pytest-asyncio marks the function that it is given."""

    async def running() -> AsyncIterator[Platform]:
        from lark_trio.testing import Platform

        async with Platform() as platform:
            yield platform

    return running


#: pytest-trio and anyio's plugin run any async fixture on the loop of the test.
_lark_platform = pytest.fixture(_fixture_function(), name="_lark_platform")


def _has_pytest_asyncio(config: pytest.Config) -> bool:
    """Under its entry point's name, or as ``-p`` may have named it."""
    return any(map(config.pluginmanager.has_plugin, ("asyncio", "pytest_asyncio.plugin")))


def pytest_configure(config: pytest.Config) -> None:
    """pytest-asyncio runs only the fixtures that it made, each on the loop of one scope."""
    if not _has_pytest_asyncio(config):
        return
    import pytest_asyncio

    fixtures = ModuleType("lark_trio_asyncio")
    for scope in _LOOP_SCOPES:
        name = f"_lark_platform_{scope}"
        fixture = pytest_asyncio.fixture(_fixture_function(), loop_scope=scope, name=name)
        setattr(fixtures, name, fixture)
    config.pluginmanager.register(fixtures)


@pytest.fixture
def lark_platform(request: pytest.FixtureRequest, monkeypatch: pytest.MonkeyPatch) -> Platform:
    """A running `lark_trio.testing.Platform`, under pytest-trio, pytest-asyncio or anyio.

    The default inbox is in memory meanwhile, so that a test's setting up stays out of the bot's.
    """
    monkeypatch.setenv("LARK_TRIO_INBOX", "memory")
    name, marker = "_lark_platform", request.node.get_closest_marker("asyncio")
    if marker and _has_pytest_asyncio(request.config):
        scope = marker.kwargs.get("loop_scope")
        name += f"_{scope or request.config.getini('asyncio_default_test_loop_scope')}"
    return cast("Platform", request.getfixturevalue(name))
