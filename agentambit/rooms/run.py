"""One run of a room: it follows the record, wakes seats, and closes exchanges."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress

from agentambit import Agent, AmbitError, InvalidInput, Unavailable, Workspace
from agentambit.rooms import hosting
from agentambit.rooms.keys import SLOWEST_POLL_SEC, Card, Keys, Watch
from agentambit.rooms.members import Budget, Failure, Seat
from agentambit.rooms.messages import Closing, Message, MessageKind, Missed, item, speech
from agentambit.rooms.storage import RoomStorage
from agentambit.rooms.summaries import Assistant, Summaries
from agentambit.rooms.turn_scheduler import TurnScheduler

log = logging.getLogger("agentambit")

_MOST_RESTARTS = 3
"""An exchange that keeps bringing the process down is closed instead of resumed."""
_WIND_DOWN_SEC = 5


class Run:
    """One run of a room, from its start to its stop.

    `seats` is the room's own roster: a `seated` message admits only a name that is on it.
    """

    def __init__(
        self,
        workspace: Workspace,
        keys: Keys,
        project_id: str | None,
        seats: Mapping[str, Seat],
        assistant: Assistant | None,
        budget: Budget,
        report: Callable[[Failure], None],
    ) -> None:
        self.storage = RoomStorage(workspace, keys, project_id, self._hear)
        self.state = self.storage.state
        self.scheduler = TurnScheduler(self.storage, budget, report, self._stir)
        self.running = False
        self.fault: AmbitError | None = None
        """What ended the run, if its host did not."""
        self.changed = asyncio.Event()
        """Set, and then replaced, whenever anything happens."""
        self.roster_lock = asyncio.Lock()
        self._seats = seats
        self._summaries = Summaries(self.scheduler, assistant) if assistant else None
        self._tasks: list[asyncio.Task[None]] = []

    @property
    def is_quiet(self) -> bool:
        drafting = self._summaries and self._summaries.task
        return not (self.scheduler.busy or self.state.exchange or drafting)

    async def start(self, card: Card) -> None:
        await self.storage.declare()
        for seat in self._seats.values():
            self.scheduler.add(seat, await self.storage.admit(seat.name))
        watch = await self.storage.call(Watch, self.storage.host)
        await hosting.renew(self.storage)
        started = await hosting.claim(self.storage, card)
        self.running = True
        self._tasks = [
            asyncio.create_task(self._repeat(self._keep_lease)),
            asyncio.create_task(self._repeat(self._close_when_settled)),
            asyncio.create_task(self._repeat(lambda: self._listen(watch))),
        ]
        if self.state.run != started:
            return self._give_way()
        if self._summaries:
            self._summaries.start()
        exchange = self.state.exchange
        if exchange and exchange.restarts > _MOST_RESTARTS:
            self.scheduler.halt(Closing.INTERRUPTED)
        elif exchange:
            self.scheduler.resume(self.state.after(exchange.first - 1))

    def check(self) -> None:
        if not self.running:
            raise self.fault or InvalidInput(f"room {self.storage.keys.name!r} has stopped")

    async def speak(self, author: Agent, kind: MessageKind, text: str, to: str | None) -> Message:
        self.check()
        said = speech(kind, text, to, self.scheduler.addressable(to))
        return await self.storage.append(author, said)

    async def stop(self) -> None:
        self._end()
        await asyncio.wait([*self._tasks, *self.scheduler.tasks], timeout=_WIND_DOWN_SEC)

    def _end(self, fault: AmbitError | None = None) -> None:
        if not self.running:
            return
        if fault:
            log.error("room %r has stopped: %s", self.storage.keys.name, fault)
        self.running, self.fault = False, fault
        if self._summaries and self._summaries.task:
            self._tasks.append(self._summaries.task)
        for task in self._tasks:
            task.cancel()
        self.scheduler.halt(Closing.ABORTED)

    def _give_way(self) -> None:
        self._end(Unavailable(f"another process has taken over room {self.storage.keys.name!r}"))

    def _stir(self) -> None:
        self.changed.set()
        self.changed = asyncio.Event()

    def _hear(self, message: Message) -> None:
        self._stir()
        if not self.running:
            return
        scheduler, exchange, name = self.scheduler, self.state.exchange, message.author
        if message.kind is MessageKind.STARTED:
            return self._give_way()
        if (
            message.kind is MessageKind.SEATED
            and name in self._seats
            and name not in scheduler.places
        ):
            scheduler.add(self._seats[name], self.storage.member(name))
        elif message.kind is MessageKind.CLOSED:
            scheduler.renew()
            if self._summaries:
                self._summaries.start()
            if exchange:
                scheduler.resume(self.state.after(exchange.first - 1))
        elif exchange and exchange.owner and exchange.first == message.number:
            scheduler.renew()
        scheduler.hear(message)

    async def _repeat(self, step: Callable[[], Awaitable[None]]) -> None:
        """Repeat a step, riding out a workspace that is unreachable for a while."""
        outage = False
        while True:
            try:
                await step()
                outage = False
            except Unavailable as error:
                if not outage:
                    log.warning("room %r is waiting: %s", self.storage.keys.name, error)
                outage = True
                await asyncio.sleep(SLOWEST_POLL_SEC)
            except AmbitError as error:
                return self._end(error)

    async def _close_when_settled(self) -> None:
        scheduler, exchange, last = self.scheduler, self.state.exchange, self.state.last
        if scheduler.busy or exchange is None:
            if not scheduler.busy:
                scheduler.renew()
            await self.changed.wait()
            return
        covered = max(exchange.first, scheduler.unheard - 1) if scheduler.unheard else last
        answers = exchange.answers - sum(map(self.state.is_answer, self.state.after(covered)))
        closed = item(
            MessageKind.CLOSED,
            to=exchange.owner,
            covers=(exchange.first, covered),
            reason=scheduler.closing.value,
            failed=list(scheduler.failed),
            owes_summary=bool(self._summaries and exchange.owner and answers > 1),
        )
        with suppress(Missed):
            await self.storage.append(self.storage.host, closed, last)

    async def _keep_lease(self) -> None:
        await hosting.renew(self.storage)
        await asyncio.sleep(hosting.RENEW_SEC)

    async def _listen(self, watch: Watch) -> None:
        """Poll the store once, which is the only way to notice other processes' writes."""
        await asyncio.sleep(watch.pause)
        storage, keys, cursor = self.storage, self.storage.keys, watch.cursor
        try:
            if changed := await storage.poll(watch):
                await storage.drop_removed()
            if keys.knock in changed:
                await hosting.answer_knock(storage)
        except Unavailable:
            watch.cursor = cursor
            raise
