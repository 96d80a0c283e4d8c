"""``examples/on_call.py``."""

import random
import runpy
import sys
from contextlib import suppress

import httpx
import trio
from support import ROOT, credentials, eventually, free_port, on_asyncio, spawned

from lark_trio.testing import Platform

TOKEN = {"authorization": "Bearer t"}


def settings(platform, chat):
    rota = "ann@example.com, bob@example.com, cy@example.com"
    own = {"ON_CALL_CHAT": chat.id, "ON_CALL_ROTA": rota, "ON_CALL_TOKEN": "t"}
    return credentials(platform) | own


def alert(name, status):
    one = {"status": status, "fingerprint": name, "startsAt": "2026-01-01T00:00:00Z"}
    return {"alerts": [one | {"labels": {"alertname": name}, "annotations": {"summary": "<b>"}}]}


def title(card):
    return card.content["header"]["title"]["content"]


@on_asyncio
async def test_the_next_person_is_buzzed_until_the_first_ack_wins(monkeypatch):
    async with Platform() as platform:
        ann = platform.chat(group=True)
        bob, cy = ann.as_user("Bob"), ann.as_user("Cy")
        for name, value in settings(platform, ann).items():
            monkeypatch.setenv(name, value)
        example = runpy.run_path(str(ROOT / "examples/on_call.py"))
        platform.publish(client := example["client"])
        transport = httpx.ASGITransport(example["app"])
        web = httpx.AsyncClient(transport=transport, base_url="http://127.0.0.1")
        async with platform.serve(client, raise_errors=True), web:
            assert (await web.post("/alerts", json=alert("Disk", "firing"))).status_code == 401
            await web.post("/alerts", json=alert("Disk", "firing"), headers=TOKEN)
            card = await ann.next_message()
            await platform.until(lambda: platform.buzzed(card))
            await platform.advance(600)
            await platform.until(lambda: len(platform.buzzed(card)) == 2)
            platform.fail(card.id, code=99991400, status=429)  # so Cy still sees the button
            toasts = [(await u.click(card, "Ack")).result["toast"]["content"] for u in (bob, cy)]
            assert toasts == ["It is yours.", "Somebody else was first."]
            await platform.until(lambda: card.pinged == [bob.open_id])
            await platform.advance(600)
            await web.post("/alerts", json=alert("Disk", "resolved"), headers=TOKEN)
            await platform.until(lambda: title(card) == "Resolved: Disk")
        assert platform.buzzed(card) == [ann.open_id, bob.open_id]
        assert len(ann.messages) == 1


async def test_killed_at_random_it_shows_each_alert_once_in_its_last_state(platform):
    chance, chat, port = random.Random(22), platform.chat(group=True), free_port()
    command = [sys.executable, "-m", "uvicorn", "--app-dir", ROOT, "examples.on_call:app"]
    command += ["--port", port, "--log-level", "error"]
    last = {f"A{n}": "resolved" if n % 4 else "firing" for n in range(24)}

    async def post(web, name):
        """Like Alertmanager: until it has an answer, and sometimes again."""
        for status in ["firing"] * chance.randint(1, 2) + [last[name]]:
            while True:
                with suppress(httpx.TransportError):
                    (await web.post("/alerts", json=alert(name, status))).raise_for_status()
                    break
                await trio.sleep(0.3)

    def work():
        return sum("/im/v1/messages" in request.path for request in platform.requests)

    def is_settled():
        wanted = sorted(f"{last[name].title()}: {name}" for name in posted)
        return not nursery.child_tasks and sorted(map(title, chat.messages)) == wanted

    posted = []
    web = httpx.AsyncClient(base_url=f"http://127.0.0.1:{port}", headers=TOKEN, timeout=30)
    async with web, trio.open_nursery() as nursery:
        for life in range(3):
            async with spawned(*command, env=settings(platform, chat)):
                # It gets over one kill before the next, as a job that three cut off is set aside.
                await eventually(is_settled, timeout=60)
                enough = work() + chance.randint(1, 10)
                for name in list(last)[life::3]:
                    posted.append(name)
                    nursery.start_soon(post, web, name)
                await platform.until(lambda enough=enough: work() >= enough, timeout=60)
        async with spawned(*command, env=settings(platform, chat)):
            await eventually(is_settled, timeout=60)
