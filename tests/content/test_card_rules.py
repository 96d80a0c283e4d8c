"""The client's check of a card, with the embedded platform as its referee."""

import functools
import json
import re

import pytest
from support import CLICK, on_both

from lark_trio import ApiError, cards
from lark_trio._content.card_rules import check_card
from lark_trio.testing._card_rules import check_post
from lark_trio.testing._rules import Refusal

TABLE = cards.table(["a"], [[1]])
PIPES = "| a | b |\n|---|---|\n| 1 | 2 |\n\n"
FIELD = cards.text_input("a", "A")
BUTTON = cards.button("Go", "go")
SUBMIT = BUTTON | {"name": "go", "form_action_type": "submit"}
NAMED = cards.divider() | {"element_id": "e"}


def raw_form(*elements):
    return cards.card({"tag": "form", "name": "f", "elements": list(elements)})


def raw_markdown(*texts):
    return cards.card(*({"tag": "markdown", "content": text} for text in texts))


def nested(depth):
    return cards.card(functools.reduce(lambda inner, _: cards.row(inner), range(depth), "x"))


async def send(platform, card):
    """Past the client's check."""
    body = {"receive_id": platform.chat().id, "msg_type": "interactive"}
    body["content"] = json.dumps(card, ensure_ascii=False)
    query = {"receive_id_type": "chat_id"}
    await platform.client().api.request("POST", "/im/v1/messages", params=query, json=body)


BROKEN = {
    "size": (cards.card("a", "好" * 10_300), "body.elements[1]", "30720 bytes"),
    "elements": (cards.card(*[cards.divider()] * 201), "body.elements[200]", "200 elements"),
    "labels": (cards.card(*["x"] * 101), "body.elements[100]", "holds 202"),
    "tables": (cards.card(*[TABLE] * 6), "body.elements[5]", "5 tables"),
    "old tables": ({"i18n_elements": {"en_us": [TABLE] * 6}}, "i18n_elements.en_us[5]", "5 tables"),
    "nested table": (
        cards.card(cards.row(TABLE)),
        "body.elements[0].columns[0].elements[0]",
        "inside a column_set",
    ),
    "nested form": (
        cards.card(cards.panel("p", cards.form("f"))),
        "body.elements[0].elements[0]",
        "inside a collapsible_panel",
    ),
    "depth": (nested(6), "body.elements[0]" + ".columns[0].elements[0]" * 5, "5 deep"),
    "names": (
        cards.card(cards.form("f", FIELD), cards.form("g", FIELD)),
        "body.elements[1].elements[0]",
        "body.elements[0].elements[0] has 'a'",
    ),
    "form's name": (cards.card(cards.form("a", FIELD)), "body.elements[0].elements[0]", "unique"),
    "ids": (cards.card(NAMED, NAMED), "body.elements[1]", "element_id must be unique"),
    "long id": (cards.card(NAMED | {"element_id": "e" * 21}), "body.elements[0]", "up to 19"),
    "no name": (raw_form(SUBMIT, BUTTON), "body.elements[0].elements[1]", "need a name"),
    "no type": (
        raw_form(SUBMIT, BUTTON | {"name": "b"}),
        "body.elements[0].elements[1]",
        "needs a form_action_type",
    ),
    "no submit": (raw_form(FIELD), "body.elements[0]", "'submit'"),
    "note": (cards.card({"tag": "note"}), "body.elements[0]", "cards.text"),
    "unshared": (cards.card() | {"config": {"update_multi": False}}, "config.update_multi", "true"),
    "label": (cards.card(cards.button("好" * 101, "a")), "body.elements[0]", "100 characters"),
    "placeholder": (cards.card(cards.date_picker("d", "x" * 101)), "body.elements[0]", "has 101"),
    "no body": (cards.card() | {"elements": [BUTTON]}, "elements", "body.elements"),
    "no element": (cards.card(cards.panel("p", None)), "body.elements[0].elements[0]", "NoneType"),
    "template": (cards.template(""), "data.template_id", "its id"),
}
LOOKS_BROKEN = [{"tag": "table", "name": "a", "element_id": "!"}] * 201
ALLOWED = {
    "empty": {},
    "limits": cards.card(*[TABLE] * 5, *[cards.divider()] * 195),
    "size": cards.card("好" * 10_000),
    "depth": nested(5),
    "label": cards.card(cards.button("好" * 100, "a")),
    "unknown": cards.card({"tag": "hologram", "name": "a", "x": 1}, cards.form("f", FIELD)),
    "data": cards.card(cards.button("Go", {"elements": LOOKS_BROKEN})),
    "variables": cards.template("AAq1", {"elements": LOOKS_BROKEN}),
    "names outside forms": cards.card(FIELD, FIELD),
    "older spelling": raw_form(BUTTON | {"name": "b", "action_type": "form_submit"}),
    "1.0": {"config": {"update_multi": False}, "elements": [{"tag": "note"}] * 201},
    "languages": {"i18n_elements": {"en_us": [TABLE] * 5, "zh_cn": [TABLE] * 5}},
    "markdown tables": raw_markdown(PIPES * 4, PIPES),
    "links": raw_markdown("[a](https://example.com) [b](tel://1) ![c](img_1) file:///a"),
    "code": raw_markdown(
        "`[a](file:///a)` `` ` ![a](b) ``",
        "~~~\n```\n[a](file:///a)\n" + PIPES * 6,
        "> - ```\n>   ![a](b)\n>   ```",
        "    [a](file:///a)",
        r"\[a](file:///a) &#91;a](file:///a)",
    ),
}


@pytest.mark.parametrize("case", BROKEN)
async def test_both_sides_refuse(platform, case):
    card, path, words = BROKEN[case]
    with pytest.raises(ValueError, match=f"at {re.escape(path)}: .*{re.escape(words)}"):
        check_card(card)
    with pytest.raises(ApiError) as caught:
        await send(platform, card)
    assert caught.value.code == (230025 if case == "size" else 230099)


@pytest.mark.parametrize("case", ALLOWED)
async def test_neither_side_refuses(platform, case):
    check_card(ALLOWED[case])
    await send(platform, ALLOWED[case])


def test_what_only_the_client_checks():
    check_card({"type": "card", "data": {"card_id": "1"}})
    check_card(cards.card("half \ud83d", {"tag": [], "name": {}}, {"tag": "input", "name": []}))
    with pytest.raises(ValueError, match=r"elements\[0\]: .*two have 'a'"):
        check_card(cards.card(cards.select("n", "L", ["a", "a"])))
    with pytest.raises(ValueError, match=r"elements\[0\]: .*not list"):
        check_card(cards.card([BUTTON]))


@pytest.mark.parametrize(
    ("card", "code", "words"),
    [
        (raw_markdown(PIPES * 5), 230099, "11310"),
        (raw_markdown(PIPES * 3, PIPES * 3), 230099, "11310"),
        (cards.card(*[TABLE] * 5, {"tag": "markdown", "content": PIPES}), 230099, "11310"),
        (raw_markdown("![a](https://example.com/a.png)"), 230099, "200570"),
        (cards.card({"tag": "img", "img_key": "a.png"}), 230099, "200570"),
        (raw_markdown("`code` [a](FILE:///a) `code`"), 230001, "scheme"),
        (raw_markdown("```\ncode\n```\n[a]\n\n[a]: file:///a"), 230001, "scheme"),
        (raw_markdown("<a href='file:///a'>a</a>"), 230001, "scheme"),
        (cards.card(BUTTON | {"behaviors": [{"default_url": "file:///a"}]}), 230001, "scheme"),
    ],
)
async def test_what_only_the_platform_checks(platform, card, code, words):
    with pytest.raises(ApiError, match=words) as caught:
        await send(platform, card)
    assert caught.value.code == code


@pytest.mark.parametrize(
    ("case", "code"),
    [("size", 200860), ("elements", 300305), ("ids", 300301), ("unshared", 300302)],
)
async def test_cardkit_has_codes_of_its_own(platform, case, code):
    body = {"type": "card_json", "data": json.dumps(BROKEN[case][0])}
    with pytest.raises(ApiError) as caught:
        await platform.client().api.request("POST", "/cardkit/v1/cards", json=body)
    assert caught.value.code == code


@pytest.mark.parametrize("text", ["[a](file:///a)", "![a](file:///a)", "<file:///a>"])
def test_a_post_may_not_link_to_a_file(text):
    def post(**node):
        return {"zh_cn": {"content": [[node]]}}

    check_post(post(tag="md", text=f"`{text}` [a](https://example.com)"))
    check_post(post(tag="text", text=text))
    for content in (post(tag="md", text=text), post(tag="a", text="a", href="file:///a")):
        with pytest.raises(Refusal) as caught:
            check_post(content)
        assert caught.value.code == 230001


@on_both
async def test_a_broken_card_neither_answers_a_click_nor_updates_its_card(platform):
    client, broken, errors = platform.client(), BROKEN["tables"][0], []

    @client.on_card_action()
    async def pressed(click):
        attempts = (click.update, broken), (click.answer, broken)
        for call, argument in (*attempts, (click.answer, cards.response(broken))):
            try:
                await call(argument)
            except ValueError as error:
                errors.append(str(error))
        return broken if click.value == "return" else cards.toast("Sorry")

    async with platform.serve(client):
        assert (await (await platform.push(CLICK)).ack()).result == cards.toast("Sorry")
        ack = await (await platform.push(CLICK, {"action": {"value": "return"}})).ack()
    assert (ack.code, not ack.result) == (500, True)
    assert ["body.elements[5]" in error for error in errors] == [True] * 6
    assert not [request for request in platform.requests if "card/update" in request.path]
