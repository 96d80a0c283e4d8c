"""Creating an app by QR code: the link that the user opens, and what a poll's answer means."""

from __future__ import annotations

import base64
import gzip
from dataclasses import dataclass, field
from urllib.parse import parse_qsl, urlencode, urlsplit

from .._base.errors import LarkError, quoted
from .._base.json import Object, as_object, as_text, dump, load_object
from .needs import Needs

PATH = "/oauth/v1/app/registration"
BEGIN = {
    "action": "begin",
    "archetype": "PersonalAgent",
    "auth_method": "client_secret",
    "request_user_info": "open_id tenant_brand",
}
EXPIRED = "the QR code expired before the app was created"


@dataclass(frozen=True)
class NewApp:
    app_id: str
    secret: str = field(repr=False)
    domain: str


def link_for(page: str, needs: Needs) -> str:
    """With ``preset`` false, the app gets a bot and `needs`, and not the platform's template."""
    packed = gzip.compress(dump({"preset": False, **needs.json()}).encode(), mtime=0)
    addons = base64.urlsafe_b64encode(packed).decode().rstrip("=")
    ours = {"from": "sdk", "tp": "sdk", "source": "lark-trio", "createOnly": "true"}
    url = urlsplit(page)
    query = dict(parse_qsl(url.query)) | ours | {"addons": addons}
    return url._replace(query=urlencode(query)).geturl()


def needs_in(addons: str) -> Needs:
    """From a link's ``addons``."""
    packed = base64.urlsafe_b64decode(addons + "==")
    return Needs.from_json(load_object(gzip.decompress(packed)) or {})


def is_lark(answer: Object) -> bool:
    return as_object(answer.get("user_info")).get("tenant_brand") == "lark"


def app_in(answer: Object, domain: str) -> NewApp | None:
    app_id, secret = as_text(answer.get("client_id")), as_text(answer.get("client_secret"))
    return NewApp(app_id, secret, domain) if app_id and secret else None


def extra_wait(answer: Object, device_code: str) -> float:
    """The seconds to add to the interval, after an answer with no app. A last answer raises."""
    match error := as_text(answer.get("error")):
        case "" | "authorization_pending":
            return 0
        case "slow_down":
            return 5
        case "access_denied":
            raise LarkError("the app's creation was declined")
        case "expired_token" | "invalid_grant":
            raise LarkError(EXPIRED)
    words = quoted(answer.get("error_description") or error, [device_code])
    raise LarkError(f"the platform did not create the app ({words})")
