"""Where a room is kept: its record, and the two small entries beside it."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import msgspec
from msgspec import Struct

from agentambit import Agent, Entry, InvalidInput, Kind, VersionConflict
from agentambit.errors import REWOUND
from agentambit.model.names import DEFAULT, PREFERENCES, Scope, check_name, digest
from agentambit.model.requests import Write
from agentambit.rooms.members import Attention
from agentambit.rooms.messages import ROOM, Item, Message, Missed, message_of

NAMESPACE = "rooms"
OPTIONS: dict[str, Any] = {
    "policy": "isolated",
    "scope_by": ["project"],
    "default_project": DEFAULT,
    "contention_window_sec": 0,
    "kind": "room",
}
QUICKEST_POLL_SEC = 0.02
SLOWEST_POLL_SEC = 0.5


class SeatInfo(Struct, frozen=True):
    name: str
    attention: Attention = Attention.BROADCAST
    identity: str = ""


class Card(Struct, frozen=True):
    """What outsiders need to know of a room, so that they need not read its whole record."""

    goal: str
    seats: Sequence[SeatInfo]


def card_of(entry: Entry | None) -> Card | None:
    if entry is not None and entry.agent_id == ROOM:
        with suppress(msgspec.ValidationError):
            return msgspec.convert(entry.value, Card)
    return None


class Keys:
    """The paths of one room's entries, and the calls that read and append to its record."""

    def __init__(self, name: str) -> None:
        check_name("the room's name", name)
        if "/" in name:
            raise InvalidInput(f"a room's name cannot hold a slash, and {name!r:.60} does")
        self.name = name
        self.record = f"{NAMESPACE}/{name}"
        self.card = f"{self.record}/card"
        self.knock = f"{self.record}/knock"

    def preferences(self, scope: Scope, person: str) -> str:
        """Where a person's preferences are kept, which no agent can read."""
        return f"{PREFERENCES}/{digest(scope, self.name, person)}"

    def read(self, reader: Agent, after: int) -> list[Message]:
        entries = reader.items(self.record, after, own_scope_only=True)
        return [message_of(entry) for entry in entries]

    def append(
        self,
        author: Agent,
        item: Item,
        after: int | None,
        *beside: Write,
        request_id: str | None = None,
    ) -> int:
        """Append a message, with any other writes, and return its number.

        With `after`, raises `Missed` if any message came after that one.
        """
        while True:
            write = author.stage(self.record, item, Kind.APPEND, after, keep_ttl=True)
            # With the content in the id, another message under the same one is not dropped.
            once = request_id and digest(request_id, self.record, author.project_id, item, after)
            try:
                number = author.commit([write, *beside], once)[0].version
            except VersionConflict as conflict:
                if 0 < conflict.version < (after or 0):
                    raise InvalidInput(f"room {self.name!r} has no message {after} yet") from None
                if missed := [message_of(entry) for entry in conflict.missed if not entry.deleted]:
                    raise Missed(missed) from None
                after = conflict.version  # what came between has been erased
            else:
                if number is None:
                    raise InvalidInput(
                        f"the policy of {NAMESPACE!r} holds the message for approval"
                    )
                return number


class Watch:
    """Notices other processes' writes, adding nothing to the audit. It slows down when idle."""

    def __init__(self, reader: Agent, cursor: str | None = None) -> None:
        self._reader = reader
        self.cursor = reader.changes(NAMESPACE)[1] if cursor is None else cursor
        self.pause = QUICKEST_POLL_SEC

    def changed(self, *paths: str) -> set[str]:
        """Those of `paths` that were written since the last look."""
        self.pause = min(self.pause * 1.2, SLOWEST_POLL_SEC)
        try:
            keys, self.cursor = self._reader.changes(NAMESPACE, self.cursor)
        except InvalidInput as error:
            if REWOUND not in str(error):
                raise
            self.cursor = self._reader.changes(NAMESPACE)[1]
            return set(paths)
        found = {f"{NAMESPACE}/{key}" for key in keys}.intersection(paths)
        if found:
            self.pause = QUICKEST_POLL_SEC
        return found
