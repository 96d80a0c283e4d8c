"""The server of `lark-trio chat --web`, with no browser."""

import json
import socket
from contextlib import contextmanager
from urllib.parse import urlsplit

import httpx
import pytest
from browsing import serving
from support import TESTS, run_cli

GALLERY = TESTS / "bots/gallery.py"


@contextmanager
def page_of(*args):
    with serving(*args) as url:
        origin = f"http://{urlsplit(url).netloc}"
        with httpx.Client(base_url=url, headers={"origin": origin}, timeout=60) as http:
            yield http


def say(http, text, **more):
    return http.post("say", json={"who": "ou_you", "chat": "oc_with_you", "text": text, **more})


def answer_to(http, text):
    """The record of the bot's next message, from the answers that the page would get."""
    cursor = http.get("changes?lang=en").json()["cursor"]
    say(http, text).raise_for_status()
    while True:
        news = http.get("changes", params={"lang": "en", "since": cursor}).json()
        cursor = news["cursor"]
        for record in news["records"].values():
            if record.get("sender") == "ou_bot":
                return record


def elements(tree):
    if isinstance(tree, list):
        yield tree
        for child in tree[2:]:
            yield from elements(child)


def test_only_its_own_page_can_drive_it_or_read_it():
    with page_of(GALLERY) as http:
        url, asked = http.base_url, {"name": "Mallory"}
        rebound = {"host": f"site.test:{url.port}", "origin": f"http://site.test:{url.port}"}
        refused = [
            http.post("join", json=asked, headers={"origin": "http://site.test"}),
            http.post("join", json=asked, headers={"origin": "null"}),
            http.post("join", json=asked, headers={"origin": "http://127.0.0.1:1"}),
            http.post("join", json=asked, headers=rebound),
            httpx.post(url.join("join"), json=asked),
            http.post(url.join("/join"), json=asked),
            http.post(url.join("/guess/join"), json=asked),
            http.get(url.join("/")),
            http.get("changes?lang=en", headers=rebound),
        ]
        assert {response.status_code for response in refused} == {403}
        assert url.path.strip("/") not in "".join(response.text for response in refused)
        assert http.get("join?name=Mallory").status_code == 404
        assert http.get("%2e%2e%2fserver.py").status_code == 404
        assert "Mallory" not in http.get("changes?lang=en").text
        assert "frame-ancestors 'none'" in http.get("").headers["content-security-policy"]
        assert http.get(
            "", headers={"host": "localhost:1", "origin": "http://localhost:1"}
        ).is_success


def test_a_senseless_request_is_refused_and_harms_nothing():
    with page_of(GALLERY) as http:
        card = answer_to(http, "/controls")
        at = {"who": "ou_you", "message": card["id"]}
        for action, body, said in [
            ("join", {"name": "bot"}, "another name"),
            ("join", {"name": " "}, "1 to 40"),
            ("say", {"who": "ou_ann", "chat": "oc_with_you", "text": "a"}, "not in that chat"),
            ("say", [], "no such chat"),
            ("use", at | {"element": "{}"}, "no control"),
            ("use", at | {"element": '{"tag": "date_picker"}', "choice": "soon"}, "not a date"),
            ("recall", {"who": "ou_you", "message": "om_0"}, "no such message"),
            ("skip", {"seconds": -1}, "forward"),
            ("redeliver", {"story": "x"}, "would not"),
            ("paste", {"text": "[1"}, "no event"),
        ]:
            response = http.post(action, json=body)
            assert (response.status_code, said in response.json()["error"]) == (400, True), action
        assert answer_to(http, "hi")["summary"] == "Echo: hi"


def test_markup_that_is_broken_or_deep_is_drawn_as_its_text():
    with page_of(GALLERY) as http:
        for markup, summary in [
            ("<font color=red>" * 500 + "deep", "deep"),
            ("*" * 2000 + "deep" + "*" * 2000, "deep"),
            ("**a <font color=red>b** c</font> </font>d", "a b c d"),
            ("<at id=ou_ann></at> <at id=all></at>a<br>b<hr/>c", "@Ann @a b c"),
            ("<raw>*a*</raw> <iframe src=x> &#60;b&#62;", "*a* <iframe src=x> <b>"),
        ]:
            record = answer_to(http, f"/raw {markup}")
            assert record["summary"] == summary
            assert len(list(elements(record["drawing"]))) < 40


def test_a_file_is_a_picture_or_a_download_and_never_a_page():
    with page_of(GALLERY) as http:
        svg = {"name": "a.svg", "data": "PHN2Zy8+", "image": True}
        say(http, "", files=[svg]).raise_for_status()
        records = http.get("changes?lang=en").json()["records"].values()
        (image,) = (record["drawing"] for record in records if record.get("kind") == "image")
        response = http.get(image[1]["src"])
        assert (response.content, response.headers["content-disposition"]) == (
            b"<svg/>",
            "attachment",
        )


def test_only_what_has_changed_is_sent_again():
    with page_of(GALLERY) as http:
        card = answer_to(http, "/display")
        cursor = http.get("changes?lang=en").json()["cursor"]
        say(http, "hi")
        news = http.get("changes", params={"lang": "en", "since": cursor}).json()["records"]
        assert ("outline" in news, card["id"] in news) == (True, False)
        assert card["id"] in json.dumps(news["outline"])


@pytest.mark.parametrize(
    ("args", "said"),
    [
        (["--web", "--port", "{taken}"], "change --port"),
        (["--web", "--port", "99999"], "up to 65535"),
        (["--port", "8000"], "add --web"),
        (["--setup", "missing.py"], "takes a Python file"),
        (["--setup", GALLERY], "def setup(platform)"),
    ],
)
async def test_a_mistake_in_the_arguments_names_its_fix(args, said):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        args = [str(each).format(taken=taken.getsockname()[1]) for each in args]
        status, _, err = await run_cli("chat", GALLERY, *args)
    assert (status, said in err, "Traceback" in err) == (2, True, False)
