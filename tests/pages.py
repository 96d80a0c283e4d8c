"""The manual's pages, and a way to run their examples."""

import docutils.core
import docutils.nodes
import docutils.parsers.rst
import trio
from support import ROOT

import lark_trio

PAGES = [page for glob in ("*.rst", "docs/*.rst") for page in sorted(ROOT.glob(glob))]
CHINESE = [page for page in PAGES if page.name.endswith(".zh.rst")]


class ForSphinx(docutils.parsers.rst.Directive):
    """A directive that a code host does not know, and that the pages can be read without."""

    has_content = True

    def run(self):
        return []


for directive in ("toctree", "automodule", "py:data", "include"):
    docutils.parsers.rst.directives.register_directive(directive, ForSphinx)


def parse(page):
    text = page.read_text("utf-8")
    return docutils.core.publish_doctree(text, settings_overrides={"halt_level": 2})


def blocks(page):
    """Each literal block, with its name or None."""
    found = parse(page).findall(docutils.nodes.literal_block)
    return [(next(iter(node["names"]), None), node) for node in found]


def examples(pages):
    found = {}
    for page in pages:
        for name, node in blocks(page):
            if "python" in node["classes"]:
                assert name, f"an example in {page.name} has no :name:"
                assert name not in found, f"{page.name} hides an earlier example, {name}"
                found[name] = node.astext()
    return found


#: A translation keeps the names of its examples, so each language has its own table.
EXAMPLES = examples(page for page in PAGES if page not in CHINESE)
IN_LANGUAGE = {"en": EXAMPLES, "zh": examples(CHINESE)}


def run(name, client=None):
    names = {"lark_trio": lark_trio, "trio": trio, "client": client, "__name__": "example"}
    names |= {"cards": lark_trio.cards, "filters": lark_trio.filters}
    exec(EXAMPLES[name], names)
    return names
