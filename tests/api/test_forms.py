"""Our multipart forms, with httpx's as the referee."""

import io

import httpx
import pytest

from lark_trio._api import forms


def opened(path):
    file = io.BytesIO(b"whole")
    file.name = path
    file.read(2)
    return file


@pytest.mark.parametrize(
    "upload",
    [
        lambda: b"\r\n--\x00\xff",
        lambda: b"",
        lambda: opened("/some/where/报告.pdf"),
        lambda: ('a"\\\r\n.png', b"x"),
        lambda: ("a.txt", "飞书", "x/y"),
        lambda: (None, b"{}", "application/json"),
    ],
)
async def test_a_form_is_what_httpx_would_send(upload):
    body, headers = await forms.encode({'k"': ["飞", "a\r\nb"]}, {"f": upload()})
    options = {"data": {'k"': ["飞", "a\r\nb"]}, "files": {"f": upload()}, "headers": headers}
    assert body == httpx.Request("POST", "/", **options).read()


@pytest.mark.parametrize(
    ("upload", "kind", "said"),
    [
        (io.StringIO("text"), TypeError, "'rb'"),
        (("a", b"x", "x/y\r\n\r\nz"), ValueError, "one line"),
        (("a", b"x", "x/y", {"a\nb": "c"}), ValueError, "one line"),
    ],
)
async def test_what_cannot_be_a_part(upload, kind, said):
    with pytest.raises(kind, match=said):
        await forms.encode({}, {"f": upload})
