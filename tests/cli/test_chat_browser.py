"""`lark-trio chat --web` in Chromium. A browser is heavy, so each test tells a long story."""

import json
import re
import struct
import subprocess
import sys
import zlib
from pathlib import Path

import httpx
from browsing import Person, browsing, chromium, press, restart, skip, use_tool
from playwright.sync_api import expect
from support import ROOT, TESTS, free_port, message_body

GALLERY = TESTS / "bots/gallery.py"


def chunk(kind, data):
    return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))


PNG = b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", struct.pack(">2I5B", 9, 9, 8, 0, 0, 0, 0))
PNG += chunk(b"IDAT", zlib.compress(bytes(90))) + chunk(b"IEND", b"")


def story(page, about):
    return page.locator(".story", has=page.locator("summary", has_text=about)).first


def test_the_approval_example():
    with browsing(ROOT / "examples/approval.py") as page:
        you, ann = Person(page, "You"), Person(page, "Ann")
        you.say("/approve")
        form = you.sees("New request")
        form.get_by_label("What do you need?").fill("A <b>laptop</b>")
        press(form, "Submit")
        expect(form.get_by_text("This is required").locator("visible=true")).to_have_count(1)
        form.get_by_label("Who decides?").select_option(label="You")
        press(form, "Submit")
        expect(you.toast).to_contain_text("let somebody else decide")
        form.get_by_label("Who decides?").select_option(label="Ann")
        press(form, "Submit")
        request = ann.sees("Approval needed")
        expect(request).to_contain_text("A <b>laptop</b>")

        expect(story(page, "You: /approve")).to_contain_text("@You asks for:")
        expect(story(page, "You: Submit")).to_contain_text("with “You: /approve”")

        skip(page, 1, "hour")
        ann.sees("Still waiting")
        restart(page)
        press(request, "Approve")
        expect(ann.sees("Approved").locator(".card > header")).to_have_attribute(
            "data-color", "green"
        )
        you.sees("Approved: A <b>laptop</b>")


def test_the_assistant_example():
    with browsing(ROOT / "examples/assistant.py", "--group") as page:
        you, ann = Person(page, "You"), Person(page, "Ann")
        you.box.press_sequentially("@")
        expect(you.pane.get_by_role("option")).to_have_text(["Bot", "Ann", "all"])
        you.box.press("Enter")
        you.box.press_sequentially("what is *this*?")
        you.box.press("Enter")
        answer = ann.sees("Written by a model")
        expect(answer.locator("strong")).to_have_text("what is *this*?")

        use_tool(answer, "Reply")
        ann.say("@bot and that?")
        you.sees(re.compile("and that.*About: .*Written by a model", re.DOTALL))

        use_tool(you.sees("what is *this*?", "You"), "Reply in topic")
        you.say("@bot " + " ".join(f"word{n}" for n in range(2000)))
        growing = you.pane.locator(".topic").get_by_role("article", name="Bot")
        for words in ("word2 ", "word20 "):
            expect(growing.locator(".card")).to_contain_text(words)
        expect(growing).to_have_attribute("aria-busy", "true")
        press(growing, "Stop")
        expect(growing).not_to_have_attribute("aria-busy", "true")
        expect(growing.locator(".card")).not_to_contain_text("word1999")


#: `chat` serves a client, and no web app. This serves the example's beside it.
ALERTS = """
import asyncio, contextlib, on_call, uvicorn

def setup(platform):
    @on_call.client.lifespan
    async def take_alerts(client):
        config = uvicorn.Config(on_call.app, port=PORT, lifespan="off", log_level="error")
        server = uvicorn.Server(config)
        server.capture_signals = contextlib.nullcontext
        serving = asyncio.create_task(server.serve())
        while not (server.started or serving.done()):
            await asyncio.sleep(0.01)
        try:
            yield
        finally:
            server.should_exit = True
            await serving
"""


def test_the_on_call_example(monkeypatch):
    monkeypatch.setenv("ON_CALL_CHAT", "oc_ops")
    monkeypatch.setenv("ON_CALL_ROTA", "you@example.com, ann@example.com")
    monkeypatch.setenv("ON_CALL_TOKEN", "t")
    Path("alerts.py").write_text(f"{ALERTS}PORT = {(port := free_port())}")

    def post(status):
        alert = {"status": status, "fingerprint": "f", "startsAt": "2026-01-01T00:00:00Z"}
        alert |= {"labels": {"alertname": "Disk"}, "annotations": {"summary": "<b>97%</b> full"}}
        url, token = f"http://127.0.0.1:{port}/alerts", {"authorization": "Bearer t"}
        httpx.post(url, json={"alerts": [alert]}, headers=token, timeout=30).raise_for_status()

    with browsing(ROOT / "examples/on_call.py", "--setup", "alerts.py") as page:
        you, ann = Person(page, "You"), Person(page, "Ann")
        expect(page.get_by_text("Connected")).to_be_visible()
        post("firing")
        post("firing")
        for person in (you, ann):
            person.open("oc_ops 1 unread")
        card = ann.sees("Firing: Disk")
        expect(card).to_contain_text("<b>97%</b> full")
        expect(card.get_by_text("Buzzed")).to_have_text("Buzzed You")
        skip(page, 10, "minute")
        expect(card.get_by_text("Buzzed")).to_have_text("Buzzed You, Ann")

        # Both at once, before either sees the card change.
        acks = page.get_by_role("button", name="Ack", exact=True)
        expect(acks).to_have_count(2)
        acks.evaluate_all("buttons => buttons.forEach(button => button.click())")
        toasts = page.locator(".toasts p")
        expect(toasts).to_have_count(2)
        told = dict(zip(toasts.all_inner_texts(), ("You", "Ann"), strict=True))
        assert sorted(told) == ["It is yours.", "Somebody else was first."]
        expect(card).to_contain_text(f"@{told['It is yours.']} has it.")
        expect(acks).to_have_count(0)

        post("resolved")
        header = you.sees("Resolved: Disk").locator(".card > header")
        expect(header).to_have_attribute("data-color", "green")
        expect(you.pane.get_by_role("article")).to_have_count(1)


def test_cards_are_drawn_and_their_controls_work():
    with browsing(GALLERY) as page:
        you = Person(page, "You")
        you.say("/display")
        card = you.sees("Display")
        expect(card.locator(".mention")).to_have_text("@You")
        expect(card.get_by_text("red", exact=True)).to_have_css("color", "rgb(199, 42, 35)")
        expect(card.get_by_alt_text("two pixels")).to_have_js_property("naturalWidth", 2)
        narrow, wide = (column.bounding_box() for column in card.locator(".column").all())
        assert (narrow["y"], round(wide["width"] / narrow["width"])) == (wide["y"], 3)
        press(card, "Next page")
        expect(card.get_by_role("cell", name="item")).to_have_text(["item 2", "item 3"])
        expect(card.get_by_text("folded away")).to_be_hidden()
        card.get_by_text("Details").click()
        expect(card.get_by_text("folded away")).to_be_visible()
        expect(card.locator("figure")).to_contain_text(f'"id": {2**63}')

        you.say("/form")
        form = you.sees("Why?")
        form.get_by_label("Why?").fill("因为")
        you.say("meanwhile")  # what is typed outlasts a redrawing
        you.sees("Echo: meanwhile")
        form.get_by_label("sugar").check()
        form.get_by_label("Boss").select_option(label="You")
        form.get_by_label("Moment").fill("2025-06-11T08:05")
        press(form, "Submit")
        press(page.get_by_role("dialog").filter(has_text="Really?"), "Cancel")
        expect(page.locator(".story", has_text="card.action.trigger")).to_have_count(0)
        press(form, "Submit")
        press(page.get_by_role("dialog"), "OK")
        expect(you.toast).not_to_be_empty()
        assert json.loads(you.toast.inner_text()) == {
            "why": "因为",
            "size": "s",
            "extras": ["sugar"],
            "boss": "ou_you",
            "day": "2025-06-10 +0800",
            "moment": "2025-06-11 08:05 +0800",
            "urgent": False,
        }

        you.say("/controls")
        controls = you.sees("Template")
        expect(controls.get_by_role("link")).to_have_attribute("href", "https://example.com/docs")
        controls.get_by_label("Drink").select_option(label="Coffee")
        expect(you.toast).to_have_text('"c"')
        controls.get_by_label("Note").fill("hot")
        controls.get_by_label("Note").press("Enter")
        expect(you.toast).to_have_text('"hot"')
        controls.get_by_role("button", name="Go").last.click()
        expect(you.toast).to_have_text(f'{{"n": {2**63 + 1}}}')
        press(controls, "Break")
        expect(you.toast).to_contain_text("failed")
        press(controls, "Template")
        you.sees('"template_id": "AAq2"')

        you.say("/me")
        press(you.sees("Authorization"), "Authorize · 去授权")
        press(page.get_by_role("dialog"), "Allow")
        you.sees("I am You")


def test_people_chats_files_and_events():
    with browsing(GALLERY) as page:
        you, ann = Person(page, "You"), Person(page, "Ann")
        markup = "<img src=x onerror=alert(1)><script>alert(1)</script> [a](javascript:alert(1))"
        you.say(f"/raw {markup.replace('[a]', 'a')} <font color='\" onclick=\"alert(1)'>b</font>")
        expect(
            you.sees("<script>").locator(".bubble :is(img, a, script, [onclick])")
        ).to_have_count(0)
        you.say(markup)
        expect(you.sees(markup, "You").locator(".bubble *")).to_have_count(1)

        files = [
            {"name": "a.png", "mimeType": "image/png", "buffer": PNG},
            {"name": "<b>.txt", "mimeType": "text/plain", "buffer": b"four"},
        ]
        you.pane.locator("[type=file]").set_input_files(files)
        you.say("look")
        expect(you.sees("look", "You").locator(".post img")).to_have_js_property("naturalWidth", 9)
        you.sees("[file: <b>.txt]: [4]")
        you.sees(f"[{len(PNG)}]")
        with page.expect_download() as download:
            you.sees("page.html").get_by_role("link").click()
        assert Path(download.value.path()).read_bytes() == b"<script>alert(1)</script>"

        # By keyboard alone: from the box to a message, and through its tools.
        ann.say("hello")
        echo = ann.sees("Echo: hello")
        expect(ann.sees("hello", "Ann").get_by_title("OK", exact=True)).to_have_text("👌 Bot")
        for key in ("Shift+Tab", "Tab", "Enter", "Enter"):
            page.keyboard.press(key)
        ann.sees("THUMBSUP on")
        press(echo, "👍 Ann")
        ann.sees("THUMBSUP off")
        use_tool(ann.sees("hello", "Ann"), "Recall")
        expect(ann.pane.get_by_role("article").first).to_contain_text("recalled")

        you.say("/tell oc_ops")
        expect(ann.pane.get_by_role("button", name="oc_ops 1 unread")).to_be_visible()
        ann.open("oc_ops")
        ann.sees("From ou_you")
        you.say("/tell boss@example.com")
        page.get_by_role("button", name="boss@example.com 1 unread").click()
        Person(page, "boss@example.com").sees("From ou_you")

        you.say("/count")
        you.sees("Count: 1")
        press(story(page, "/count"), "Deliver again")
        expect(story(page, "/count").locator(".what").last).to_have_text("Duplicate")
        press(page, "Paste event")
        page.get_by_role("dialog").get_by_role("textbox").fill("{}")
        press(page, "Deliver")
        expect(page.get_by_role("alert")).to_contain_text("that is no event")
        body = message_body("om_elsewhere", "/count", "oc_elsewhere", chat_type="group")
        event = {"header": {"event_type": "im.message.receive_v1"}, "event": body}
        page.get_by_role("dialog").get_by_role("textbox").fill(json.dumps({"payload": event}))
        press(page, "Deliver")
        ann.open("oc_elsewhere")
        ann.sees("Count: 2")


def test_an_events_story_has_its_failure_its_calls_and_its_wait():
    with browsing(GALLERY) as page:
        you = Person(page, "You")
        you.say("/flaky")
        you.sees("Name?")
        told = story(page, "You: /flaky")
        expect(told.locator(".what")).to_contain_text(
            ["Began", "Failed", "Run 2", "Called", "Waits"]
        )
        expect(told).to_contain_text("ConnectionError: <b>not now</b>")
        expect(told).to_contain_text("POST /im/v1/messages/…/reply")
        press(told, "Traceback")
        expect(page.get_by_role("dialog")).to_contain_text(re.compile(r"gallery.py.* in flaky"))
        page.keyboard.press("Escape")

        restart(page)
        you.say("Bea")
        you.sees("Hello, Bea")
        expect(told.locator("summary .tag")).to_have_text("Handled")
        expect(told).to_contain_text("gallery.flaky")
        expect(you.pane.get_by_role("article", name="Bot")).to_have_count(2)

        you.say("/flaky")
        expect(story(page, "You: /flaky").locator("summary .tag")).to_have_text("Waits")
        skip(page, 10, "minute")
        expect(you.sees("/flaky", "You").locator(".tag")).to_have_text("Dead")


BOT = """
import lark_trio.aio
client = lark_trio.aio.Client.from_env()

@client.on_message()
async def answer(message):
    data = await message.api.request("GET", "/wiki/v2/spaces")
    await message.reply(f"{WORD} {data['name']} {message.sender.open_id}")
"""
FAKES = """
import asyncio

async def spaces(request):
    await asyncio.sleep(0)
    return {"name": NAME}

def setup(platform):
    platform.chat("Cai")
    platform.route("GET", "/wiki/v2/spaces", spaces)
"""


def test_the_page_outlives_reloads_in_chinese_and_in_the_dark():
    Path("bot.py").write_text(BOT + "WORD = 'one'")
    Path("fakes.py").write_text(FAKES + "NAME = 'wiki'")
    options = {"locale": "zh-CN", "color_scheme": "dark"}
    with browsing("bot", "--reload", "--setup", "fakes.py", **options) as page:
        expect(page.get_by_text("近似")).to_have_count(1)
        expect(page.locator("body")).to_have_css("background-color", "rgb(16, 17, 19)")
        press(page, "添加成员")
        page.get_by_label("姓名").fill("张三")
        page.keyboard.press("Enter")
        cai, zhang = Person(page, "Cai"), Person(page, "张三")
        zhang.say("你好")
        zhang.sees("one wiki ou_5f204e09")
        expect(story(page, "张三: 你好")).to_contain_text("已处理")
        cai.box.fill("a draft")

        Path("bot.py").write_text("WORD = ")
        expect(page.get_by_text("未运行")).to_be_visible()
        Path("bot.py").write_text(BOT + "WORD = 'two'")
        expect(page.get_by_text("已重新加载")).to_be_visible()
        expect(page.get_by_text("已连接")).to_be_visible()
        cai.box.press("Enter")
        cai.sees("two wiki ou_cai")
        zhang.box.press("ArrowUp")
        expect(zhang.box).to_have_value("你好")

        press(page, "English")
        press(page, "Light")
        page.reload()
        expect(page.get_by_text("approximate")).to_have_count(1)
        expect(page.locator("body")).to_have_css("background-color", "rgb(239, 240, 243)")
        cai.sees("two wiki ou_cai")


def test_the_script_takes_the_readmes_picture():
    chromium()
    subprocess.run([sys.executable, ROOT / "docs/browser_picture.py", "new.png"], check=True)
    new, kept = Path("new.png").read_bytes(), (ROOT / "docs/browser.png").read_bytes()
    assert new[:24] == kept[:24], "its size has changed: run `make picture`"
