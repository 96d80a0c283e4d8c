"""A secret in a mounted file."""

from __future__ import annotations

from dataclasses import dataclass

import trio

from .errors import ConfigError

MAX_BYTES = 4096


def check_bare(value: str, where: str) -> str:
    """An app's id or secret, which the console makes of letters and digits."""
    if not all("!" <= c <= "~" and c not in "\"'" for c in value):
        raise ConfigError(
            f"{where} holds a space, a quote or a character outside ASCII: copy the bare value "
            "from the developer console"
        )
    return value


@dataclass(frozen=True, repr=False)
class SecretFile:
    """A secret provider that runs on Trio. No error shows `path`, in case it is the secret."""

    path: str

    async def __call__(self) -> str:
        where = "the file that LARK_APP_SECRET_FILE names"
        try:
            data = await trio.to_thread.run_sync(
                self._read, abandon_on_cancel=True, limiter=trio.CapacityLimiter(1)
            )
        except OSError as error:
            raise ConfigError(f"cannot read {where}: {error.strerror}") from None
        secret = data.decode("utf-8-sig", "replace").strip()
        if not secret or len(data) > MAX_BYTES or secret.upper().startswith("LARK_"):
            raise ConfigError(f"{where} must hold the app secret and nothing else")
        return check_bare(secret, where)

    def _read(self) -> bytes:
        with open(self.path, "rb") as file:
            return file.read(MAX_BYTES + 1)
