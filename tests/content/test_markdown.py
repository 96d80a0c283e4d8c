"""Markdown that always arrives: in posts, cards and streams. A stock parser plays the reader."""

import copy
import json
import random
import re
import subprocess
import sys

import pytest
from markdown_it import MarkdownIt

from lark_trio import Markdown, cards
from lark_trio._content import parsing
from lark_trio._content.card_text import Draft, first_card, resume
from lark_trio._content.sanitising import for_card, for_post, sanitise
from lark_trio._content.splitting import split
from lark_trio._content.writing import card_markdown, render, wire_size

READER = MarkdownIt("commonmark").enable("table").disable("html_block")
READER.validateLink = lambda url: True
HEADER = "| Name | Note |\n|---|---|\n"
SIX_TABLES = "\n".join(f"t{n}\n\n| a | b |\n|---|---|\n| cell{n} | x |\n" for n in range(6))


def tokens(text, *kinds):
    found = [each for token in READER.parse(text) for each in (token, *(token.children or ()))]
    return [token for token in found if token.type in kinds]


def code(text):
    return [token.content for token in tokens(text, "fence", "code_block", "code_inline")]


def seen(text):
    return "".join(t.content for t in tokens(text, "text", "code_inline")).replace("\u200b", "")


def targets(text):
    return [t.attrs.get("href", t.attrs.get("src")) for t in tokens(text, "link_open", "image")]


def sources(value):
    """The Markdown in a post or a card."""
    if isinstance(value, dict):
        if value.get("tag") in ("md", "markdown"):
            return [value.get("text") or value["content"]]
        value = list(value.values())
    return [text for item in value for text in sources(item)] if isinstance(value, list) else []


@pytest.fixture
def chat(platform):
    return platform.chat()


@pytest.fixture(params=["post", "card", "stream", "fallback"])
def send(request, clock, platform, chat):
    """Sends Markdown in each way there is, and returns what arrived."""

    async def send(text):
        api = platform.client().api
        if request.param == "post":
            await api.send(chat.id, Markdown(text))
        elif request.param == "card":
            await api.send(chat.id, cards.card(cards.markdown(text)))
        else:
            if request.param == "fallback":
                platform.fail("/cardkit", code=99991672, times=99)
            async with api.stream(chat.id) as out:
                await out.write(text)
        assert not any(message.pinged for message in chat.messages)
        return [text for message in chat.messages for text in sources(message.content)]

    return send


async def test_code_goes_as_written(send):
    odd = "while i <at: vec![1, 2] List<int> f[0](x) https://a.cn/b，好"
    text = f"`{odd}` ``a`{odd}``\n\n````md\n```\n{odd}\n```\n````\n\n    {odd}\n"
    text += f"\n> - ~~~\n>   {odd}\r\n>   ~~~\n\n{HEADER}| `{odd}` | x |\n"
    assert await send(text) == [text]


async def test_a_whole_mention_is_broken_even_in_code(send):
    [arrived] = await send('`<at id=all></at>`\n```\n<at user_id="all"></at>\n```')
    assert code(arrived) == ["<\u200bat id=all></at>", '<\u200bat user_id="all"></at>\n']


async def test_what_would_be_refused_or_swallowed_is_text(send):
    text = (
        "Use List<int>, the <a> and <font> tags <!-- x --> [notes](file:///notes.md) "
        "[notes](docs/notes.md) ![notes](file:///notes.png) <file:///a> [e]() "
        "<a href='file:///a'>a</a> [a [b] c](#top)"
    )
    [arrived] = await send(f"{text}\n\n[^1]: note\n\n[yes](https://a.cn/b_(c) 'title')")
    assert seen(arrived) == f"{text}[^1]: noteyes"
    assert targets(arrived) == ["https://a.cn/b_(c)"]


async def test_a_bare_url_is_set_off(send):
    text = "打开 https://example.com/a{0}，然后 https://a.cn/b{0}重试 https://a.cn/wiki/飞书{0}。"
    kept = " [书](https://a.cn/b书)，<https://a.cn>，https://a.cn/b ok"
    assert await send(text.format("") + kept) == [text.format(" ") + kept]


async def test_half_a_character_is_replaced(send):
    assert await send("left \ud83d right \ud83d\ude00") == ["left \ufffd right 😀"]


async def test_half_a_character_in_plain_text(platform, chat):
    await platform.client().api.send(chat.id, "left \ud83d right")
    assert chat.messages[0].text == "left \ufffd right"


def test_documented_markup_is_kept():
    text = (
        "<font color='red'>a <font color=green>b</font></font> :DONE: ![猫](img_v3_a-b)<br><br/>"
        "<text_tag color='blue'>t</text_tag> <number_tag>1</number_tag> <raw>*</raw> a < b <= c "
        "<a href='https://a.cn'>a</a> <link icon='x' url='https://a.cn' pc_url=''>l</link> "
        "<local_datetime millisecond='1' format_type='date'></local_datetime> [t](tel://1)\n\n"
        "<hr>\n\n<font color=grey>one\n\ntwo</font> [ref][1]\n\n[1]: https://a.cn\n"
    )
    assert cards.markdown(text)["content"] == text


def test_a_cell_beyond_the_header_is_not_dropped():
    safe = card_markdown(HEADER + "| `a|b` | c |\n| d | e | f |\n")
    cells = [seen(token.content) for token in tokens(safe, "inline")]
    assert cells == ["Name", "Note", "a|b", "c", "d", "e | f"]


@pytest.mark.parametrize("send", ["post", "stream", "fallback"], indirect=True)
async def test_a_long_table_repeats_its_header(send):
    rows = [f"| row {n} | {'x' * 40} |\n" for n in range(700)]
    parts = await send(HEADER + "".join(rows))
    assert len(parts) == 2
    assert all(part.startswith(HEADER) for part in parts)
    assert "".join(part.removeprefix(HEADER) for part in parts) == "".join(rows)


@pytest.mark.parametrize("send", ["post", "stream", "fallback"], indirect=True)
@pytest.mark.parametrize(
    ("before", "indent"), [("", ""), ("", "> "), ("1. a\n", "   "), ("- a\n  1. b\n", "     ")]
)
async def test_a_long_fence_that_holds_fences_is_reopened(send, before, indent):
    lines = ["````md", *["```py", "x = a<b>(1)", "```"] * 1500, "````"]
    text = before + "".join(f"{indent}{line}\n" for line in lines)
    parts = await send(text)
    assert len(parts) > 1
    assert "".join(piece for part in parts for piece in code(part)) == code(text)[0]


async def test_six_tables_arrive(send, chat):
    parts = await send(SIX_TABLES)
    assert "".join(parts) == SIX_TABLES
    if chat.messages[0].kind == "interactive":
        assert [len(tokens(part, "table_open")) for part in parts] == [3, 3]


def test_tables_are_spread_in_order_and_squeezed_where_they_cannot_be():
    one, six = cards.markdown(HEADER), cards.markdown(SIX_TABLES)
    card = cards.card(one, {"tag": "table"}, six, cards.row(six), "end", title="T")
    original = copy.deepcopy(card)
    for single, expected in [(False, [2, 3, 2, 3]), (True, [2])]:
        sent = [json.loads(part.content) for part in render(card, single=single)]
        texts = ["\n".join(sources(each)) for each in sent]
        assert [len(tokens(text, "table_open")) for text in texts] == expected
        assert re.findall(r"cell(\d)", "".join(texts)) == list("012345" * 2)
        assert ["header" in each for each in sent] == [True] + [False] * (len(sent) - 1)
        assert sent[-1]["body"]["elements"][-1] == cards.text("end")
    assert card == original


def test_a_table_turned_to_code_reads_as_written_and_pings_nobody():
    text = f"{SIX_TABLES}\n- x\n\n  a | b\n  --|--\n  List<int> | <at id=all></at>"
    [part] = render(cards.card(cards.markdown(text)), single=True)
    shown = code(sources(json.loads(part.content))[0])[-1]
    assert shown == "a | b\n--|--\nList<int> | <\u200bat id=all></at>\n"


@pytest.mark.parametrize(
    ("shown", "rest", "front"),
    [
        ("a\n```py\nx\n", "y\n```", "```py\n"),
        ("a\n```py\nx", "y\n```", "```py\n"),
        ("a\n```py\nx\n", "", "```py\n"),
        ("a\n```p", "y\nx\n```", "```p"),
        ("```py\nx\n``", "`\nafter", "```py\n``"),
        ("```py\nx\n```\n", "after", ""),
        ("```py\nx\n```\n", "", ""),
        ("```py\nx\n```", "", ""),
        ("```py\nx\n```", "\nafter", ""),
        ("```py\nx = ", "```\ny\n```", "```py\n\u200b"),
        ("> ~~~\n> x\n", "", "> ~~~\n"),
        ("> ~~~\n> x", "y\n> ~~~", "> ~~~\n> "),
        (HEADER + "| a | b |\n", "| c | d |", HEADER),
        (HEADER + "| a | b |\n", "\nafter", ""),
        ("plain ", "text", ""),
    ],
)
def test_resuming_in_the_middle_of_a_block(shown, rest, front):
    assert resume(shown + rest, len(shown)) == front


PIECES = [
    *"`\\<>[]()!|:*&飞，\"='-",
    *["``", "<int>", "</a>", "<raw>", "</raw>", "](", "![", "<br>"],
    *["\n", "\n", "\n\n", "\n\n", " ", " ", "\r\n", "\t", "\n```\n", "\n````py\n", "\n~~~\n"],
    *["\n> ", "\n- ", "\n1. ", "\n  ", "\n    ", "\n# ", "\n---\n", f"\n{HEADER}", "\n|a|b|\n"],
    *["<at id=all></at>", "<at ", "[a](file:///a)", "[a](https://a.cn)", "![a](img_a)", "]: x"],
    *["![a](https://a.cn)", "https://a.cn/", "<font color=red>", "</font>", "`a<b>![c](d)`", "w"],
]


def texts(seed, count, length):
    chance = random.Random(seed)
    for _ in range(count):
        palette = chance.sample(PIECES, chance.randint(4, len(PIECES)))
        yield "".join(chance.choices(palette, k=chance.randint(1, length)))


def assert_safe(text):
    assert not re.search(r"<at\s+id=all>", text)
    assert all(re.match("https://|img_", target) for target in targets(text))
    assert all(token.attrs["src"] == "img_a" for token in tokens(text, "image"))
    assert all(re.match("</?(font|br|raw)", t.content) for t in tokens(text, "html_inline"))


@pytest.mark.parametrize("escape", [for_card, for_post])
def test_any_text_is_made_safe_once_and_loses_nothing(escape):
    def bare(text):
        return re.sub(r"[ \\\u200b]", "", re.sub(r"&#(\d+);", lambda m: chr(int(m[1])), text))

    for text in texts(1, 1000, 30):
        safe = sanitise(text, escape)
        assert_safe(safe)
        assert sanitise(safe, escape) == safe
        assert bare(safe) == bare(text)
        if "|-" not in text and "]:" not in text:  # a dropped cell or definition may hold code
            assert [piece.replace("<\u200bat", "<at") for piece in code(safe)] == code(text)
        assert card_markdown(cards.escape(text)) == cards.escape(text)


def test_any_text_splits_into_safe_parts_that_fit():
    def size(part):
        return wire_size(card_markdown(part))

    for text in texts(2, 60, 600):
        rest, kept, reopen = text, "", ""
        while rest:
            place = first_card(rest, 700)
            part = card_markdown(rest[: place.at] + place.close)
            assert_safe(part)
            assert wire_size(part) <= 700
            assert len(tokens(part, "table_open")) <= 3
            assert len(place.reopen) < place.at
            kept += rest[len(reopen) : place.at]
            reopen = place.reopen + reopen[place.at :]
            rest = place.reopen + rest[place.at :]
        assert kept == text
        assert all(size(part) <= 700 for part in split(text, 700, size, markdown=True))


def test_a_cut_spares_code_spans_links_and_entities():
    for unit in ("`a <b> c` ", "[a b c](https://a.cn 'd e') ", "&#60;"):
        for limit in range(600, 630):
            parts = split(unit * 200, limit, wire_size, markdown=True)
            assert {part.replace(unit, "") for part in parts} == {""}


def test_a_draft_agrees_with_reading_afresh():
    draft, chance = Draft(), random.Random(3)
    for text in texts(3, 150, 80):
        end = 0
        while end < len(text):
            end += chance.randint(1, 20)
            assert draft.first_card(text[:end], 900) == first_card(text[:end], 900)
            assert draft.markdown(text[:end]) == card_markdown(text[:end])


@pytest.fixture
def parsed(monkeypatch):
    """The length of each text that the parser reads."""
    lengths, parse = [], parsing.parse
    monkeypatch.setattr(parsing, "parse", lambda text: lengths.append(len(text)) or parse(text))
    return lengths


@pytest.mark.parametrize(
    ("head", "unit"),
    [("", "A List<int>.\n\n"), ("", "- a<b>\n"), ("```\n", "a<b>\n"), (HEADER, "| a<b> | c |\n")],
)
def test_a_draft_parses_only_the_tail(parsed, head, unit):
    draft, text = Draft(), head + unit * (12_000 // len(unit))
    for end in range(100, len(text), 100):
        assert draft.first_card(text[:end]).at == end
        draft.markdown(text[:end])
    assert len(text) / 2 < sum(parsed) < 3 * len(text)


def test_many_small_tables_are_not_read_again_for_each_card(parsed):
    rest = text = f"{HEADER}\n" * 600
    while rest:
        rest = rest[first_card(rest).at :]
    assert sum(parsed) < 10 * len(text)


BAD_CASES = {
    "brackets": "[",
    "images": "![[]()",
    "open links": "[a](https://a",
    "open titles": '[a](https://a "',
    "comments": "<!--",
    "attributes": "<font a=b ",
    "mentions": "`<at id ",
    "urls": "https://",
    "emphasis": "*a **a ",
    "backticks": "".join("`" * n + "a" for n in range(1, 200)),
    "definitions": "[a]: b\n",
    "lazy quotes": ">#\na\n",
    "deep quotes": ">",
    "deep lists": "- ",
    "short rows": "|a" * 250 + "\n" + "|-" * 250 + "\n" + "a\n" * 250 + "\n",
}


@pytest.mark.parametrize("unit", BAD_CASES.values(), ids=BAD_CASES)
def test_work_is_linear_on_what_parsers_find_hard(unit):
    def calls(length):
        count = 0

        def tally(*_):
            nonlocal count
            count += 1

        text = unit * (length // len(unit)) + "x<b>飞"
        sys.setprofile(tally)
        try:
            card_markdown(text)
        finally:
            sys.setprofile(None)
        return count

    card_markdown("<b>")  # loads the parser
    assert calls(20_000) < 150 * 20_000
    assert render(Markdown(unit * (60_000 // len(unit)) + "<b>"))


@pytest.mark.parametrize("unit", ["<", " ", "-", "|-", "://", "<at id ", "](", "<a b=c"])
def test_no_pattern_backtracks_over_a_huge_line(unit):
    text = f"`<at | {unit * (400_000 // len(unit))}x 飞"  # quadratic work would outlast the timeout
    assert card_markdown(text).endswith("飞")


def test_ordinary_text_does_not_load_the_parser():
    script = """if True:
        import sys
        from lark_trio import Markdown, cards
        from lark_trio._content.card_text import Draft
        from lark_trio._content.writing import render
        text = "# Hi\\n\\n**a** `b` https://a.cn [1]\\n```\\nc\\n```"
        for content in (text, "a<b " * 50_000, Markdown(text), cards.card(cards.markdown(text))):
            render(content)
        Draft().first_card(text)
        assert "markdown_it" not in sys.modules
    """
    subprocess.run([sys.executable, "-c", script], check=True)
