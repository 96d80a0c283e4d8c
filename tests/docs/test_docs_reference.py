"""Every public field has a description for the API reference."""

import dataclasses
import inspect
import re

from sphinx.pycode import ModuleAnalyzer
from test_manual import NAMES, is_class


def declared(kind):
    """The public attributes that this very class declares, or that its ``__init__`` sets."""
    names = set(inspect.get_annotations(kind))
    names |= {name for name, value in vars(kind).items() if isinstance(value, str | int | None)}
    if "__init__" in vars(kind) and not dataclasses.is_dataclass(kind):
        names |= set(re.findall(r"\bself\.(\w+)(?::| =)", inspect.getsource(kind.__init__)))
    return {name for name in names if not name.startswith("_")}


def described(kind):
    comments = ModuleAnalyzer.for_module(kind.__module__).find_attr_docs()
    return {name for owner, name in comments if owner == kind.__name__}


def test_every_public_field_has_a_comment():
    fields, comments = set(), set()
    for kind in filter(is_class, NAMES.values()):
        for base in kind.__mro__:
            if base.__module__.startswith("lark_trio"):
                fields |= {f"{kind.__name__}.{name}" for name in declared(base)}
                comments |= {f"{kind.__name__}.{name}" for name in described(base)}
    assert {"User.open_id", "Message.type", "Comment.quote"} <= fields
    assert fields - comments == set()
