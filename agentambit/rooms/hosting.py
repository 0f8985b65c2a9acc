"""Making sure that only one process runs a room at a time, and that others can tell.

A record that was never stopped belongs to a live run or to a crashed one, so a newcomer knocks: it
writes to an entry that a live run answers. That is quicker than waiting for its lease to run
out, which serves only to tell outsiders that it is listening. A run that was too slow to answer is
still fenced: its next conditional append meets the newcomer's `started`.
"""

from __future__ import annotations

import asyncio
import time
from contextlib import suppress

from agentambit import InvalidInput
from agentambit.rooms.keys import SLOWEST_POLL_SEC, Card, Watch
from agentambit.rooms.messages import MessageKind, Missed, item
from agentambit.rooms.storage import RoomStorage

KNOCK_SEC = 4 * SLOWEST_POLL_SEC
RENEW_SEC = 2
LEASE_SEC = 6
_KNOCKING, _ANSWERED = "knocking", "answered"


async def claim(storage: RoomStorage, card: Card) -> int:
    """Append `started`, unless a live run answers. Returns its number."""
    started = item(MessageKind.STARTED, text=card.goal, seats=[seat.name for seat in card.seats])
    state, dead = storage.state, None
    await storage.catch_up()
    while True:
        if state.run not in (None, dead):
            dead = state.run
            if await _is_answered(storage):
                raise InvalidInput(
                    f"room {storage.keys.name!r} is already running; "
                    "use agentambit.rooms.Door to post to it and follow it"
                )
            continue
        with suppress(Missed):
            return (await storage.append(storage.host, started, state.last, card)).number


async def renew(storage: RoomStorage) -> None:
    await storage.call(storage.host.renew_lease, storage.keys.record, LEASE_SEC)


async def release(storage: RoomStorage) -> None:
    await storage.call(storage.host.renew_lease, storage.keys.record, 0)


async def _is_answered(storage: RoomStorage) -> bool:
    path = storage.keys.knock
    watch = await storage.call(Watch, storage.host)
    await storage.call(storage.host.resolve, path, _KNOCKING)
    deadline = time.monotonic() + KNOCK_SEC
    while time.monotonic() < deadline:
        await asyncio.sleep(min(watch.pause, deadline - time.monotonic()))
        if await storage.call(watch.changed, path) and await _knock(storage) == _ANSWERED:
            return True
    return False


async def answer_knock(storage: RoomStorage) -> None:
    if await _knock(storage) == _KNOCKING:
        await storage.call(storage.host.resolve, storage.keys.knock, _ANSWERED)


async def _knock(storage: RoomStorage) -> object:
    return await storage.call(storage.host.get, storage.keys.knock)
