"""The ``lark_platform`` fixture, for tests that pytest-trio runs."""

from __future__ import annotations

from collections.abc import AsyncIterator
from typing import TYPE_CHECKING

import pytest

try:
    from pytest_trio import trio_fixture as fixture  # type: ignore[import-untyped]
except ModuleNotFoundError:  # any other plugin that runs async fixtures can have it
    fixture = pytest.fixture

if TYPE_CHECKING:
    from .testing import Platform


@fixture  # type: ignore[untyped-decorator]
async def lark_platform() -> AsyncIterator[Platform]:
    """A running `lark_trio.testing.Platform`."""
    from .testing import Platform

    async with Platform() as platform:
        yield platform
