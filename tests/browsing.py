"""`lark-trio chat --web` in a process of its own, and a person in front of its page."""

import re
import shutil
import signal
import subprocess
from contextlib import contextmanager

from playwright.sync_api import expect, sync_playwright
from support import CLI, needs

PATIENCE = 30_000


def chromium():
    return needs(shutil.which("chromium"), "chromium, which `apt-get install chromium` gets,")


@contextmanager
def serving(*args):
    """The page's URL. Ctrl-C must then end the command cleanly."""
    command = [*CLI, "chat", *map(str, args), "--web"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield re.search(r"http://127\.0\.0\.1:\S+", process.stdout.readline())[0]
            process.send_signal(signal.SIGINT)
            assert process.wait(30) == 0
        finally:
            process.kill()


@contextmanager
def browsing(*args, **context):
    """The page, which may raise no error, break no rule of its policy and ask no other host."""
    program = chromium()
    expect.set_options(timeout=PATIENCE)
    with serving(*args) as url, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program)
        page = browser.new_page(**{"viewport": {"width": 1400, "height": 900}, **context})
        page.set_default_timeout(PATIENCE)
        faults, asked = [], []
        page.on("pageerror", lambda error: faults.append(error.stack))
        page.on("console", lambda line: "Security Policy" in line.text and faults.append(line.text))
        page.on("request", lambda request: asked.append(request.url))
        page.goto(url)
        yield page
        assert faults + [each for each in asked if not each.startswith(url)] == []
        browser.close()


class Person:
    def __init__(self, page, name):
        self.pane = page.get_by_role("region", name=name, exact=True)
        self.box = self.pane.locator(".composer textarea")
        self.toast = self.pane.locator(".toasts")

    def say(self, text):
        self.box.fill(text)
        self.box.press("Enter")

    def open(self, chat):
        self.pane.get_by_role("navigation").get_by_role("button", name=chat).click()

    def sees(self, text, sender="Bot"):
        """The last message that holds `text`, once there is one."""
        messages = self.pane.get_by_role("article", name=sender, exact=True)
        drawing = self.pane.page.locator(".bubble > :last-child", has_text=text)
        found = messages.filter(has=drawing).last
        expect(found).to_be_visible()
        return found


def press(within, label):
    within.get_by_role("button", name=label, exact=True).first.click()


def use_tool(message, label):
    message.hover()
    press(message, label)


def skip(page, amount, unit):
    press(page, "Skip time")
    page.get_by_label("How long").fill(str(amount))
    page.get_by_label("Unit").select_option(unit)
    page.get_by_label("How long").press("Enter")
    expect(page.get_by_role("dialog")).to_have_count(0)


def restart(page):
    with page.expect_response("**/restart"):
        press(page, "Restart bot")
    expect(page.get_by_text("Connected")).to_be_visible()
