"""Keeps a process on loopback, as some apps hard-code the live hosts.

It covers what goes through Python's `socket` module, and starts no other program, which would be
outside the fence. It is a guard against accidents, not a sandbox.
"""

import functools
import ipaddress
import socket
import sys

_LOOK_UPS = ("socket.getaddrinfo", "socket.gethostbyname", "socket.gethostbyaddr")
_SENDS = ("socket.connect", "socket.sendto", "socket.sendmsg")
_PROGRAMS = ("subprocess.Popen", "os.system", "os.exec", "os.posix_spawn", "os.spawn")


def is_loopback(host: str | bytes | None) -> bool:
    name = host.decode() if isinstance(host, bytes) else host
    try:
        return name in (None, "localhost") or ipaddress.ip_address(name).is_loopback
    except ValueError:
        return False


def check(event: str, args: tuple) -> None:
    """An audit hook."""
    if event in _PROGRAMS:
        raise PermissionError("this trial starts no other program")
    if event in _LOOK_UPS:
        host = args[0]
    elif event == "socket.getnameinfo":
        host = args[0][0]
    elif event in _SENDS and args[1] is not None:
        host = args[1][0] if isinstance(args[1], tuple) else args[1]
    else:
        return
    if not is_loopback(host):
        raise PermissionError(f"this trial stays on loopback, and refuses {host!r}")


def _checked(method, position: int):
    """A socket looks a name up before it tells the audit hook, which is too late."""

    @functools.wraps(method)
    def call(self, *args):
        if len(args) > position:
            check("socket.connect", (self, args[-1]))
        return method(self, *args)

    return call


def put_up() -> None:
    """For the rest of the process."""
    sys.addaudithook(check)
    for name, position in {"connect": 0, "connect_ex": 0, "sendto": 1, "sendmsg": 3}.items():
        setattr(socket.socket, name, _checked(getattr(socket.socket, name), position))
    sys.modules["uvloop"] = sys.modules["aiodns"] = None  # their sockets are made in C
