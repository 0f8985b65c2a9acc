"""What a host calls: starting a room, letting people in, and changing its seats."""

from __future__ import annotations

import asyncio
import logging
from collections import deque
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import suppress
from typing import Self

from agentambit import AmbitError, InvalidInput, Workspace
from agentambit.rooms import hosting
from agentambit.rooms.keys import Card, Keys
from agentambit.rooms.members import Budget, Failure, Person, Seat
from agentambit.rooms.messages import (
    Closing,
    Message,
    MessageKind,
    Missed,
    check_author,
    check_text,
    item,
)
from agentambit.rooms.run import Run
from agentambit.rooms.summaries import Assistant
from agentambit.rooms.turn_scheduler import describe
from agentambit.rooms.visits import Visit

log = logging.getLogger("agentambit")

_DEFAULT_BUDGET = Budget()
_FAILURES_KEPT = 100


class Room:
    """A conversation among agents and people, which runs inside `async with`.

    Entering it again, in any process, resumes it from its record. Entering raises `InvalidInput` if
    it is running already. So do the methods that need a running room, when it is not.

    Args:
        workspace: Where the record is kept.
        name: The room's name within its project. It cannot hold a slash.
        goal: What the room is for. Every member is shown it.
        seats: The agents that it starts with.
        assistant: An async callable that is given a `SummaryTurn` and returns a summary, or None to
            decline. Without one there are no summaries.
        budget: The limits on each exchange.
        project_id: The project. By default it comes from `acting_as`.
        on_failure: Is called with each `Failure` of a seat or the assistant.

    Raises:
        InvalidInput: An argument is not valid, or two seats have the same name.
    """

    def __init__(
        self,
        workspace: Workspace,
        name: str,
        *,
        goal: str = "",
        seats: Iterable[Seat] = (),
        assistant: Assistant | None = None,
        budget: Budget = _DEFAULT_BUDGET,
        project_id: str | None = None,
        on_failure: Callable[[Failure], object] | None = None,
    ) -> None:
        check_text("the goal", goal)
        if assistant is not None and not callable(assistant):
            raise InvalidInput("the assistant must be an async callable")
        if not isinstance(budget, Budget):
            raise InvalidInput("the budget is written Budget(turns=..., seconds=...)")
        self.name, self.goal = name, goal
        self._keys = Keys(name)
        self._workspace, self._project_id = workspace, project_id
        self._assistant, self._budget, self._on_failure = assistant, budget, on_failure
        self._visits: dict[str, Visit] = {}
        self._seats: dict[str, Seat] = {}
        for seat in seats:
            self._check_vacant(seat)
            self._seats[seat.name] = seat
        self._first_seats = dict(self._seats)
        self._failures: deque[Failure] = deque(maxlen=_FAILURES_KEPT)
        self._latest: Run | None = None

    async def __aenter__(self) -> Self:
        seats = dict(self._first_seats)
        run = Run(
            self._workspace, self._keys, self._project_id, seats,
            self._assistant, self._budget, self._report,
        )  # fmt: skip
        try:
            await run.start(self._card(seats.values()))
        except BaseException:
            run.storage.close()
            raise
        self._latest, self._seats, self._visits = run, seats, {}
        return self

    async def __aexit__(self, *_: object) -> None:
        """Cancel what is running. An open exchange and owed summaries wait for the next start."""
        run = self._started()
        try:
            await run.stop()
            if run.fault is None:
                async with run.roster_lock:
                    await self._sign_off(run)
        finally:
            run.storage.close()

    async def _sign_off(self, run: Run) -> None:
        storage, started = run.storage, run.state.run
        added = [name for name in self._seats if name not in self._first_seats]
        card = self._card(seat for seat in self._seats.values() if seat.name not in added)
        farewells = deque(
            [
                *(
                    (visit.handle, MessageKind.LEFT)
                    for visit in self._visits.values()
                    if visit.active
                ),
                *((storage.member(name), MessageKind.UNSEATED) for name in added),
                (storage.host, MessageKind.STOPPED),
            ]
        )
        await hosting.release(storage)
        # Each is conditional, so that a run which has been replaced signs nobody off.
        while farewells and run.state.run == started:
            author, kind = farewells[0]
            with suppress(Missed):
                new_card = card if kind is MessageKind.UNSEATED else None
                await storage.append(author, item(kind), run.state.last, new_card)
                farewells.popleft()

    def record(self, after: int = 0) -> list[Message]:
        """Read the room's record, with no message replaced by a summary.

        Args:
            after: Only messages with a higher number than this.

        Returns:
            The messages, oldest first.
        """
        return self._started().state.after(after)

    async def follow(self, after: int = 0) -> AsyncIterator[Message]:
        """Read the room's record, and then wait for each new message until the room stops.

        Args:
            after: Only messages with a higher number than this.

        Yields:
            The messages, in order.
        """
        run = self._started()
        while True:
            while messages := run.state.after(after):
                after = messages[-1].number
                for message in messages:
                    yield message
            if not run.running:
                return
            await run.changed.wait()

    @property
    def failures(self) -> list[Failure]:
        """The latest failures of seats and of the assistant, oldest first."""
        return list(self._failures)

    async def quiet(self) -> None:
        """Wait until no seat is working, the exchange is closed, and the assistant is done."""
        run = self._running()
        await run.storage.catch_up()
        while run.running and not run.is_quiet:
            await run.changed.wait()
        run.check()

    async def abort(self) -> None:
        """Cancel every turn and close the exchange. What was said is still summarised."""
        run = self._running()
        exchange = run.state.exchange
        run.scheduler.halt(Closing.ABORTED)
        while run.running and exchange and run.state.exchange is exchange:
            await run.changed.wait()

    async def post(self, text: str, to: str | None = None, *, source: str = "system") -> Message:
        """Report an event, from a timer or another system. Nobody is owed a summary for it.

        Args:
            text: What happened.
            to: The one member to address. By default it is the whole room.
            source: The name to record as its author.

        Returns:
            The recorded message.

        Raises:
            InvalidInput: The text is empty or too long, `to` cannot be addressed, or `source` is a
                seat's name.
        """
        check_author(source)
        self._check_no_seat(source)
        run = self._running()
        return await run.speak(run.storage.member(source), MessageKind.EVENT, text, to)

    async def visit(self, person: Person) -> Visit:
        """Let a person into the room.

        Args:
            person: Who arrives.

        Returns:
            The visit through which they speak. One who is here already gets the same visit.

        Raises:
            InvalidInput: The name is taken by a seat, or by a person here with another identity.
            Blocked: The person is not a member of the `rooms` namespace.
        """
        if not isinstance(person, Person):
            raise InvalidInput(f"a visitor is written Person(name), not {person!r:.60}")
        run = self._running()
        async with run.roster_lock:
            run.check()
            self._check_no_seat(person.name)
            visit = self._visits.get(person.name)
            if visit is None or not visit.active:
                visit = self._visits[person.name] = await Visit.begin(run, person)
            elif visit.person.identity != person.identity:
                raise InvalidInput(f"{person.name!r} is here already, with another identity")
            else:
                await run.storage.keep_preferences(person.name, person.preferences)
                visit.person = person
            return visit

    async def seat(self, seat: Seat) -> None:
        """Add a seat until the room stops, and wake it.

        Args:
            seat: The new seat.

        Raises:
            InvalidInput: Its name is taken by a seat, or by a person who is here.
            Blocked: The agent is not a member of the `rooms` namespace.
        """
        run = self._running()
        async with run.roster_lock:
            run.check()
            self._check_vacant(seat)
            handle = await run.storage.admit(seat.name)
            self._seats[seat.name] = seat
            seated = item(MessageKind.SEATED, identity=seat.identity)
            card = self._card(self._seats.values())
            try:
                await asyncio.shield(run.storage.append(handle, seated, card=card))
            except AmbitError:
                del self._seats[seat.name]
                raise

    async def unseat(self, name: str) -> None:
        """Remove a seat and cancel its turn. What it has said still counts.

        Args:
            name: The seat's name.

        Raises:
            InvalidInput: There is no such seat.
        """
        run = self._running()
        async with run.roster_lock:
            run.check()
            if name not in run.scheduler.places:
                raise InvalidInput(f"there is no seat {name!r:.60} in room {self.name!r}")
            del self._seats[name]
            handle, card = run.scheduler.remove(name), self._card(self._seats.values())
            # Shielded, since a seat that unseats itself has just been cancelled.
            await asyncio.shield(run.storage.append(handle, item(MessageKind.UNSEATED), card=card))

    def _started(self) -> Run:
        if self._latest is None:
            raise InvalidInput(f"room {self.name!r} has not been started: use `async with`")
        return self._latest

    def _running(self) -> Run:
        run = self._started()
        run.check()
        return run

    def _report(self, failure: Failure) -> None:
        self._failures.append(failure)
        log.error("%r failed in room %r", failure.name, self.name, exc_info=failure.error)
        if self._on_failure:
            try:
                self._on_failure(failure)
            except Exception:
                log.exception("an on_failure callback failed")

    def _check_no_seat(self, name: str) -> None:
        if name in self._seats:
            raise InvalidInput(f"the name {name!r} is taken by a seat in room {self.name!r}")

    def _check_vacant(self, seat: Seat) -> None:
        if not isinstance(seat, Seat):
            raise InvalidInput(f"a seat is written Seat(name, act), not {seat!r:.60}")
        self._check_no_seat(seat.name)
        if seat.name in self._visits and self._visits[seat.name].active:
            raise InvalidInput(f"the name {seat.name!r} is taken by a person in room {self.name!r}")

    def _card(self, seats: Iterable[Seat]) -> Card:
        return Card(self.goal, [describe(seat) for seat in seats])
