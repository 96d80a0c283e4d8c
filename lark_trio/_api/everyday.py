"""The everyday calls of ``client.api``. Each knows its scope, and whether it may be repeated."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from .._base.errors import ApiError, quoted
from .._base.json import Object, as_list, as_object, as_text, dump
from .._content.card_rules import check_card
from .._content.card_tables import squeeze
from .._journal.effects import Here, digest, here
from . import marking, messages, requests, sending
from .marking import Person, Users, batches, id_of, ids_of
from .pages import Pages, Query
from .paths import fill, with_query
from .scopes import needing
from .sending import SentMessage
from .transport import Transport

#: Users or addresses in one request.
_MOST = 50
#: What the platform says when it can add none of them.
_UNAVAILABLE = 232043


class EverydayCalls:
    _transport: Transport

    async def pin(self, message_id: str) -> None:
        """Pin a message in its chat. Scope: ``im:message.pins:write_only``."""
        await marking.pin(self._transport, message_id)

    async def buzz(self, message_id: str, users: Users, *, idempotent: bool = False) -> None:
        """Make a message of the bot's urgent for members of its chat. Scope: ``im:message.urgent``.

        If some are not in the chat, it buzzes the rest and raises `ApiError`. A buzz whose answer
        is lost is repeated only if you call it `idempotent`.
        """
        await marking.buzz(self._transport, message_id, users, idempotent)

    async def forward(
        self, message_id: str, to: str, *, id_type: str | None = None, key: str | None = None
    ) -> SentMessage:
        """Forward a message, and return the copy. The other arguments are as for `send`."""
        destination = messages.to_receiver(to, id_type)
        return await sending.forward(self._transport, message_id, destination, key)

    async def whisper(
        self, chat_id: str, user: str | Person, card: dict[str, Any], *, idempotent: bool = False
    ) -> str:
        """Send a group a card that only `user` sees, and only if they are online. Returns its id.

        `user` is an open id, a user id or an email address. `idempotent` is as for `buzz`.
        """
        check_card(card)
        if (who := id_of(user)).startswith(("on_", "oc_")) or not who:
            raise ValueError(f"give an open id, a user id or an email address, not {who!r}")
        field = "email" if "@" in who else "open_id" if who.startswith("ou_") else "user_id"
        body = {"chat_id": chat_id, field: who, "msg_type": "interactive", "card": squeeze(card)}
        transport, path = self._transport, "/ephemeral/v1/send"

        async def send(at: Here) -> str:
            encoded = dump(body).encode()
            sent = await requests.make(at, transport, "POST", path, encoded, {}, idempotent)
            await at.replay.owner.note_card([id := as_text(sent.get("message_id"))])
            return id

        return await transport.run(send, here())

    async def create_chat(
        self,
        name: str,
        members: Users = (),
        *,
        owner: str | Person | None = None,
        description: str = "",
        key: str | None = None,
    ) -> str:
        """Create a group that the bot is in, and return its id. Scope: ``im:chat:create``.

        The bot is its `owner` by default. The same `key` within ten hours makes no second group.
        Members past the first 50 are added as by `add_members`.
        """
        sending.check_key(key)
        transport, (ids, _) = self._transport, ids_of(members)
        owners = [] if owner is None else [id_of(owner)]
        _, kind = ids_of([*ids, *owners])
        body = {"name": name, "description": description, "user_id_list": ids[:_MOST]}
        if owners:
            body["owner_id"] = owners[0]

        async def once(at: Here) -> str:
            with at.effect(f"chat {digest(transport.speaker, dump(body), key or '')}") as effect:
                if effect.found is None:
                    uuid = digest(key) if key else effect.seed
                    path = with_query("/im/v1/chats", {"user_id_type": kind, "uuid": uuid})
                    with needing("im:chat:create"):
                        made = await transport.call("POST", path, body, safe=True)
                    effect.record(dump(as_text(made.get("chat_id"))).encode())
                    at.replay.owner.save()
            return str(effect.json())

        chat_id = await transport.run(once, here())
        await self.add_members(chat_id, ids[_MOST:])
        return chat_id

    async def add_members(self, chat_id: str, users: Users) -> None:
        """Add any number of users to a group. Scope: ``im:chat.members:write_only``.

        If some cannot be added, it adds the rest and raises `ApiError`.
        """
        ids, kind = ids_of(users)
        path = fill("/im/v1/chats/{chat_id}/members", {"chat_id": chat_id})
        path, missed = with_query(path, {"member_id_type": kind, "succeed_type": 1}), []
        for batch in batches(ids, _MOST):
            with needing("im:chat.members:write_only"):
                data = await self._post(path, {"id_list": batch})
            missed += as_list(data.get("invalid_id_list"))
            missed += as_list(data.get("not_existed_id_list"))
        if missed:
            raise ApiError(
                f"the others were added to {chat_id}, but not {quoted(', '.join(map(str, missed)))}"
                ": check their ids, and that they are in the app's availability range",
                code=_UNAVAILABLE,
            )

    async def chats(self) -> dict[str, str]:
        """The names of the groups that the bot is in, by their ids. Scope: ``im:chat:read``."""
        transport = self._transport

        async def fetch(query: Query) -> Object:
            with needing("im:chat:read"):
                path = with_query("/im/v1/chats", query.params)
                return await transport.exchange("GET", path, None, {}, safe=True)

        async def collect() -> dict[str, str]:
            pages = Pages(fetch, Query({"page_size": 100}, None), "items")
            return {
                as_text(chat.get("chat_id")): as_text(chat.get("name"))
                for chat in [as_object(item) async for item in pages]
                if not as_text(chat.get("chat_status")).startswith("dissolved")
            }

        return await transport.run(collect)

    async def find_users(self, *, emails: str | Iterable[str]) -> dict[str, str]:
        """Open ids, by address as it was given. Scope: ``contact:user.id:readonly``.

        It leaves out those that the app cannot see, and a Feishu Mail address finds nobody.
        """
        given, found = [emails] if isinstance(emails, str) else list(emails), {}
        for batch in batches(list(dict.fromkeys(email.strip() for email in given)), _MOST):
            with needing("contact:user.id:readonly"):
                data = await self._post("/contact/v3/users/batch_get_id", {"emails": batch})
            for user in map(as_object, as_list(data.get("user_list"))):
                if open_id := as_text(user.get("user_id")):
                    found[as_text(user.get("email")).lower()] = open_id
        return {email: id for email in given if (id := found.get(email.strip().lower()))}

    async def _post(self, path: str, json: Object) -> Object:
        """One that is safe to repeat."""
        transport, body = self._transport, dump(json).encode()
        return await transport.run(requests.make, here(), transport, "POST", path, body, {}, True)
