"""Scripted seats and assistants."""

import asyncio

from agentambit.rooms import Missed, Person, Seat

PRIYA = Person("priya", preferences="Lead with the decision.")


async def insist(turn, text, to=None):
    while True:
        try:
            return await turn.say(text, to)
        except Missed:
            pass


def answering(name, **options):
    """A seat that answers each question, which is speech that ends in a question mark, once."""

    async def act(turn):
        for message in reversed(turn.record):
            if message.author == name and message.kind == "said":
                return
            if message.is_speech and message.text.endswith("?"):
                await insist(turn, f"{name} on {message.text[:-1]}")
                return

    return Seat(name, act, **options)


class Listener:
    """A silent seat, or with `reply` an assistant. It keeps its turns, and can be held up."""

    def __init__(self, reply=None, held=False):
        self.turns, self.reply = [], reply
        self.awake, self.go = asyncio.Event(), asyncio.Event()
        if not held:
            self.go.set()

    async def __call__(self, turn):
        self.turns.append(turn)
        self.awake.set()
        await self.go.wait()
        return self.reply


def of_kind(room, kind):
    return [message for message in room.record() if message.kind == kind]


def kinds(messages):
    return [message.kind for message in messages]


async def ask(room, text="Thursday?", person=PRIYA, to=None):
    question = await (await room.visit(person)).say(text, to)
    await room.quiet()
    return question


async def until(room, kind, after=0):
    """Wait as a follower does, so that nothing makes the room look at the store."""
    async with asyncio.timeout(30):
        async for message in room.follow(after):
            if message.kind == kind:
                return message
