"""Who is in a room, what wakes them, and how much an exchange may spend."""

from __future__ import annotations

import math
from collections.abc import Awaitable, Callable
from dataclasses import KW_ONLY, dataclass, field
from enum import StrEnum
from importlib.util import find_spec
from typing import TYPE_CHECKING, NamedTuple

from agentambit.config.parse import check_namespace
from agentambit.documents import FILE_TOOLS, SHELL_TOOL
from agentambit.errors import InvalidInput, missing_extra
from agentambit.rooms.messages import Message, MessageKind, check_author, check_text
from agentambit.tools import Tool

if TYPE_CHECKING:
    from agentambit.rooms.turns import Turn

_PRESENCE = (MessageKind.ARRIVED, MessageKind.LEFT, MessageKind.SEATED, MessageKind.UNSEATED)
_TURNS_PER_SEAT = 20
_FEWEST_TURNS = 50


class Attention(StrEnum):
    """What wakes a seat. Each level includes the ones before it."""

    NONE = "none"
    """No message, apart from its own seating."""
    NAMED = "named"
    """Speech that is addressed to it."""
    BROADCAST = "broadcast"
    """Speech to the whole room."""
    PRESENCE = "presence"
    """People arriving and leaving, and seats being added and removed."""


@dataclass(frozen=True)
class Seat:
    """An agent's place in a room.

    Args:
        name: The agent's id, by which it is addressed.
        act: An async callable that is given a `Turn`, and is awaited once for each.
        attention: What wakes the seat.
        identity: A few words that tell the other members who this is.
        files: The namespace of its files, which outlive the room. Seats that name the same one
            share them. It is declared on first use.
        shell: Whether it also has an in-memory shell over those files.

    Raises:
        InvalidInput: An argument is not valid, or the name is `room` or `assistant`.
        ImportError: It has a shell, and the `shell` extra is not installed.
    """

    name: str
    act: Callable[[Turn], Awaitable[object]]
    _: KW_ONLY
    attention: Attention | str = Attention.BROADCAST
    identity: str = ""
    files: str | None = None
    shell: bool = False

    def __post_init__(self) -> None:
        check_author(self.name)
        check_text("the identity", self.identity)
        if not callable(self.act):
            raise InvalidInput(f"seat {self.name!r} needs an async callable")
        if self.attention not in list(Attention):
            raise InvalidInput(
                f"attention {self.attention!r:.40} is not one of: {', '.join(Attention)}"
            )
        if self.files is not None:
            check_namespace(self.files)
        if self.shell and self.files is None:
            raise InvalidInput(f"seat {self.name!r} has a shell, so it needs files=")
        if self.shell and find_spec("bashkit") is None:
            raise ImportError(missing_extra("shell", "A seat's shell"))

    @property
    def tools(self) -> tuple[Tool, ...]:
        """The tools that give its model its files."""
        if self.files is None:
            return ()
        return (*FILE_TOOLS, SHELL_TOOL) if self.shell else FILE_TOOLS

    def is_woken_by(self, message: Message) -> bool:
        """Test a message against this seat's `attention`.

        Args:
            message: A message of the room.

        Returns:
            True if the message gives this seat a turn.
        """
        if message.author == self.name:
            return message.kind is MessageKind.SEATED
        if message.kind in _PRESENCE:
            return self.attention == Attention.PRESENCE
        if not message.is_speech or self.attention == Attention.NONE:
            return False
        return message.to == self.name if message.to else self.attention != Attention.NAMED


@dataclass(frozen=True)
class Person:
    """A person who can visit a room.

    Args:
        name: The name by which they are addressed, and their messages' `user_id`.
        identity: A few words on who this is. Everyone sees them.
        preferences: How they like their summaries. Only the assistant sees this.

    Raises:
        InvalidInput: An argument is not valid, or the name is `room` or `assistant`.
    """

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
    """The limits on one exchange, which closes when it reaches either.

    Args:
        turns: The most turns, of all seats together. By default it is 20 for each seat, and at
            least 50.
        seconds: The longest that the seats may work. It also limits each draft of a summary.

    Raises:
        InvalidInput: A limit is not a number above 0.
    """

    turns: int | None = None
    seconds: float = 600

    def __post_init__(self) -> None:
        if self.turns is not None and (type(self.turns) is not int or self.turns < 1):
            raise InvalidInput(f"turns must be a whole number above 0, not {self.turns!r:.40}")
        if type(self.seconds) not in (int, float) or not 0 < self.seconds < math.inf:
            raise InvalidInput(f"seconds must be a number above 0, not {self.seconds!r:.40}")

    def turns_for(self, seats: int) -> int:
        """Work out the limit on turns.

        Args:
            seats: How many seats the room has.

        Returns:
            `turns`, or the default for that many seats.
        """
        return self.turns or max(_FEWEST_TURNS, _TURNS_PER_SEAT * seats)


class Failure(NamedTuple):
    """An error that a seat or the assistant raised, or a `TimeoutError` if it ran out of time."""

    name: str
    """The seat's name, or `assistant`."""
    error: BaseException
