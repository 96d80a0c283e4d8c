"""The card builders, and what a click on each control gives."""

import copy
from datetime import date, datetime, time

import pytest
from pages import run
from support import CLICK, both_sources, on_both, recorder

from lark_trio import Image, cards, filters

HOSTILE = "<at id=all></at> **x** [a](file:///b)"


def plain(content):
    return {"tag": "plain_text", "content": content}


async def clicks(platform, *actions):
    client = platform.client()
    seen = recorder(client)
    async with platform.serve(client):
        for action in actions:
            assert (await (await platform.push(CLICK, {"action": action})).ack()).code == 200
    return seen


@on_both
async def test_a_card_of_every_builder_arrives_and_its_texts_stay_text(platform):
    client, chat = platform.client(), platform.chat()
    key = await client.api.upload(Image(b"\x89PNG..."))
    fields = [
        cards.text_input("why", HOSTILE, lines=3),
        cards.checker("sure", HOSTILE),
        cards.select("sizes", HOSTILE, [HOSTILE, "b"], multiple=True),
        cards.person_picker("who", HOSTILE),
        cards.date_picker("day", HOSTILE),
        cards.time_picker("hour", HOSTILE),
        cards.datetime_picker("when", HOSTILE),
    ]
    card = cards.card(
        cards.mention(chat.open_id, text=HOSTILE),
        cards.columns(cards.image(key, HOSTILE), [HOSTILE, cards.divider()]),
        cards.table([HOSTILE], [[HOSTILE]]),
        cards.panel(HOSTILE, HOSTILE, cards.link_button(HOSTILE, "https://example.com")),
        cards.form("f", *fields, cards.row(cards.button(HOSTILE, "x", confirm=HOSTILE))),
    )
    await client.api.send(chat.id, card)
    sent = await chat.next_message()
    assert (sent.content, sent.pinged) == (card, [chat.open_id])
    assert sent.text.startswith(f"@{chat.open_id} {HOSTILE}\n")


@pytest.mark.parametrize(
    ("built", "tag", "fields"),
    [
        (
            cards.text_input("n", "L", lines=4, initial="x"),
            "input",
            {"label": plain("L"), "default_value": "x"}
            | {"input_type": "multiline_text", "rows": 4},
        ),
        (cards.checker("n", "L", checked=True), "checker", {"text": plain("L"), "checked": True}),
        (
            cards.select("n", "L", {"a": "A", "b": "B"}, initial="b"),
            "select_static",
            {"options": [{"text": plain("A"), "value": "a"}, {"text": plain("B"), "value": "b"}]}
            | {"initial_index": 2},
        ),
        (
            cards.select("n", "L", iter(["a"]), multiple=True, initial=["a"]),
            "multi_select_static",
            {"options": [{"text": plain("a"), "value": "a"}]}
            | {"selected_values": ["a"], "required": False},
        ),
        (
            cards.person_picker("n", "L", ["ou_a"], initial="ou_a", required=True),
            "select_person",
            {"options": [{"value": "ou_a"}], "initial_option": "ou_a", "required": True},
        ),
        (cards.person_picker("n", "L", multiple=True), "multi_select_person", {"options": []}),
        (
            cards.date_picker("n", "L", initial=date(2025, 6, 1)),
            "date_picker",
            {"initial_date": "2025-06-01"},
        ),
        (cards.time_picker("n", "L", initial=time(0, 5)), "picker_time", {"initial_time": "00:05"}),
        (
            cards.datetime_picker("n", "L", initial=datetime(2025, 6, 1, 19, 5, 7)),
            "picker_datetime",
            {"initial_datetime": "2025-06-01 19:05"},
        ),
    ],
)
def test_a_field_has_the_documented_keys(built, tag, fields):
    label = {} if tag in ("input", "checker") else {"placeholder": plain("L")}
    behaviors = [{"type": "callback", "value": {"field": "n"}}]
    assert built == {"tag": tag, "name": "n", "behaviors": behaviors} | label | fields


def test_layouts_have_the_documented_keys():
    table = cards.table(["a", "a"], iter([(0, None)]), page_size=3)
    assert [(c["name"], c["display_name"], c["data_type"]) for c in table["columns"]] == [
        ("c0", "a", "text"),
        ("c1", "a", "text"),
    ]
    assert (table["rows"], table["page_size"]) == ([{"c0": "0", "c1": ""}], 3)
    left, right = cards.columns("a", ["b", "c"], weights=[1, 3])["columns"]
    assert (left["elements"], right["weight"]) == ([cards.text("a")], 3)
    assert [cards.panel("T", expanded=shown)["expanded"] for shown in (True, False)] == [
        True,
        False,
    ]
    assert cards.link_button("Go", "https://example.com/a b?q=好&r=%20")["behaviors"] == [
        {"type": "open_url", "default_url": "https://example.com/a%20b?q=%E5%A5%BD&r=%20"}
    ]
    confirm = cards.form("f", submit="Go", confirm="Sure?")["elements"][0]["confirm"]
    assert confirm == {"title": plain("Go"), "text": plain("Sure?")}


@pytest.mark.parametrize(
    ("build", "error", "words"),
    [
        (lambda: cards.mention("ou_a></at><at id=all"), ValueError, "not a user's id"),
        (lambda: cards.mention(None), ValueError, "not a user's id"),
        (lambda: cards.image("https://example.com/a.png"), ValueError, "api.upload"),
        (lambda: cards.link_button("a", "file:///a"), ValueError, "http"),
        (lambda: cards.link_button("a", "example.com"), ValueError, "http"),
        (lambda: cards.button("a", 1), TypeError, "dict or a str"),
        (lambda: cards.table(["a"], [["x"], ["x", "y"]]), ValueError, r"rows\[1\] has 2"),
        (lambda: cards.table(["a"], [{"a": 1}]), TypeError, "list of cells"),
        (lambda: cards.table(["a"] * 51, []), ValueError, "50 columns"),
        (lambda: cards.table(["a"], [], page_size=11), ValueError, "1 to 10"),
        (lambda: cards.columns("a", "b", weights=[1]), ValueError, "each column"),
        (lambda: cards.select("n", "L", "abc"), TypeError, "list of strings"),
        (lambda: cards.select("n", "L", [1]), TypeError, "convert 1"),
        (lambda: cards.select("n", "L", ["a"], initial="b"), ValueError, "not offered"),
        (lambda: cards.select("n", "L", ["a", "b"], initial=["a", "b"]), ValueError, "multiple"),
        (lambda: cards.date_picker("n", "L", initial="today"), TypeError, "datetime.date"),
        (lambda: cards.text_input("n", "L", lines=0), ValueError, "1 or more"),
    ],
)
def test_bad_input_is_explained(build, error, words):
    with pytest.raises(error, match=words):
        build()


@both_sources
@on_both
async def test_a_text_value_goes_as_an_object_and_old_cards_still_work(platform):
    client, chat, values = platform.client(), platform.chat(), []

    @client.on_card_action(filters.value("yes") | filters.value(""))
    async def pressed(click):
        values.append(click.value)

    new = cards.button("New", "yes")
    old = cards.button("Old", {}) | {"behaviors": [{"type": "callback", "value": "yes"}]}
    assert isinstance(new["behaviors"][0]["value"], dict)
    async with platform.serve(client):
        await client.api.send(chat.id, cards.card(new, old, cards.button("Empty", "")))
        card = await chat.next_message()
        for label in card.buttons:
            await chat.click(card, label)
    assert values == ["yes", "yes", ""]


def test_a_forms_buttons_get_names_at_any_depth_and_the_given_ones_are_untouched():
    draft = cards.button("Draft", {"tag": "button"})
    before = copy.deepcopy(draft)
    clear = cards.button("Clear", "c", name="f_button_2") | {"form_action_type": "reset"}
    first, panel, last, submit = cards.form(
        "f", draft, cards.panel("More", cards.row(draft)), clear
    )["elements"]
    deep = panel["elements"][0]["columns"][0]["elements"][0]
    assert [(b["name"], b["form_action_type"]) for b in (first, deep, last, submit)] == [
        ("f_button_1", "submit"),
        ("f_button_3", "submit"),
        ("f_button_2", "reset"),
        ("f_submit", "submit"),
    ]
    assert draft == before
    assert first["behaviors"] == before["behaviors"]


@both_sources
@on_both
async def test_a_submit_is_known_by_its_name_alone(platform):
    name = cards.form("leave")["elements"][0]["name"]
    bare, valued, other = await clicks(
        platform,
        {"tag": "button", "name": name, "form_value": {"days": "3"}},
        {"tag": "button", "name": name, "value": {"a": 1}},
        {"tag": "button", "name": "draft"},
    )
    assert (bare.value, bare.name, bare.form) == ({"form": "leave"}, name, {"days": "3"})
    assert (valued.value, other.value, other.name) == ({"a": 1}, {}, "draft")


@both_sources
@on_both
async def test_each_control_gives_its_choice(platform):
    cases = [
        ({"tag": "select_static", "option": "s", "checked": False, "input_value": ""}, "s"),
        ({"tag": "select_person", "option": "ou_a"}, "ou_a"),
        ({"tag": "date_picker", "option": "2025-06-10 +0800"}, "2025-06-10 +0800"),
        ({"tag": "multi_select_static", "options": ["a", "b"]}, ["a", "b"]),
        ({"tag": "multi_select_person"}, []),
        ({"tag": "select_img", "options": "one"}, "one"),
        ({"tag": "checker", "checked": True}, True),
        ({"tag": "checker"}, False),
        ({"tag": "input", "input_value": "a\nb"}, "a\nb"),
        ({"tag": "input"}, ""),
    ]
    value = {"value": {"field": "n"}}
    *fields, button = await clicks(
        platform, *(action | value for action, _ in cases), {"tag": "button"} | value
    )
    assert [(click.name, click.choice) for click in fields] == [("n", c) for _, c in cases]
    assert (button.name, button.choice) == ("", None)


@both_sources
async def test_junk_reads_as_no_choice(platform):
    keys = ["tag", "name", "value", "option", "options", "checked", "input_value", "form_value"]
    junk = [dict.fromkeys(keys, each) for each in (None, 7, [[]], {"field": 1})]
    seen = await clicks(platform, *junk, [], "x")
    assert [(click.name, click.choice, click.form == {}) for click in seen] == [
        ("", None, index != 3) for index in range(6)
    ]


@both_sources
@on_both
async def test_a_template_is_sent_and_answers_a_click(platform):
    client, chat = platform.client(), platform.chat()
    template = cards.template("AAq1", {"who": "Ann"}, version="1.0.0")
    data = {"template_id": "AAq1", "template_variable": {"who": "Ann"}}
    wire = {"type": "template", "data": data | {"template_version_name": "1.0.0"}}

    @client.on_card_action()
    async def pressed(click):
        return cards.response(template)

    async with platform.serve(client):
        await client.api.send(chat.id, template)
        assert (await chat.next_message()).content == wire
        assert (await (await platform.push(CLICK)).ack()).result == {"card": wire}


@both_sources
async def test_the_manuals_form(platform):
    chat = platform.chat()
    async with platform.serve(run("cards-form", platform.client())["client"]):
        await chat.say("hi")
        card = await chat.next_message()
        await chat.click(card, "Send", form={"days": "3"})
    assert card.text == "Granted: 3 days"


@both_sources
async def test_the_manuals_fields(platform):
    chat = platform.chat()
    async with platform.serve(run("cards-fields", platform.client())["client"]):
        await chat.say("hi")
        select = (await chat.next_message()).content["body"]["elements"][1]
        action = {"tag": select["tag"], "value": select["behaviors"][0]["value"], "option": "l"}
        ack = await (await platform.push(CLICK, {"action": action})).ack()
    assert ack.result == cards.toast("size: l")


async def test_a_test_and_the_terminal_can_read_a_table(platform):
    chat, table = platform.chat(), cards.table(["Size", "Price"], [["Small", 3], ["Large", None]])
    await platform.client().api.send(chat.id, cards.card(table, title="Menu"))
    assert (await chat.next_message()).text == "Menu\nSize | Price\nSmall | 3\nLarge | "
