import json
from pathlib import Path

import pytest
from pages import EXAMPLES
from support import CLICK, MESSAGE, credentials, run_cli

import lark_trio
from lark_trio._bot.routing.manifest import manifest_of

SEND, DIRECT = "im:message:send_as_bot", "im:message.p2p_msg:readonly"
GROUP, MANAGE = "im:message.group_at_msg:readonly", "application:application:self_manage"
BOT = """
import os, lark_trio, lark_trio.aio
os.environ["LARK_APP_ID"]
client = {kind}.Client.from_env()
outer, inner, ticking, idle = (lark_trio.Router() for _ in range(4))
client.include(outer)
outer.include(inner)
client.include(ticking)

async def handle(event): ...

client.on_message()(handle)
client.on("*")(handle)
outer.on_card_action()(handle)
inner.on_bot_added()(handle)
inner.require("cardkit:card:write", user_scopes="task:task:read")
client.require(events=["im.message.recalled_v1", "url.preview.get"])
ticking.on_timer("nap")(handle)
ticking.on_schedule("0 9 * * *", timezone="UTC")(handle)
"""


def form(scopes=(), users=(), events=(), callbacks=()):
    return {
        "scopes": {"tenant": sorted(scopes), "user": sorted(users)},
        "events": {"items": {"tenant": sorted(events)}},
        "callbacks": {"items": sorted(callbacks)},
    }


ADDED, USERS = "im.chat.member.bot.added_v1", ["offline_access", "task:task:read"]
INNER = [SEND, "cardkit:card:write", "im:chat.members:bot_access"]
SCOPES = [*INNER, DIRECT, GROUP, "im:message:readonly"]
EVENTS, CALLBACKS = [MESSAGE, ADDED, "im.message.recalled_v1"], [CLICK, "url.preview.get"]


def write_bot(kind="lark_trio"):
    Path("bot.py").write_text(BOT.format(kind=kind))


@pytest.mark.parametrize(
    ("kind", "target", "expected"),
    [
        ("lark_trio", "bot:client", form(SCOPES, USERS, EVENTS, CALLBACKS)),
        ("lark_trio.aio", "bot.py", form(SCOPES, USERS, EVENTS, CALLBACKS)),
        ("lark_trio", "bot:outer", form(INNER, USERS, [ADDED], [CLICK])),
        ("lark_trio", "bot:ticking", form([SEND])),
        ("lark_trio", "bot:idle", form()),
    ],
)
async def test_handlers_and_declarations_give_the_manifest(kind, target, expected):
    write_bot(kind)
    status, out, err = await run_cli("manifest", target, "--json")
    assert (status, err, json.loads(out)) == (0, "", expected)


async def test_the_plain_form_has_a_line_for_the_console():
    write_bot()
    lines = (await run_cli("manifest", "bot"))[1].splitlines()
    (pasted,) = [json.loads(line) for line in lines if line.startswith("{")]
    assert pasted == {"scopes": form(SCOPES, USERS)["scopes"]}
    assert {f"  {name}" for name in SCOPES + USERS + EVENTS + CALLBACKS} <= set(lines)
    assert '"*"' in lines[-1]


async def test_the_documented_declaration(tmp_path):
    (tmp_path / "bot.py").write_text("import lark_trio\n" + EXAMPLES["cli-require"])
    found = json.loads((await run_cli("manifest", "bot:router", "--json"))[1])
    assert found == form([SEND, "cardkit:card:write"], USERS, [], [CLICK])


@pytest.mark.parametrize(
    ("scopes", "options", "said"),
    [
        ([MESSAGE], {}, "events="),
        (["im：message"], {}, "no scope"),
        ([[SEND]], {}, r"with \*"),
        ([], {"user_scopes": None}, "NoneType"),
        ([], {"events": "*"}, "cannot be subscribed"),
        ([], {"events": ["timer:nap"]}, "cannot be subscribed"),
        ([], {"events": [SEND]}, "no event has"),
        ([], {"events": ["im_message_receive_v1"]}, MESSAGE),
    ],
)
def test_a_wrong_declaration_is_refused_at_once(scopes, options, said):
    with pytest.raises((TypeError, ValueError), match=said):
        lark_trio.Router().require(*scopes, **options)


async def doctor(platform, kind="lark_trio"):
    """The exit status, and each step's verdict and words."""
    write_bot(kind)
    status, out, err = await run_cli("doctor", "bot:client", env=credentials(platform))
    assert (err, platform.links) == ("", [])
    lines = out.replace("\n" + " " * 18, " ").splitlines()[-4:-1]
    assert [line.split()[1] for line in lines] == ["scopes", "events", "callbacks"]
    return status, [line.split()[0] for line in lines], [line[18:] for line in lines]


@pytest.mark.parametrize("kind", ["lark_trio", "lark_trio.aio"])
async def test_doctor_takes_wider_scopes_for_narrow_ones(platform, kind):
    wide = ["im:message", "im:chat", "im:message.group_msg", DIRECT, "cardkit:card:write", MANAGE]
    platform.publish(*wide, user_scopes=USERS, events=EVENTS + CALLBACKS)
    assert (await doctor(platform, kind))[:2] == (0, ["ok"] * 3)


async def test_doctor_names_all_that_is_missing_and_links_to_it(platform):
    events = [*EVENTS[1:], "url.preview.get"]
    platform.publish(*SCOPES[1:], *USERS, MANAGE, user_scopes=[SEND, USERS[0]], events=events)
    status, verdicts, words = await doctor(platform)
    page = f"and publish a version {platform.domain}/app/{platform.app_id}"
    assert (status, verdicts) == (1, ["FAIL"] * 3)
    assert words == [
        f"grant {SEND}, task:task:read (for users), {page}/auth?q={SEND},task:task:read",
        f"subscribe to {MESSAGE}, {page}/event",
        f"subscribe to {CLICK}, {page}/event",
    ]


async def test_doctor_lets_a_bot_do_without_groups_and_says_what_it_cannot_see(platform):
    platform.publish(*set(SCOPES) - {GROUP}, user_scopes=USERS)
    status, verdicts, words = await doctor(platform)
    assert (status, verdicts) == (0, ["warn", "skip", "skip"])
    assert "no mentions in groups" in words[0]
    assert all(part in words[1] for part in (MESSAGE, MANAGE, "/event"))


async def test_doctor_does_not_fail_an_app_that_the_api_says_nothing_of(platform):
    assert (await doctor(platform))[:2] == (0, ["skip"] * 3)


async def test_doctor_reads_the_documented_answers(platform):
    listed = [{"scope_name": s, "grant_status": 2 if s == SEND else 1} for s in SCOPES + USERS]
    platform.route("GET", "/application/v6/scopes", lambda _: {"scopes": listed})
    platform.route("GET", "/application/v6/applications/me", lambda _: {"app": {}})
    status, verdicts, words = await doctor(platform)
    assert (status, verdicts) == (1, ["FAIL", "FAIL", "skip"])
    assert words[0].startswith(f"grant {SEND}, and")


@pytest.mark.parametrize(
    ("kind", "scope"),
    [
        ("approval_instance", "approval:approval:readonly"),
        ("calendar.calendar.event.changed_v4", "calendar:calendar.event:read"),
        ("drive.file.bitable_record_changed_v1", "base:record:read"),
        ("contact.user.created_v3", "contact:contact.base:readonly"),
    ],
)
def test_other_products_events_bring_their_scopes_and_a_near_miss_is_told(kind, scope, caplog):
    router = lark_trio.Router()
    router.require(events=kind)
    assert (manifest_of(router).scopes, caplog.text) == ({scope}, "")
    router.require(events=kind[:3] + kind[4:])
    assert f"did you mean {kind!r}" in caplog.text
