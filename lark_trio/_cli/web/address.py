"""Where the page is. Its path is a secret, so that only whoever was shown the URL can use it."""

from __future__ import annotations

import os
import secrets
import socket
from typing import NamedTuple

HOST = "127.0.0.1"
_HANDED_DOWN = "_LARK_TRIO_PAGE"


class Address(NamedTuple):
    port: int
    secret: str

    @classmethod
    def choose(cls, port: int) -> Address:
        """The one that was handed down, or else a new one. Port 0 is any that is free."""
        handed_port, _, secret = os.environ.pop(_HANDED_DOWN, "").partition("/")
        if secret:
            return cls(int(handed_port), secret)
        if not port:
            with socket.create_server((HOST, 0)) as probe:
                port = probe.getsockname()[1]
        return cls(port, secrets.token_hex(12))

    def hand_down(self) -> None:
        """To each child of ``--reload``, so that an open page finds the next."""
        os.environ[_HANDED_DOWN] = f"{self.port}/{self.secret}"

    @property
    def url(self) -> str:
        return f"http://{HOST}:{self.port}/{self.secret}/"
