"""Scheduling turns: they run in parallel, one for each seat, within the exchange's budget."""

from __future__ import annotations

import asyncio
import inspect
from collections.abc import Awaitable, Callable, Collection
from dataclasses import dataclass
from typing import TypeVar

from agentambit import Agent, InvalidInput, acting_as
from agentambit.rooms.keys import SeatInfo
from agentambit.rooms.members import Attention, Budget, Failure, Seat
from agentambit.rooms.messages import Closing, Message, MessageKind, Missed
from agentambit.rooms.storage import RoomStorage
from agentambit.rooms.turns import BaseTurn, Turn, TurnOver

T = TypeVar("T")
V = TypeVar("V", bound=BaseTurn)


async def perform(act: Callable[[V], Awaitable[T]], turn: V, handle: Agent) -> T:
    """Run a user's callable, so that any Ambit adapter inside it acts as `handle`."""
    ids = {"session_id": handle.session_id, "project_id": handle.project_id}
    with acting_as(agent_id=handle.agent_id, **ids):
        outcome = act(turn)
        if not inspect.isawaitable(outcome):
            raise InvalidInput(f"{turn.name!r} must be an async callable")
        return await outcome


def describe(seat: Seat) -> SeatInfo:
    return SeatInfo(seat.name, Attention(seat.attention), seat.identity)


@dataclass
class _Place:
    seat: Seat
    handle: Agent
    due: int = 0
    """The newest message that has reached this seat."""
    task: asyncio.Task[None] | None = None
    turn: Turn | None = None


class TurnScheduler:
    def __init__(
        self,
        storage: RoomStorage,
        budget: Budget,
        report: Callable[[Failure], None],
        on_change: Callable[[], None],
    ) -> None:
        self.storage = storage
        self.budget = budget
        self.report = report
        self.on_change = on_change
        self.places: dict[str, _Place] = {}
        self.closing = Closing.QUIET
        """Why the exchange will close. No turn starts once it is anything but quiet."""
        self.unheard: int | None = None
        """The first message from outside that came after the budget had run out."""
        self.failed: dict[str, None] = {}
        self.tasks: set[asyncio.Task[None]] = set()
        """Includes cancelled turns that are still winding down."""
        self._spent = 0
        self._timer: asyncio.TimerHandle | None = None

    @property
    def busy(self) -> bool:
        return any(place.task for place in self.places.values())

    def roster(self) -> list[SeatInfo]:
        return [describe(place.seat) for place in self.places.values()]

    def addressable(self, wanted: object) -> Collection[str]:
        """The names that can be addressed, leaving out the people unless `wanted` may be one."""
        seats = {n for n, place in self.places.items() if place.seat.attention != Attention.NONE}
        if not isinstance(wanted, str) or wanted in self.places:
            return seats
        people = self.storage.state.people
        return {wanted} if wanted in people else seats | people.keys()

    def add(self, seat: Seat, handle: Agent) -> None:
        self.places[seat.name] = _Place(seat, handle)

    def remove(self, name: str) -> Agent:
        place = self.places.pop(name)
        self._cancel(place)
        self.on_change()
        return place.handle

    # Waking

    def hear(self, message: Message) -> None:
        reached = [place for place in self.places.values() if place.seat.is_woken_by(message)]
        if reached and self._deserves_a_budget(message) and not self._can_afford():
            self.unheard = self.unheard or message.number
        for place in reached:
            place.due = message.number
            self._wake(place)

    def _deserves_a_budget(self, message: Message) -> bool:
        """Whether a message that comes too late for this exchange gets one of its own.

        Events get one only once in a row, since a seat's own tools may be posting them.
        """
        exchange = self.storage.state.exchange
        if exchange is None or not message.is_speech or message.author in self.storage.state.seats:
            return False
        return message.kind is MessageKind.SAID or not exchange.carried

    def resume(self, exchange: list[Message]) -> None:
        """Wake the seats that an open exchange has reached since they last spoke."""
        for place in self.places.values():
            for message in reversed(exchange):
                if message.is_speech and message.author == place.seat.name:
                    break
                if message.is_speech and place.seat.is_woken_by(message):
                    self._wake(place)
                    break

    def _wake(self, place: _Place) -> None:
        if place.task or not self._can_afford():
            return
        self._spent += 1
        self._start_timer()
        place.task = asyncio.create_task(
            self._take_turn(place), context=self.storage.context.copy()
        )
        self.tasks.add(place.task)
        place.task.add_done_callback(self.tasks.discard)

    async def _take_turn(self, place: _Place) -> None:
        turn = place.turn = Turn(self, place.seat, place.handle)
        error: BaseException | None = None
        try:
            await perform(place.seat.act, turn, place.handle)
        except (Exception, asyncio.CancelledError, SystemExit) as raised:
            error = raised
        if place.turn is not turn:  # the room cancelled it
            return
        place.task = place.turn = None
        if error is not None and not isinstance(error, Missed | TurnOver):
            self._fail(turn.name, error)
        # A seat that let `Missed` through has yet to decide again.
        if isinstance(error, Missed) or place.due > turn.last_read:
            self._wake(place)
        self.on_change()

    def _fail(self, name: str, error: BaseException) -> None:
        self.failed[name] = None
        self.report(Failure(name, error))

    # The budget

    def permit(self, turn: Turn, again: bool) -> None:
        place = self.places.get(turn.name)
        if place is None or place.turn is not turn:
            raise TurnOver(f"nothing was said: this turn of {turn.name!r} is over")
        if again and not self._can_afford():
            raise TurnOver("nothing was said: the exchange has used up its turns")

    def charge(self, again: bool) -> None:
        """Count each message after a turn's first as a turn, or one turn could talk for ever."""
        self._spent += again

    def _can_afford(self) -> bool:
        if self.closing is Closing.QUIET and self._spent >= self.budget.turns_for(len(self.places)):
            self.closing = Closing.TURNS
        return self.closing is Closing.QUIET

    def renew(self) -> None:
        """Start the budget afresh."""
        self.closing, self.unheard, self.failed, self._spent = Closing.QUIET, None, {}, 0
        self._stop_timer()
        if self.busy:
            self._start_timer()

    def halt(self, reason: Closing) -> None:
        """Cancel every turn, and start none until the budget is renewed."""
        self.closing = reason
        if reason is Closing.ABORTED:
            self.unheard = None
        self._stop_timer()
        for place in self.places.values():
            self._cancel(place)
        self.on_change()

    def _cancel(self, place: _Place) -> None:
        if place.task:
            place.task.cancel()
        place.task = place.turn = None

    def _start_timer(self) -> None:
        if self._timer is None:
            self._timer = asyncio.get_running_loop().call_later(self.budget.seconds, self._time_out)

    def _stop_timer(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = None

    def _time_out(self) -> None:
        self._timer = None
        late = [name for name, place in self.places.items() if place.task]
        for name in late:
            self._fail(name, TimeoutError(f"still working after {self.budget.seconds:g} seconds"))
        if late:
            self.halt(Closing.TIME)
