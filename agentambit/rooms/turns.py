"""What a seat, or the assistant, is given when it wakes."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from agentambit import Agent, AmbitError, InvalidInput
from agentambit._util.event_loop import off_loop
from agentambit.documents import Documents, ShellResult, run_shell
from agentambit.rooms.keys import SeatInfo
from agentambit.rooms.members import Person, Seat
from agentambit.rooms.messages import ASSISTANT, Message, MessageKind, Missed, speech
from agentambit.rooms.state import Exchange

if TYPE_CHECKING:
    from agentambit.rooms.turn_scheduler import TurnScheduler


class TurnOver(AmbitError):
    """Nothing was said: the turn has ended, or the exchange has spent its budget."""


class BaseTurn:
    """What a member sees on waking. `record` grows only when its reader is handed more."""

    def __init__(self, scheduler: TurnScheduler, name: str) -> None:
        self._scheduler = scheduler
        self._state = state = scheduler.storage.state
        self._record = state.reading()
        self.name = name
        self.room = scheduler.storage.keys.name
        self.goal = state.goal
        self.now = state.at
        """The workspace's time at the newest message."""
        self.last_read = state.last
        self.exchange_start = state.exchange.first if state.exchange else state.last

    @property
    def record(self) -> Sequence[Message]:
        """Everything read so far, with summaries in place of what they cover."""
        return self._record

    @property
    def seats(self) -> Sequence[SeatInfo]:
        return self._scheduler.roster()

    @property
    def present(self) -> list[Person]:
        """The people who are here, without their preferences."""
        people = self._state.people.items()
        return [Person(name, identity=each.identity) for name, each in people if each.here]


class Turn(BaseTurn):
    """What a seat's `act` is given: the room as it has read it, and the means to speak.

    The room makes it. It has the seat's `name`, the `room` and its `goal`, the `record`, the
    `seats` and the people `present`.

    Args:
        scheduler: The room's turn scheduler.
        seat: The seat, kept as an attribute.
        memory: The seat's own handle, likewise.
    """

    def __init__(self, scheduler: TurnScheduler, seat: Seat, memory: Agent) -> None:
        super().__init__(scheduler, memory.agent_id)
        self.seat, self.workspace = seat, scheduler.storage.workspace
        self.memory = memory
        """This seat's own Ambit handle, for facts that must outlast a summary."""
        self._has_spoken = False

    @cached_property
    def files(self) -> Documents:
        """The seat's files. Raises `InvalidInput` if it has none."""
        if self.seat.files is None:
            raise InvalidInput(f"seat {self.name!r} has no files: give it Seat(files=...)")
        return Documents(self.memory, self.seat.files)

    async def shell(self, command: str, folder: str = "") -> ShellResult:
        """Run a command over the seat's files, and commit what it changes as the seat's writes.

        Args:
            command: A bash command or script.
            folder: Give the shell only this folder's files.

        Returns:
            What it printed, its exit status and the receipts of its changes.

        Raises:
            InvalidInput: The seat has no shell, or the command passed a limit.
            Blocked: The policy refused a change, so none was made.
        """
        if not self.seat.shell:
            raise InvalidInput(f"seat {self.name!r} has no shell: give it Seat(shell=True)")
        return await off_loop(lambda: run_shell(self.files, command, folder))

    def news(self) -> list[Message]:
        """Read the messages that came since the last one read.

        Returns:
            The messages, oldest first. They now count as read.
        """
        return self._read(self._state.last)

    def can_address(self, name: str) -> bool:
        """Tell whether a message can be addressed to a member.

        Args:
            name: The member's name.

        Returns:
            True for a person that the room knows, or a seat whose attention is not `none`.
        """
        return name in self._scheduler.addressable(name)

    async def say(self, text: str, to: str | None = None) -> Message:
        """Speak in the room, unless something unread came first.

        Args:
            text: What to say.
            to: The one member to address. By default it is the whole room.

        Returns:
            The recorded message.

        Raises:
            Missed: Unread messages came first. They now count as read, so decide again.
            TurnOver: The turn has ended, or the exchange has spent its budget.
            InvalidInput: The text is empty or too long, or `to` cannot be addressed.
        """
        said = speech(MessageKind.SAID, text, to, self._scheduler.addressable(to))
        self._scheduler.permit(self, again=self._has_spoken)
        after = self.last_read
        try:
            message = await self._scheduler.storage.append(self.memory, said, after)
        except Missed:
            self.news()
            raise Missed(self._state.after(after)) from None
        self._scheduler.charge(again=self._has_spoken)
        self._has_spoken = True
        self._read(message.number)
        return message

    def _read(self, upto: int) -> list[Message]:
        messages = self._state.after(self.last_read, upto)
        self._record = self._record.extended(messages)
        self.last_read = max(self.last_read, upto)
        return messages


class SummaryTurn(BaseTurn):
    """What the assistant is given in order to summarise one exchange.

    The room makes it. `covered` holds the messages to summarise, and `covers` their first and last
    number. The assistant returns its summary, or nothing to decline.

    Args:
        scheduler: The room's turn scheduler.
        exchange: The closed exchange.
        person: Who asked the question and will read the summary, kept as an attribute.
    """

    def __init__(self, scheduler: TurnScheduler, exchange: Exchange, person: Person) -> None:
        super().__init__(scheduler, ASSISTANT)
        self.person = person
        self.exchange_start = exchange.first
        last = exchange.next_opened - 1 if exchange.next_opened else self.last_read
        self.covers = exchange.first, last
        self.covered = self._state.after(exchange.first - 1, last)
        """What the summary will stand in for, starting with the person's question."""

    @property
    def preferences(self) -> str:
        return self.person.preferences
