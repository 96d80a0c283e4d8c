"""Handing events to an SDK's ``EventDispatcherHandler``."""

from __future__ import annotations

import json
import logging
import sys
from collections.abc import Callable
from typing import Any

from .._bot.event import Event
from .._bot.handling import Router
from ._exceptions import SDKS

log = logging.getLogger("lark_trio.compat")


def _marshal(dispatcher: object, result: object) -> str:
    """By the serialiser of the SDK that the dispatcher comes from."""
    packages = [kind.__module__.partition(".")[0] for kind in type(dispatcher).__mro__]
    for package in (*packages, *SDKS):
        if package in SDKS and (module := sys.modules.get(f"{package}.core.json")):
            return str(module.JSON.marshal(result))
    return json.dumps(result, ensure_ascii=False)


class SdkRouter(Router):
    """`run` never awaits, so handlers run one at a time and in order, as under the SDKs."""

    callbacks_first = False
    empty_result = b""
    in_handler = False

    def __init__(self, dispatcher: Callable[[], Any]) -> None:
        super().__init__()
        self._dispatcher = dispatcher

    def takes(self, kind: str) -> bool:
        """Only the dispatcher knows, and it tells by raising."""
        return self._dispatcher() is not None

    def has_handler(self, kind: str) -> bool:
        return False

    def advice(self, kind: str) -> str:
        return "register a processor for it on the EventDispatcherHandler"

    async def run(self, event: Event) -> bytes | None:
        dispatcher = self._dispatcher()
        dispatch = getattr(dispatcher, "_do_without_validation", None)
        try:
            self.in_handler = True
            result = (dispatch or dispatcher.do_without_validation)(event.raw)
        except Exception as error:
            if type(error).__name__ == "EventException" and "processor not found" in str(error):
                return None
            raise
        finally:
            self.in_handler = False
        return b"" if result is None else _marshal(dispatcher, result).encode()
