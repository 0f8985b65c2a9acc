"""Random members. Each agent message carries the fingerprint of all that its author had read.

Run as a program, this is the second process: agents and people who come in by the door.
"""

import asyncio
import random
import sys
import time
from hashlib import sha256

from agentambit import Workspace
from agentambit.rooms import Door, Missed, Seat


def fingerprint(messages):
    """A summary counts for the messages that it covers."""
    numbers = {message.number for message in messages}
    for message in messages:
        if message.kind == "summary":
            numbers.update(range(message.covers[0], message.covers[1] + 1))
    return "read " + sha256(repr(sorted(numbers)).encode()).hexdigest()


async def dawdle(chance):
    await asyncio.sleep(chance.choice([0, 0, 0.001, 0.004]))


def random_seat(name, chance):
    async def act(turn):
        seen = list(turn.record)
        while chance.random() < 0.65:
            await dawdle(chance)
            if chance.random() < 0.05:
                raise ZeroDivisionError
            if chance.random() < 0.2:
                seen += turn.news()
            to = chance.choice([None, None, "s0"])
            try:
                seen.append(await turn.say(fingerprint(seen), to))
            except Missed as missed:
                if chance.random() < 0.2:
                    raise
                seen += missed.messages

    return Seat(name, act, attention=chance.choice(["named", "broadcast", "broadcast", "presence"]))


def random_assistant(chance):
    async def summarise(turn):
        await dawdle(chance)
        return fingerprint(turn.record) if chance.random() < 0.8 else None

    return summarise


def outsider(workspace, chance, messages):
    scout, person = (Door(workspace.agent(name), "site") for name in ("scout", "remote"))
    seen = scout.read()
    print("ready", flush=True)
    while messages:
        time.sleep(chance.choice([0, 0, 0.002, 0.01]))
        if chance.random() < 0.1:
            person.say("From afar?")
        try:
            scout.say(fingerprint(seen), after=seen[-1].number)
            seen += scout.read(seen[-1].number)
            messages -= 1
        except Missed as missed:
            seen += missed.messages


if __name__ == "__main__":
    outsider(Workspace.open(sys.argv[1]), random.Random(sys.argv[2]), messages=15)
