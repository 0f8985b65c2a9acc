"""Who is in a room, what wakes them, and how much an exchange may spend."""

from __future__ import annotations

import math
from collections.abc import Awaitable, Callable
from dataclasses import KW_ONLY, dataclass, field
from enum import StrEnum
from typing import TYPE_CHECKING, NamedTuple

from agentambit.errors import InvalidInput
from agentambit.rooms.messages import Message, MessageKind, check_author, check_text

if TYPE_CHECKING:
    from agentambit.rooms.turns import Turn

_PRESENCE = (MessageKind.ARRIVED, MessageKind.LEFT, MessageKind.SEATED, MessageKind.UNSEATED)
_TURNS_PER_SEAT = 20
_FEWEST_TURNS = 50


class Attention(StrEnum):
    """What wakes a seat. Each level includes the ones before it."""

    NONE = "none"
    NAMED = "named"
    BROADCAST = "broadcast"
    PRESENCE = "presence"


@dataclass(frozen=True)
class Seat:
    """An agent's place in a room. `act` is awaited once for each turn."""

    name: str
    act: Callable[[Turn], Awaitable[object]]
    _: KW_ONLY
    attention: Attention | str = Attention.BROADCAST
    identity: str = ""

    def __post_init__(self) -> None:
        check_author(self.name)
        check_text("the identity", self.identity)
        if not callable(self.act):
            raise InvalidInput(f"seat {self.name!r} needs an async callable")
        if self.attention not in list(Attention):
            raise InvalidInput(
                f"attention {self.attention!r:.40} is not one of: {', '.join(Attention)}"
            )

    def is_woken_by(self, message: Message) -> bool:
        if message.author == self.name:
            return message.kind is MessageKind.SEATED
        if message.kind in _PRESENCE:
            return self.attention == Attention.PRESENCE
        if not message.is_speech or self.attention == Attention.NONE:
            return False
        return message.to == self.name if message.to else self.attention != Attention.NAMED


@dataclass(frozen=True)
class Person:
    """Everyone sees `identity`. Only the assistant sees `preferences`."""

    name: str
    _: KW_ONLY
    identity: str = ""
    preferences: str = field(default="", repr=False)

    def __post_init__(self) -> None:
        check_author(self.name)
        check_text("the identity", self.identity)
        check_text("the preferences", self.preferences)


@dataclass(frozen=True, kw_only=True)
class Budget:
    """What one exchange may spend. Left unset, `turns` grows with the number of seats."""

    turns: int | None = None
    seconds: float = 600

    def __post_init__(self) -> None:
        if self.turns is not None and (type(self.turns) is not int or self.turns < 1):
            raise InvalidInput(f"turns must be a whole number above 0, not {self.turns!r:.40}")
        if type(self.seconds) not in (int, float) or not 0 < self.seconds < math.inf:
            raise InvalidInput(f"seconds must be a number above 0, not {self.seconds!r:.40}")

    def turns_for(self, seats: int) -> int:
        return self.turns or max(_FEWEST_TURNS, _TURNS_PER_SEAT * seats)


class Failure(NamedTuple):
    """A seat, or the assistant, raised or ran out of time."""

    name: str
    error: BaseException
