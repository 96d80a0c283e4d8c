"""Rules that the source keeps to, so that it stays easy to read."""

import ast
import graphlib
import re

from support import ROOT

PACKAGE = ROOT / "lark_trio"


def test_the_engine_names_no_kind_of_store():
    kinds = re.compile("sqlite|redis|memory(?!_?(send|receive)?channel)", re.IGNORECASE)
    files = [*PACKAGE.glob("_engine/*.py"), *PACKAGE.glob("_journal/*.py")]
    assert len(files) > 20
    assert [path.name for path in files if kinds.search(path.read_text())] == []


def test_only_the_acks_ask_whether_the_store_is_durable():
    asking = {
        path.name for path in PACKAGE.glob("_engine/*.py") if "is_durable" in path.read_text()
    }
    assert asking == {"supply.py", "engine.py"}  # the ack after a commit, and the acks at a stop


def imported_by(path):
    """The package's own modules that it imports as it loads."""
    for node in ast.parse(path.read_text()).body:
        if isinstance(node, ast.ImportFrom) and node.level:
            base = path.parents[node.level - 1].joinpath(*(node.module or "").split("."))
            for alias in node.names:
                places = (base / f"{alias.name}.py", base / alias.name / "__init__.py")
                places += (base.with_suffix(".py"), base / "__init__.py")
                yield next(place for place in places if place.exists())


def test_no_modules_import_each_other():
    imports = {path: set(imported_by(path)) for path in PACKAGE.rglob("*.py")}
    assert sum(map(len, imports.values())) > 500
    assert set(graphlib.TopologicalSorter(imports).static_order()) == set(imports)
