"""Encrypting a value so that it opens only for this app, and only under its own name."""

from __future__ import annotations

import os
from contextlib import suppress
from typing import TYPE_CHECKING

from ..._base.errors import ConfigError, final
from ..._base.values import OwnKey
from ..transport import Transport

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.ciphers.aead import AESGCM

_FORMAT = b"\x01"
_NONCE_BYTES = 12


class Sealer:
    """AES-GCM, with a key derived from `Settings.token_key`, or else from the store's own.

    Redis has none. What was sealed there with the app's secret is still opened, and kept fresh.
    """

    def __init__(self, transport: Transport) -> None:
        self._transport = transport

    async def check(self) -> None:
        """Raise now whatever would keep a new grant from lasting."""
        self._cipher(await self._key(or_secret=False))

    async def seal(self, name: str, plain: bytes) -> bytes:
        cipher, nonce = self._cipher(await self._key()), os.urandom(_NONCE_BYTES)
        return _FORMAT + nonce + cipher.encrypt(nonce, plain, name.encode())

    async def open(self, name: str, sealed: bytes) -> bytes | None:
        """None if no key of ours made it. Any secret that this client has had is tried too."""
        if (plain := self._decrypt(await self._key(), name, sealed)) is not None:
            return plain
        secret = self._transport.login.secret
        keys = filter(None, (await self._own_key(), await secret.get(), *secret.earlier))
        return next(filter(None, (self._decrypt(key, name, sealed) for key in keys)), None)

    async def _key(self, or_secret: bool = True) -> str:
        settings = self._transport.settings
        settings.require_credentials()
        if key := settings.token_key or await self._own_key():
            return key
        if or_secret and (key := await self._transport.login.secret.get()):
            return key
        raise final(
            ConfigError(
                "users' tokens in Redis need a key that outlasts the app's secret: pass "
                "token_key=, or set LARK_TOKEN_KEY, to the same long random string on every replica"
            )
        )

    async def _own_key(self) -> str:
        return b"".join(await self._transport.values.call(OwnKey())).decode()

    def _decrypt(self, key: str, name: str, sealed: bytes) -> bytes | None:
        cipher = self._cipher(key)
        from cryptography.exceptions import InvalidTag

        nonce, rest = sealed[1 : 1 + _NONCE_BYTES], sealed[1 + _NONCE_BYTES :]
        if sealed.startswith(_FORMAT) and rest:
            with suppress(InvalidTag):
                return cipher.decrypt(nonce, rest, name.encode())
        return None

    def _cipher(self, key: str) -> AESGCM:
        try:
            from cryptography.hazmat.primitives.ciphers.aead import AESGCM
            from cryptography.hazmat.primitives.hashes import SHA256
            from cryptography.hazmat.primitives.kdf.hkdf import HKDF
        except ImportError:
            raise ConfigError(
                "users' tokens are encrypted with the package cryptography: "
                'pip install "lark-trio[users]"'
            ) from None
        purpose = f"lark-trio grants of {self._transport.settings.app_id}".encode()
        return AESGCM(HKDF(SHA256(), 32, None, purpose).derive(os.fsencode(key)))
