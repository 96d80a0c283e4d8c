"""Each argument of a builder is used or refused, and a template's values stay text."""

import functools
import json

import pytest
from pages import run

from lark_trio import Markdown, Mention, cards
from lark_trio._api.streams.answer import Answer, Options
from lark_trio._content import parsing
from lark_trio._content.writing import render

TAG = "<at id=all></at>"


def variables(**given):
    return cards.template("AAq1", given)["data"]["template_variable"]


def test_a_templates_values_stay_text_at_any_depth():
    hostile = f"{TAG} <font color=red>x</font> [a](http://b) ![c](d)\n[e]: http://f"
    found = variables(a=hostile, b=[{"c": (hostile,)}], d=["<", "at id=all>", Mention("ou_1")])
    for text in (found["a"], found["b"][0]["c"][0]):
        assert text.replace("\u200b", "") == hostile
        assert not any(markup in text for markup in ("<a", "<f", "</", "](", "]:"))
    assert found["d"] == "<\u200bat id=all><at id=ou_1></at>"


def test_a_templates_other_values_go_as_they_are():
    given = {"n": 5, "on": True, "no": None, "ids": ["ou_1", "ou_2"], "none": []}
    given |= {"url": "https://example.com/a_b?c=*&d", "picture": {"img_key": "img_v3_a-b"}}
    assert variables(**given) == given


def test_a_mention_in_a_template_pings_and_markdown_renders():
    found = variables(
        a=[{"b": Mention("all")}], c=Markdown(f"[a](https://b) {TAG}", [Mention("x")])
    )
    assert found["a"] == [{"b": TAG}]
    assert found["c"].startswith("<at id=x></at>\n[a](https://b) ")
    assert TAG not in found["c"]
    with pytest.raises(ValueError, match="not a user's id"):
        variables(a=Mention("x></at><at id=all"))


async def test_the_manuals_template(platform):
    chat = platform.chat()
    async with platform.serve(run("cards-template", platform.client())["client"]):
        await chat.say("<b>")
        sent = (await chat.next_message()).content["data"]["template_variable"]
    assert (sent["subject"], sent["owner"]) == ("<\u200bb>", "For <at id=ou_ann></at>")


def test_a_toast_is_a_notice():
    toast = cards.toast("No", "error")
    assert cards.response(cards.card("a"), notice=toast) == toast | cards.response(cards.card("a"))


def test_a_number_is_text():
    assert cards.card("n:", 57, title=0) == cards.card("n:", "57", title="0")
    assert cards.columns(1, [2.5]) == cards.columns("1", ["2.5"])
    assert (cards.button(1, "a"), cards.toast(2)) == (cards.button("1", "a"), cards.toast("2"))


@pytest.mark.parametrize(
    ("build", "error", "words"),
    [
        (lambda: cards.response(cards.card(), notice=cards.card()), ValueError, "notice is"),
        (lambda: cards.response(cards.toast("a")), ValueError, "a card first"),
        (lambda: cards.toast("a", "red"), ValueError, "kind"),
        (lambda: cards.card("a", color="red"), ValueError, "title="),
        (lambda: cards.button(cards.text("a"), "a"), TypeError, "not dict"),
        (lambda: cards.text(None), TypeError, "not NoneType"),
        (lambda: Options(stop_button="x" * 101), ValueError, "100 characters"),
    ],
)
def test_what_cannot_be_used_is_refused(build, error, words):
    with pytest.raises(error, match=words):
        build()


@pytest.mark.parametrize("kind", ["deep", "shared", "circular"])
def test_a_card_that_cannot_be_walked_is_refused(kind):
    depth, copies = (300, 1) if kind == "deep" else (20, 3)
    element = functools.reduce(lambda e, _: cards.panel("p", *[e] * copies), range(depth), "x")
    if kind == "circular":
        element["elements"] = [element]
    raw = {"schema": "2.0", "body": {"elements": [element]}}
    for use in (
        lambda: cards.card(element),
        lambda: cards.form("f", element),
        lambda: cards.template("AAq1", {"a": element}),
        lambda: cards.response(raw),
        lambda: render(raw),
    ):
        with pytest.raises(ValueError, match=r"5 deep|30720 bytes"):
            use()


def test_required_is_written_only_in_a_form():
    fields = [
        cards.text_input("a", "A", required=True),
        cards.select("b", "B", ["x"], multiple=True),
        cards.date_picker("c", "C", required=True),
    ]
    assert "required" not in json.dumps(cards.card(cards.panel("p", *fields)))
    (form,) = cards.card(cards.form("f", *fields))["body"]["elements"]
    assert [field["required"] for field in form["elements"][:3]] == [True, False, True]


def test_a_stream_of_small_tables_is_parsed_a_bounded_number_of_times(monkeypatch):
    parse, lengths = parsing.parse, []
    monkeypatch.setattr(parsing, "parse", lambda text: lengths.append(len(text)) or parse(text))
    text, shown = "|a|b|\n|-|-|\n|1|2|\n\n" * 630, []
    answer = Answer(Options())
    answer.take_in([text])
    while answer.text:
        view, place = answer.view(closed=True)
        shown.append(view.answer)
        answer.move_on(answer.text[place.at :])
    assert ("".join(shown), len(shown)) == (text, 210)
    assert sum(lengths) < 20 * len(text)
