"""The ready ``/help``: the commands that filters describe, as text."""

from __future__ import annotations

from ..._wire.envelope import MESSAGE
from ..events.conditions import Filter
from ..events.message import Message
from .routes import Scope

asks_for_help = Filter(
    lambda event: isinstance(event, Message) and event.command in ("help", "帮助")
)


def help_text(scope: Scope, title: str) -> str:
    """A line for each command that has help, in the order in which messages are matched."""
    commands = dict.fromkeys(
        command
        for route in scope.plan(MESSAGE).routes
        for gate in route.gates
        for condition in gate.filters
        for command in condition._commands
        if command.help
    )
    lines = [f"/{', /'.join(command.names)} - {command.help}" for command in commands]
    return "\n".join([title, *lines]).strip() or "No command has any help yet."
