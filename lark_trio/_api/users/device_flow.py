"""OAuth's device flow: a card with its link, and polling until the user has used that."""

from __future__ import annotations

import logging
from collections.abc import Awaitable, Callable

import msgspec
import trio
from msgspec import structs

from ... import cards
from ..._base.errors import ApiError, AuthorizationError, InboxError, LarkError
from ..._base.json import Object, as_text
from ..._journal.effects import current_owner
from .. import answers, messages
from .grants import Grants
from .oauth import Grant, scope_field, seconds

log = logging.getLogger("lark_trio.api")

BUTTON = "Authorize · 去授权"
_TITLE = "Authorization · 授权"
_PROMPT = "To go on, I need your permission to act as you.\n继续操作需要你的授权。"
_GRANTED = "Authorized. 已授权。"
_CLOSED = "This request is closed. 此请求已失效。"
#: For the card's last update, and for telling those who waited with us.
_TIDY_SECONDS = 2.0
_LONGEST_INTERVAL = 60.0
_GRANT_TYPE = "urn:ietf:params:oauth:grant-type:device_code"
_ANSWERS = ("authorization_pending", "slow_down", "access_denied", "expired_token", "invalid_grant")
#: A link is kept long after its end, so that a late restart can still close its card.
_KEPT_SECONDS = 86400


class _Link(msgspec.Struct):
    """It is stored, sealed, for as long as its card is open."""

    scopes: frozenset[str]
    device_code: str
    interval: float
    #: By the time of day.
    ends_at: float
    card: Object
    #: The same for each try to send the card.
    seed: str
    #: None until the card is known to have gone.
    message_id: str | None = None

    def __repr__(self) -> str:
        return "<_Link>"  # and no code


class DeviceFlow:
    """For whoever has the user's lock. It goes on with a card that a stop or a crash left open."""

    def __init__(self, grants: Grants, open_id: str, scopes: frozenset[str], prompt: str) -> None:
        self._grants, self._bot = grants, grants.transport
        self._open_id = open_id
        self._scopes = scopes
        self._prompt = prompt
        self._name = grants.name("link", open_id)

    async def run(self) -> Grant:
        if (left := await self._load()) and (grant := await self._go_on_with(left)):
            return grant
        return await self._attend(await self._begin())

    async def _go_on_with(self, link: _Link) -> Grant | None:
        """None if the user must be asked anew."""
        if not self._scopes <= link.scopes or self._bot.values.now() >= link.ends_at:
            await self._close(link, _CLOSED)
            return None
        try:
            return await self._attend(link)
        except AuthorizationError as error:
            if error.reason == "expired" and self._bot.values.now() < link.ends_at:
                return None  # it was used up by a request whose answer was cut off
            raise

    async def _begin(self) -> _Link:
        login = self._bot.login
        flow = await login.device_authorization(scope_field(self._scopes))
        url = as_text(flow.get("verification_uri_complete") or flow.get("verification_uri"))
        code, interval = as_text(flow.get("device_code")), seconds(flow.get("interval"), 5)
        if not url.startswith(("https://", "http://")) or not code:
            raise ApiError(f"{login.accounts} gave no link for the user: check the domain")
        ends_at = self._bot.values.now() + seconds(flow.get("expires_in"), 240)
        card = self._card(url, flow)
        await self._save(
            link := _Link(self._scopes, code, interval, ends_at, card, messages.random_seed())
        )
        return link

    async def _attend(self, link: _Link) -> Grant:
        """A run that goes on elsewhere, or after a restart, leaves the card open."""
        try:
            if link.message_id is None:
                await self._send(link)
            grant = await self._poll(link)
        except BaseException:
            if not current_owner().is_cut_off:
                await self._close(link, _CLOSED)
            raise
        await self._close(link, _GRANTED)
        return grant

    async def _send(self, link: _Link) -> None:
        """In a line of its own, as the call that needs the grant may hold this user's."""
        to = structs.replace(messages.to_receiver(self._open_id, "open_id"), line=link.seed)
        (sent,) = await messages.post(self._bot, to, link.card, link.seed)
        link.message_id = as_text(sent.get("message_id"))
        await self._save(link)

    async def _close(self, link: _Link, words: str) -> None:
        await tidy(self._bot.values.put, self._name, None)
        if link.message_id:
            closed = cards.card(words, title=_TITLE, color="grey")
            await tidy(messages.edit, self._bot, link.message_id, closed)

    def _card(self, url: str, flow: Object) -> Object:
        lines = [self._prompt or _PROMPT, "\n".join(sorted(self._scopes))]
        if not flow.get("verification_uri_complete"):
            lines.append(f"Code · 验证码: {as_text(flow.get('user_code'))}")
        button = cards.link_button(BUTTON, url, style="primary")
        card = cards.card(*filter(None, lines), button, title=_TITLE)
        card["config"]["enable_forward"] = False
        return card

    async def _poll(self, link: _Link) -> Grant:
        grants, interval = self._grants, link.interval
        fields = {"grant_type": _GRANT_TYPE, "device_code": link.device_code}
        while self._bot.values.now() < link.ends_at:
            await trio.sleep(interval)
            try:
                if (grant := await grants.current(self._open_id)).covers(self._scopes):
                    return grant  # it came another way
                answer = await grants.transport.login.token(fields, as_form=True, expected=_ANSWERS)
            except LarkError as error:
                if not (answers.may_be_outage(error) or isinstance(error, InboxError)):
                    raise
                log.warning(
                    "still waiting for %s to authorize, despite this: %s", self._open_id, error
                )
                interval = min(interval * 2, _LONGEST_INTERVAL)
                continue
            match answer.get("error"):
                case "authorization_pending":
                    pass
                case "slow_down":
                    interval += 5
                case "access_denied":
                    raise AuthorizationError(
                        f"{self._open_id} declined to authorize the app", reason="denied"
                    )
                case "expired_token" | "invalid_grant":
                    break
                case _:
                    await grants.accept(answer, self._scopes, self._open_id)
                    return await grants.current(self._open_id)
        raise AuthorizationError(
            f"the link expired before {self._open_id} used it: ask again", reason="expired"
        )

    async def _load(self) -> _Link | None:
        sealed = await self._bot.values.get(self._name)
        plain = sealed and await self._grants.sealer.open(self._name, sealed)
        return msgspec.json.decode(plain, type=_Link) if plain else None

    async def _save(self, link: _Link) -> None:
        sealed = await self._grants.sealer.seal(self._name, msgspec.json.encode(link))
        await self._bot.values.put(self._name, sealed, _KEPT_SECONDS)


async def tidy(fn: Callable[..., Awaitable[None]], *args: object) -> None:
    """A last step that runs even in a cancelled handler, and whose failure changes nothing."""
    with trio.move_on_after(_TIDY_SECONDS, shield=True):
        try:
            await fn(*args)
        except LarkError as error:
            log.warning("could not close a request for authorization: %s", error)
