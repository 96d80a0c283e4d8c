"""Each Chinese page says what its English one says, wherever a program can tell."""

import re

import pytest
from docutils import nodes
from pages import CHINESE, blocks, parse

HAN = r"[\u3000-\u303f\u4e00-\u9fff\uff00-\uffef]"

each_page = pytest.mark.parametrize("page", CHINESE, ids=lambda page: page.name)


def english(page):
    return page.with_name(page.name.replace(".zh", ""))


def skeleton(line, translated):
    """Without what may be in either language: comments, and what a user or the bot reads."""
    line = line.partition("  # ")[0].rstrip()
    return re.sub(r'"[^"]*"', '""', line) if translated else line


@each_page
def test_the_code_and_the_commands_are_the_same(page):
    for (name, ours), (other, theirs) in zip(blocks(page), blocks(english(page)), strict=True):
        assert (name, ours["classes"]) == (other, theirs["classes"])
        lines = zip(ours.astext().splitlines(), theirs.astext().splitlines(), strict=True)
        for line, original in lines:
            translated = re.search(HAN, skeleton(line, False))
            if not (translated and "text" in ours["classes"]):  # a bot's answer, which is run
                assert skeleton(line, translated) == skeleton(original, translated), name


@each_page
def test_the_sections_and_the_links_are_the_same(page):
    def outline(page):
        tree = parse(page)
        links = [link["refuri"].replace(".zh", "") for link in tree.findall(nodes.reference)]
        return len(list(tree.findall(nodes.section))), links

    assert outline(page) == outline(english(page))


def test_the_readmes_have_the_same_figures():
    def figures(page):
        return [
            [re.findall(r"\d[\d,.]*(?: (?:[µm]?s|[KMG]B)\b)?", cell.astext()) for cell in row]
            for row in parse(page).findall(nodes.row)
            if not any(row.findall(nodes.reference))
        ]

    ours = figures(CHINESE[0])
    assert ours == figures(english(CHINESE[0]))
    assert "µs" in str(ours)


@each_page
def test_markup_beside_chinese_is_understood(page):
    """Markup that touches a Chinese character stays as it was typed, and a wrap is a space."""
    tree = parse(page)
    for literal in tree.findall(nodes.literal):
        assert "`" not in literal.astext()
    for paragraph in tree.findall(nodes.paragraph):
        assert not re.search(r"[`*\n]", paragraph.astext())
