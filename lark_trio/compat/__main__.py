"""``python -m lark_trio.compat``: `install`, then run a program as Python would."""

from __future__ import annotations

import builtins
import importlib.util
import os
import pkgutil
import sys
from importlib.machinery import ModuleSpec, SourceFileLoader
from types import CodeType, ModuleType

from .._base.errors import ConfigError
from . import install

USAGE = "usage: python -m lark_trio.compat (script.py | -m module) [ARGS ...]"


def _from_spec(spec: ModuleSpec | None, missing: str) -> tuple[ModuleType, CodeType]:
    if spec is None or not (code := spec.loader.get_code(spec.name)):  # type: ignore[union-attr]
        raise ConfigError(missing)
    module = importlib.util.module_from_spec(spec)
    module.__name__ = "__main__"
    return module, code


def _find(name: str) -> ModuleSpec | None:
    try:
        return importlib.util.find_spec(name) if name and not name.startswith(".") else None
    except ModuleNotFoundError as error:
        if not f"{name}.".startswith(f"{error.name}."):
            raise  # the program's own import, which deserves its traceback
        return None


def _load_module(name: str) -> tuple[ModuleType, CodeType]:
    spec = _find(name)
    if spec is not None and spec.submodule_search_locations is not None:
        name += ".__main__"
        spec = _find(name)
    module, code = _from_spec(spec, f"no module {name!r}: check its name, and that it is installed")
    sys.argv[0] = getattr(module, "__file__", name)
    return module, code


def _load_script(typed: str) -> tuple[ModuleType, CodeType]:
    """A file, or a folder or a zip archive that holds ``__main__.py``."""
    path = os.path.abspath(typed)
    archive = pkgutil.get_importer(path)
    if not getattr(sys.flags, "safe_path", sys.flags.isolated):
        del sys.path[0]  # the working directory, which Python put there for our own -m
        if archive is None:
            sys.path.insert(0, os.path.dirname(os.path.realpath(path)))
    if archive is not None:
        sys.path.insert(0, path)
        return _from_spec(archive.find_spec("__main__"), f"{typed} holds no __main__.py")
    module = ModuleType("__main__")
    module.__file__, module.__loader__ = path, SourceFileLoader("__main__", path)
    try:
        with open(path, "rb") as file:
            return module, compile(file.read(), path, "exec", dont_inherit=True)
    except OSError as error:
        raise ConfigError(f"cannot open {typed}: {error.strerror}") from None


def main() -> None:
    first, *rest = sys.argv[1:] or [""]
    if first in ("-h", "--help"):
        return print(USAGE)
    if first.startswith("-m") and first != "-m":
        first, rest = "-m", [first[2:], *rest]
    if not first or (first.startswith("-") and not (first == "-m" and rest)):
        print(USAGE, file=sys.stderr)
        sys.exit(2)
    try:
        install()
        sys.argv[:] = [first, *(rest[1:] if first == "-m" else rest)]
        module, code = _load_module(rest[0]) if first == "-m" else _load_script(first)
    except ConfigError as error:
        print(f"lark-trio: {error}", file=sys.stderr)
        sys.exit(2)
    # For good, where `runpy` would put ours back while the program's threads still run.
    sys.modules["__main__"] = module
    vars(module)["__builtins__"] = builtins
    exec(code, vars(module))


if __name__ == "__main__":
    main()
