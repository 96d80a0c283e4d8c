"""What an app must be set up with, and the JSON in which the platform takes that."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass

from .._base.json import Object, as_list, as_object, as_text


@dataclass(frozen=True)
class Needs:
    #: For calls as the bot, which the console calls tenant scopes.
    scopes: frozenset[str] = frozenset()
    user_scopes: frozenset[str] = frozenset()
    events: frozenset[str] = frozenset()
    callbacks: frozenset[str] = frozenset()

    def __or__(self, other: Needs) -> Needs:
        pairs = zip(dataclasses.astuple(self), dataclasses.astuple(other), strict=True)
        return Needs(*(ours | theirs for ours, theirs in pairs))

    def scopes_json(self) -> Object:
        """What the console's batch import takes."""
        return {"scopes": {"tenant": sorted(self.scopes), "user": sorted(self.user_scopes)}}

    def json(self) -> Object:
        """What the page that creates an app takes."""
        return self.scopes_json() | {
            "events": {"items": {"tenant": sorted(self.events)}},
            "callbacks": {"items": sorted(self.callbacks)},
        }

    @classmethod
    def from_json(cls, asked: Object) -> Needs:
        def names(*path: str) -> frozenset[str]:
            found: object = asked
            for key in path:
                found = as_object(found).get(key)
            return frozenset(map(as_text, as_list(found)))

        events = names("events", "items", "tenant") | names("events", "items", "user")
        return cls(
            names("scopes", "tenant"), names("scopes", "user"), events, names("callbacks", "items")
        )
