"""One process runs a room at a time.

A record that was never stopped belongs to a live run or to a crashed one, so a newcomer knocks.
That costs an idle room nothing, where a lease would need renewing. A run that was too slow to
answer is still fenced: its next conditional append meets the newcomer's `started`.
"""

from __future__ import annotations

import asyncio
import time
from contextlib import suppress

from agentambit import InvalidInput
from agentambit.rooms.keys import SLOWEST_POLL_SEC, Card, Watch
from agentambit.rooms.ledger import Ledger
from agentambit.rooms.messages import MessageKind, Missed, item

KNOCK_SEC = 4 * SLOWEST_POLL_SEC
_KNOCKING, _ANSWERED = "knocking", "answered"


async def claim(ledger: Ledger, card: Card) -> int:
    """Append `started`, unless a live run answers. Returns its number."""
    started = item(MessageKind.STARTED, text=card.goal, seats=[seat.name for seat in card.seats])
    state, dead = ledger.state, None
    await ledger.catch_up()
    while True:
        if state.run not in (None, dead):
            dead = state.run
            if await _is_answered(ledger):
                raise InvalidInput(
                    f"room {ledger.keys.name!r} is already running; "
                    "use agentambit.rooms.Door to post to it and follow it"
                )
            continue
        with suppress(Missed):
            return (await ledger.append(ledger.host, started, state.last, card)).number


async def _is_answered(ledger: Ledger) -> bool:
    path = ledger.keys.knock
    watch = await ledger.call(Watch, ledger.host)
    await ledger.call(ledger.host.resolve, path, _KNOCKING)
    deadline = time.monotonic() + KNOCK_SEC
    while time.monotonic() < deadline:
        await asyncio.sleep(min(watch.pause, deadline - time.monotonic()))
        if await ledger.call(watch.changed, path) and await _knock(ledger) == _ANSWERED:
            return True
    return False


async def answer_knock(ledger: Ledger) -> None:
    if await _knock(ledger) == _KNOCKING:
        await ledger.call(ledger.host.resolve, ledger.keys.knock, _ANSWERED)


async def _knock(ledger: Ledger) -> object:
    return await ledger.call(ledger.host.get, ledger.keys.knock)
