"""A building site in a room: three agents with tools, three people and one assistant.

    python examples/site/main.py                          scripted models, no network
    python examples/site/main.py --model PROVIDER:NAME    a real one, through init_chat_model

Needs the `langchain` extra.
"""

import argparse
import asyncio
import tempfile

from langchain.chat_models import init_chat_model
from scripted import ScriptedModel
from trades import FACTS, TRADES

from agentambit import Workspace
from agentambit.rooms import Person, Room
from agentambit_langchain import as_assistant, as_seat

GOAL = "Run the site: keep the level 2 slab on programme, safely and within budget."
PRIYA = Person("priya", identity="Project manager", preferences="Lead with the decision.")
SAM = Person("sam", identity="Foreman", preferences="A short checklist. I am on my phone.")
LENA = Person("lena", identity="Quantity surveyor", preferences="Figures first.")


async def a_day_on_site(room: Room) -> None:
    sam = await room.visit(SAM)
    await sam.leave()

    priya = await room.visit(PRIYA)
    await priya.say("Can I tell the client Thursday for the pour?")
    await room.quiet()

    await room.post("Wind of 45 mph is now forecast for Friday afternoon.", source="weather")
    await room.quiet()

    sam = await room.visit(SAM)
    print(f"      (sam has {len(sam.catch_up())} messages to catch up on)")
    await sam.say("What do I need ready for Friday?")
    await room.quiet()

    lena = await room.visit(LENA)
    await lena.say("What does moving the pour cost?", to="materials")
    await room.quiet()


async def narrate(room: Room) -> None:
    async for message in room.follow():
        to = f" -> {message.to}" if message.to else ""
        detail = message.text or message.reason or ""
        print(f"{message.number:>4}  {message.kind:<8} {message.author + to:<20} {detail}".rstrip())


async def main(ws: Workspace, model_name: str | None) -> None:
    model = init_chat_model(model_name) if model_name else ScriptedModel()
    ws.declare(FACTS, policy="isolated", scope_by=["agent"])
    seats = [
        as_seat(trade.name, model, trade.instructions, trade.tools(ws), identity=trade.identity)
        for trade in TRADES
    ]
    async with Room(ws, "site", goal=GOAL, seats=seats, assistant=as_assistant(model)) as room:
        narrating = asyncio.create_task(narrate(room))
        await a_day_on_site(room)
    await narrating

    refused = sum(e.outcome == "conflict" and e.agent_id != "room" for e in ws.audit("rooms"))
    print(f"\nDrafts refused for having missed something: {refused}")
    print(f"Violations: {len(ws.violations())}")
    print(f"materials remembers: {ws.agent('materials').get(f'{FACTS}/delivery')}")
    if room.failures:
        raise SystemExit(f"{room.failures[0].name} failed: {room.failures[0].error}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="A building site in a room.")
    parser.add_argument(
        "--model", help="such as openai:NAME; needs that provider's package and key"
    )
    parser.add_argument("--workspace", help="keep the record in this folder, for `ambit room show`")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as spare, Workspace.init(options.workspace or spare) as ws:
        asyncio.run(main(ws, options.model))
