"""Under any schedule, every agent message was written by someone who had read all before it."""

import asyncio
import random
import sys
from itertools import pairwise

import pytest

from agentambit.rooms import Budget, Door, Person, Room
from tests.rooms import schedule
from tests.rooms.schedule import dawdle, fingerprint, random_assistant, random_seat


def random_room(workspace, chance):
    return Room(
        workspace,
        "site",
        seats=[random_seat(f"s{n}", chance) for n in range(chance.randint(3, 5))],
        assistant=random_assistant(chance),
        budget=Budget(turns=chance.randint(4, 20)),
    )


async def disturb(room, chance):
    await dawdle(chance)
    roll = chance.random()
    if roll < 0.6:
        visit = await room.visit(Person(chance.choice(["priya", "sam", "lena"])))
        await (
            visit.leave() if roll < 0.1 else visit.say("When?", chance.choice([None, None, "s1"]))
        )
    elif roll < 0.7:
        await room.post("Tick", source="timer")
    elif roll < 0.8:
        seatings = [m.kind for m in room.record() if m.kind in ("seated", "unseated")]
        seated = seatings[-1:] == ["seated"]
        await (room.unseat("s9") if seated else room.seat(random_seat("s9", chance)))
    else:
        await (room.abort() if roll < 0.85 else room.quiet())


def check(workspace, room):
    record = Door(workspace.agent("judge"), "site").read()
    assert record == room.record()
    assert [message.number for message in record] == list(range(1, len(record) + 1))
    by_agents = [
        message
        for message in record
        if message.kind in ("said", "summary")
        and message.author not in ("priya", "sam", "lena", "remote")
    ]
    for message in by_agents:
        assert message.text == fingerprint(record[: message.number - 1]), message

    exchanges = [message.covers for message in record if message.kind == "closed"]
    assert all(earlier[1] < later[0] for earlier, later in pairwise(exchanges))
    owed = [message.covers[0] for message in record if message.owes_summary]
    paid = [message.covers[0] for message in record if message.kind in ("summary", "skipped")]
    assert sorted(paid) == owed
    assert {type(failure.error) for failure in room.failures} <= {ZeroDivisionError}
    assert workspace.violations() == []
    # Without speech and refusals, the schedule would have shown nothing.
    assert by_agents
    assert any(event.outcome == "conflict" for event in workspace.audit("rooms"))


@pytest.mark.parametrize("seed", range(6))
async def test_in_one_process(file_ws, seed):
    chance = random.Random(seed)
    room = random_room(file_ws, chance)
    for _ in range(2):  # the first run stops in the middle of things
        async with room:
            for _ in range(15):
                await disturb(room, chance)
    async with room:
        await room.quiet()
    check(file_ws, room)


@pytest.mark.parametrize("seed", range(2))
async def test_with_two_processes(local_ws, seed):
    chance = random.Random(seed)
    async with random_room(local_ws, chance) as room:
        other = await asyncio.create_subprocess_exec(
            *(sys.executable, schedule.__file__, local_ws.location, str(seed)),
            stdout=asyncio.subprocess.PIPE,
        )
        await other.stdout.readline()
        for _ in range(40):
            await disturb(room, chance)
        assert await other.wait() == 0
        await room.quiet()
    assert sum(message.author == "scout" for message in room.record()) == 15
    check(local_ws, room)
