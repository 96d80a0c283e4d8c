"""Putting a class in the place of the SDKs' client, whenever they are imported."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from importlib.abc import Loader
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from ._exceptions import SDKS

#: The modules that define the client. The others get it from there as they are imported.
HOMES = tuple(f"{sdk}.ws.client" for sdk in SDKS)
_NAMES = {"ws.client": "Client", "ws": "Client", "channel.channel": "WSClient"}


def patch(client: type) -> bool:
    """Patch what is imported, and watch for the rest. True the first time."""
    first = not any(isinstance(finder, Finder) for finder in sys.meta_path)
    if first:
        sys.meta_path.insert(0, Finder(client))
    for sdk in SDKS:
        for module, name in _NAMES.items():
            if hasattr(imported := sys.modules.get(f"{sdk}.{module}"), name):
                setattr(imported, name, client)
    return first


class Finder:
    """Leaves the finding to the other finders, and only wraps the loader."""

    def __init__(self, client: type) -> None:
        self._client = client

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name not in HOMES:
            return None
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            if hasattr(finder, "find_spec") and (spec := finder.find_spec(name, path, target)):
                if spec.loader is not None:
                    spec.loader = _PatchingLoader(spec.loader, self._client)
                return spec
        return None


class _PatchingLoader(Loader):
    def __init__(self, loader: Loader, client: type) -> None:
        self._loader = loader
        self._client = client

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def create_module(self, spec: ModuleSpec) -> ModuleType | None:
        return self._loader.create_module(spec)

    def exec_module(self, module: ModuleType) -> None:
        self._loader.exec_module(module)
        vars(module)["Client"] = self._client
