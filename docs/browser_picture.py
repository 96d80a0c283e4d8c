"""Draws docs/browser.png, by playing two people on the page of `lark-trio chat --web`.

Run it with `make picture`, or give it another file to write. It needs Debian's chromium.
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from playwright.sync_api import Page, expect, sync_playwright

DOCS = Path(__file__).resolve().parent
SIZE = {"width": 1180, "height": 620}
#: The milliseconds that each step may take.
PATIENCE = 60_000


def play(page: Page) -> None:
    """One request has been approved, and another is waiting."""
    you, ann = (page.get_by_role("region", name=name, exact=True) for name in ("You", "Ann"))

    def request(subject: str) -> None:
        you.get_by_placeholder("Message as").fill("/approve")
        you.get_by_role("button", name="Send").click()
        you.get_by_label("What do you need?").fill(subject)
        you.get_by_label("Who decides?").select_option(label="Ann")
        you.get_by_role("button", name="Submit").click()
        expect(ann.get_by_role("button", name="Approve")).to_be_visible(timeout=PATIENCE)

    request("Two days off in June")
    ann.get_by_role("button", name="Approve").click()
    you.get_by_text("Approved: Two days off").wait_for()
    ann.get_by_role("button", name="Approve").wait_for(state="detached")
    request("A second monitor")
    expect(page.locator(".toasts p")).to_have_count(0, timeout=PATIENCE)
    page.get_by_role("heading", level=1).click()  # so that no message shows its tools


def main(target: Path) -> None:
    chromium = shutil.which("chromium") or sys.exit("install chromium, which takes the picture")
    command = [sys.executable, "-m", "lark_trio", "chat", "approval.py", "--web"]
    # `chat` points the bot at the embedded platform. Until then, it is pointed at nothing.
    env = {**os.environ, "LARK_DOMAIN": "http://127.0.0.1:9"}
    examples = DOCS.parent / "examples"
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, text=True, cwd=examples, env=env
    ) as chat:
        try:
            url = re.search(r"http://\S+", chat.stdout.readline())[0]
            with sync_playwright() as playwright:
                browser = playwright.chromium.launch(executable_path=chromium)
                page = browser.new_page(viewport=SIZE, device_scale_factor=1.5, locale="en-US")
                page.set_default_timeout(PATIENCE)
                page.goto(url)
                play(page)
                page.screenshot(path=target)
        finally:
            chat.kill()


if __name__ == "__main__":
    main(Path(sys.argv[1]) if sys.argv[1:] else DOCS / "browser.png")
