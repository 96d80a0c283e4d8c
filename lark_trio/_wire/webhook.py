"""A webhook request as data: whether the platform sent it, when, and what it holds."""

from __future__ import annotations

import base64
import hashlib
import hmac
import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from .._base.json import Object, as_object, as_text, load_object
from .envelope import CALLBACKS, moment

TIMESTAMP = "x-lark-request-timestamp"
NONCE = "x-lark-request-nonce"
SIGNATURE = "x-lark-signature"

#: Seconds for which a signed request is believed. The last retry of an event comes after 7 h 5 min
#: and may carry the first one's time. A callback has no retry, so its span is for clocks' errors.
EVENT_SPAN = 7.5 * 3600
CALLBACK_SPAN = 300.0
#: An id must outlast the span of its event's last retry.
REMEMBER = 16 * 3600
#: Nothing larger is decrypted without a signature, as only the challenge comes with none.
MAX_CHALLENGE = 2048
BLOCK = 16

_TOKEN_FIELD = re.compile(rb'("token"\s*:\s*)"(?:[^"\\]|\\.)*"')


class Refused(Exception):
    """The request is not believed. The words are for our log alone, and quote none of it."""


@dataclass(frozen=True)
class Challenge:
    text: str


@dataclass(frozen=True)
class Verified:
    #: Decrypted, and with the verification token blanked.
    payload: bytes = field(repr=False)
    is_callback: bool
    #: If the app has a key: what tells a replay of this very request.
    signature: str = field(default="", repr=False)
    #: When it was sent, in seconds since the epoch. 0 if it does not say.
    sent: float = 0


def sign(headers: Mapping[str, str], key: str, body: bytes) -> str:
    prefix = headers.get(TIMESTAMP, "") + headers.get(NONCE, "") + key
    return hashlib.sha256(prefix.encode() + body).hexdigest()


def verify(
    headers: Mapping[str, str], body: bytes, *, app_id: str, token: str, key: str
) -> Challenge | Verified:
    """Raises `Refused` unless the request proves that it knows the app's `key`, or else `token`."""
    signature = headers.get(SIGNATURE, "") if key else ""
    is_signed = bool(key) and _same(signature, sign(headers, key, body))
    if not key:
        payload, whole = body, load_object(body) or {}
    elif is_signed or len(body) <= MAX_CHALLENGE:
        payload, whole = _decrypt(body, key)
    else:
        payload, whole = b"", {}

    is_challenge = whole.get("type") == "url_verification"
    if key and not (whole and (is_signed or is_challenge)):
        raise Refused("it is not encrypted and signed with encrypt_key: compare with the console's")
    if "encrypt" in whole:
        raise Refused("it is encrypted: set encrypt_key to the console's")
    if "action" in whole:
        raise Refused("it is the old card callback: subscribe to card.action.trigger in its place")
    header = as_object(whole.get("header"))
    claimed = (header or whole).get("token")
    if token and not (is_signed and claimed is None) and not _same(as_text(claimed), token):
        raise Refused("it lacks verification_token: compare that with the console's")
    if is_challenge:
        return Challenge(as_text(whole.get("challenge")))
    if (header or as_object(whole.get("event"))).get("app_id") not in (None, "", app_id):
        raise Refused("it is another app's event: give each app the path of its own bot")
    return Verified(
        with_token(payload, as_text(claimed), b'""') if claimed else payload,
        as_text(header.get("event_type")) in CALLBACKS,
        signature,
        _sent(headers, whole),
    )


def with_token(payload: bytes, old: str, new: bytes) -> bytes:
    """`payload` with the JSON `new` in each ``token`` field that holds `old`, and else the same."""

    def swap(found: re.Match[bytes]) -> bytes:
        return found[1] + new if load_object(b"{%b}" % found[0]) == {"token": old} else found[0]

    return _TOKEN_FIELD.sub(swap, payload)


def _same(theirs: str, ours: str) -> bool:
    """Of digests, so that the time tells nothing of the length either."""
    return hmac.compare_digest(*(hashlib.sha256(text.encode()).digest() for text in (theirs, ours)))


def _decrypt(body: bytes, key: str) -> tuple[bytes, Object]:
    """The payload and its object, which is empty after any failure.

    Bad padding takes the same steps as bad JSON. A stranger who could tell the two apart could
    decrypt a captured request.
    """
    from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

    try:
        data = base64.b64decode(as_text((load_object(body) or {}).get("encrypt")))
    except ValueError:
        data = b""
    if len(data) < 2 * BLOCK or len(data) % BLOCK:
        return b"", {}
    cipher = Cipher(algorithms.AES(hashlib.sha256(key.encode()).digest()), modes.CBC(data[:BLOCK]))
    padded = cipher.decryptor().update(data[BLOCK:])
    size = (padded[-1] - 1) % BLOCK + 1
    is_padded = hmac.compare_digest(padded[-size:], bytes([size]) * size)
    whole = load_object(padded[:-size]) or {}
    return padded[:-size], whole if is_padded else {}


def _sent(headers: Mapping[str, str], whole: Object) -> float:
    """The end of the header's second, unless the event's own time falls in that, or is all we have.

    The signature covers both.
    """
    times = (
        headers.get(TIMESTAMP),
        as_object(whole.get("header")).get("create_time", whole.get("ts")),
    )
    signed, made = (time.timestamp() if (time := moment(text)) else 0 for text in times)
    return made if not signed or signed <= made < signed + 1 else signed + 1
