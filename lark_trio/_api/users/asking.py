"""Asking a user for a grant: a card with the link of OAuth's device flow, and the wait."""

from __future__ import annotations

import logging
import math
import os
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

import msgspec
import trio
from msgspec import structs

from ... import cards
from ..._base.errors import ApiError, AuthorizationError, InboxError, LarkError
from ..._base.json import Object, as_text
from ..._base.tasks import open_nursery
from .. import answers, messages
from .grants import Grants
from .oauth import Grant, scope_field, seconds

log = logging.getLogger("lark_trio.api")

TIMEOUT = 300.0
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


@dataclass(frozen=True)
class Manner:
    """How a user is asked."""

    prompt: str
    timeout: float
    #: Runs beside the wait, and is cancelled at its end.
    meanwhile: Callable[[], Awaitable[None]] = trio.sleep_forever

    def __post_init__(self) -> None:
        if not isinstance(self.timeout, int | float) or not 0 < self.timeout <= math.inf:
            raise ValueError(f"timeout must be more than 0 seconds, not {self.timeout!r}")
        if not isinstance(self.prompt, str):
            raise TypeError(f"prompt is plain text, not {type(self.prompt).__name__}")


class _Failure(msgspec.Struct):
    """How a card ended, for the handlers on any replica that were waiting for the same one."""

    id: str
    scopes: frozenset[str]
    message: str
    reason: str


@dataclass(frozen=True)
class Asking:
    """One handler's wait. Whoever has the user's lock has the card, and the others wait for it."""

    grants: Grants
    open_id: str
    scopes: frozenset[str]
    manner: Manner

    async def run(self) -> Grant:
        await self.grants.sealer.check()
        grant = None
        async with open_nursery() as nursery:
            nursery.start_soon(self.manner.meanwhile)
            with trio.move_on_after(self.manner.timeout):
                grant = await self._in_turn()
            nursery.cancel_scope.cancel()
        if grant is None:
            raise AuthorizationError(
                f"{self.open_id} did not authorize the app within {self.manner.timeout:g} s",
                reason="timeout",
            )
        return grant

    async def _in_turn(self) -> Grant:
        values, name = self.grants.transport.values, self.grants.name("failure", self.open_id)
        earlier = await values.get(name)
        async with self.grants.lock("asking", self.open_id):
            if (grant := await self.grants.current(self.open_id)).covers(self.scopes):
                return grant
            if (latest := await values.get(name)) and latest != earlier:
                failure = msgspec.json.decode(latest, type=_Failure)
                if self.scopes <= failure.scopes:
                    raise AuthorizationError(failure.message, reason=failure.reason)
            try:
                return await self._with_card()
            except AuthorizationError as error:
                failure = _Failure(os.urandom(8).hex(), self.scopes, str(error), error.reason)
                await _tidy(values.put, name, msgspec.json.encode(failure), 60)
                raise

    async def _with_card(self) -> Grant:
        bot = self.grants.transport
        flow = await bot.login.device_authorization(scope_field(self.scopes))
        link = as_text(flow.get("verification_uri_complete") or flow.get("verification_uri"))
        if not link.startswith(("https://", "http://")) or not as_text(flow.get("device_code")):
            raise ApiError(f"{bot.login.accounts} gave no link for the user: check the domain")
        # A line of its own, as the call that needs the grant may hold this user's.
        to = structs.replace(messages.to_receiver(self.open_id, "open_id"), line=link)
        (sent,) = await messages.post(bot, to, self._card(link, flow), messages.random_seed())
        ending = _CLOSED
        try:
            grant, ending = await self._poll(flow), _GRANTED
        finally:
            closed = cards.card(ending, title=_TITLE, color="grey")
            await _tidy(messages.edit, bot, as_text(sent.get("message_id")), closed)
        return grant

    def _card(self, link: str, flow: Object) -> Object:
        lines = [self.manner.prompt or _PROMPT, "\n".join(sorted(self.scopes))]
        if not flow.get("verification_uri_complete"):
            lines.append(f"Code · 验证码: {as_text(flow.get('user_code'))}")
        button = cards.link_button(BUTTON, link, style="primary")
        card = cards.card(*filter(None, lines), button, title=_TITLE)
        card["config"]["enable_forward"] = False
        return card

    async def _poll(self, flow: Object) -> Grant:
        grants, interval = self.grants, seconds(flow.get("interval"), 5)
        fields = {"grant_type": _GRANT_TYPE, "device_code": as_text(flow.get("device_code"))}
        end = trio.current_time() + seconds(flow.get("expires_in"), 240)
        while trio.current_time() < end:
            await trio.sleep(interval)
            try:
                if (grant := await grants.current(self.open_id)).covers(self.scopes):
                    return grant  # it came another way
                answer = await grants.transport.login.token(fields, as_form=True, expected=_ANSWERS)
            except LarkError as error:
                if not (answers.may_be_outage(error) or isinstance(error, InboxError)):
                    raise
                log.warning(
                    "still waiting for %s to authorize, despite this: %s", self.open_id, error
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
                        f"{self.open_id} declined to authorize the app", reason="denied"
                    )
                case "expired_token" | "invalid_grant":
                    break
                case _:
                    await grants.accept(answer, self.scopes, self.open_id)
                    return await grants.current(self.open_id)
        raise AuthorizationError(
            f"the link expired before {self.open_id} used it: ask again", reason="expired"
        )


async def _tidy(fn: Callable[..., Awaitable[None]], *args: object) -> None:
    """A last step that runs even in a cancelled handler, and whose failure changes nothing."""
    with trio.move_on_after(_TIDY_SECONDS, shield=True):
        try:
            await fn(*args)
        except LarkError as error:
            log.warning("could not close a request for authorization: %s", error)
