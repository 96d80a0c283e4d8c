"""Sphinx's settings. The build needs no network."""

import re

from docutils import nodes

import lark_trio

project = "lark-trio"
release = lark_trio.__version__
extensions = ["sphinx.ext.autodoc"]
html_theme = "furo"
html_title = f"lark-trio {release}"
html_show_copyright = False
highlight_language = "none"
smartquotes = False  # or a flag such as --json would get a dash
default_role = "py:obj"
toc_object_entries_show_parents = "hide"
python_maximum_signature_line_length = 88

autoclass_content = "both"
autodoc_member_order = "bysource"
autodoc_preserve_defaults = True
autodoc_default_options = {
    "members": True,
    "undoc-members": True,  # a dataclass's fields
    # A class shows what it inherits, except from these.
    "inherited-members": "Event, BaseException, str, object",
}

NOT_CALLED = {"Api", "Attachment", "SentMessage", "StateMap", "Stream", "WebhookApp"}
NOT_CALLED |= {"BotMessage", "Chat", "Delivery", "Link"}


def link_pages(app, doctree):
    """Pages link to each other's ``.rst`` files, so that they can be read on a code host too."""
    for link in doctree.findall(nodes.reference):
        if "refuri" in link:
            # The changelog lies above this folder, and changelog.rst includes it.
            page = link["refuri"].replace("../CHANGELOG", "changelog").removeprefix("docs/")
            link["refuri"] = re.sub(r"^([\w./-]+)\.rst(?=#|$)", r"\1.html", page)


def hide_constructors(app, what, name, value, options, signature, returns):
    """Of the classes that only the library makes, the arguments are private."""
    if what == "class" and (issubclass(value, lark_trio.Event) or value.__name__ in NOT_CALLED):
        return "", None
    return None


def mark_chinese(app, page, template, context, doctree):
    """A browser chooses the forms of Chinese characters by the page's language."""
    if page.endswith(".zh"):
        context["language"] = "zh-CN"


def setup(app):
    app.connect("html-page-context", mark_chinese)
    app.connect("autodoc-process-signature", hide_constructors)
    app.connect("doctree-read", link_pages)
