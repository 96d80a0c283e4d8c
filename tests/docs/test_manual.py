"""The manual as Sphinx builds it: the reference, the links and the picture."""

import importlib
import inspect
import re
import subprocess
import sys
from html import unescape
from typing import get_origin
from urllib.parse import urlsplit

from support import ROOT

MODULES = ["lark_trio"] + [
    f"lark_trio.{n}" for n in ("aio", "sync", "cards", "filters", "testing", "compat")
]
NAMES = {
    f"{module.__name__}.{name}": getattr(module, name)
    for module in map(importlib.import_module, MODULES)
    for name in module.__all__
}


def is_class(value):
    return inspect.isclass(value) and not get_origin(value)  # on Python 3.10, an alias passes too


def members(kind):
    """The public methods and properties that a class has from any of ours."""
    for base in kind.__mro__:
        if base.__module__.startswith("lark_trio"):
            for name, member in vars(base).items():
                function = getattr(member, "fget", None) or getattr(member, "func", member)
                if not name.startswith("_") and inspect.isfunction(inspect.unwrap(function)):
                    yield base, name, function


def test_every_public_name_method_and_property_has_a_docstring():
    source = "\n".join(path.read_text() for path in ROOT.glob("lark_trio/**/*.py"))
    missing = set()
    for path, value in NAMES.items():
        name = path.rpartition(".")[2]
        if inspect.isfunction(value) or inspect.ismodule(value) or is_class(value):
            # A dataclass with no docstring gets its signature for one.
            documented = value.__doc__ and not value.__doc__.startswith(f"{name}(")
        else:
            documented = re.search(rf"^#: .*\n{name}( =|:)", source, re.MULTILINE)
        if not documented:
            missing.add(path)
        if is_class(value):
            missing |= {
                f"{b.__name__}.{n}" for b, n, member in members(value) if not member.__doc__
            }
    assert missing == set()


def test_the_manual_has_every_public_name_and_no_broken_link(tmp_path):
    command = [sys.executable, "-m", "sphinx", "-q", "--fail-on-warning", ROOT / "docs", tmp_path]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    pages = {page.name: page.read_text() for page in tmp_path.glob("*.html")}
    ids = {name: set(re.findall(r' id="(.*?)"', text)) for name, text in pages.items()}
    wanted = {path for path, value in NAMES.items() if not inspect.ismodule(value)}
    wanted |= {"lark_trio.Client.on_message", "lark_trio.Message.reply", "lark_trio.Event.id"}
    assert wanted - ids["reference.html"] == set()
    assert all(('lang="zh-CN"' in text) == (".zh." in name) for name, text in pages.items())
    for name, text in pages.items():
        for link in map(urlsplit, re.findall(r'<a [^>]*href="(.*?)"', text)):
            if not link.scheme:
                assert (tmp_path / (link.path or name)).exists(), (name, link)
                assert not link.fragment or link.fragment in ids[link.path or name], (name, link)


def test_the_index_links_to_every_page_for_a_reader_on_a_code_host():
    linked = set(re.findall(r"<([\w./-]+\.rst)>`_", (ROOT / "docs/index.rst").read_text()))
    pages = {page.name for page in ROOT.glob("docs/*.rst")}
    assert pages - linked == {"index.rst", "changelog.rst"}
    assert "../CHANGELOG.rst" in linked


def test_the_readme_links_to_every_page():
    linked = set(re.findall(r"<(?:docs/)?([\w.-]+\.rst)>`_", (ROOT / "README.rst").read_text()))
    pages = {page.name for page in ROOT.glob("docs/*.rst")}
    assert {page for page in pages - linked if ".zh." not in page} == {"index.rst", "changelog.rst"}
    assert "CHANGELOG.rst" in linked


def test_the_changelog_begins_with_this_version():
    versions = re.findall(r"^(\d\S+)\n-+$", (ROOT / "CHANGELOG.rst").read_text(), re.MULTILINE)
    assert versions[0] == NAMES["lark_trio.__version__"]


def test_the_picture_shows_what_the_command_prints_today(tmp_path):
    def words(picture):
        return unescape("".join(re.findall(r"<text[^>]*>(.*?)</text>", picture.read_text())))

    picture = tmp_path / "chat.svg"
    subprocess.run([sys.executable, ROOT / "docs/chat_picture.py", picture], check=True)
    assert "bot (edited)> Ordered: noodles" in words(picture).replace("\xa0", " ")
    assert words(picture) == words(ROOT / "docs/chat.svg"), "run `make picture`"
