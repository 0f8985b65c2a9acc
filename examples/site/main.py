"""A building site in a room: three agents with tools, three people and one assistant.

It stays open in the workspace that --workspace or AMBIT_WORKSPACE names. Without one, it plays a
day in a temporary folder and exits. Needs the `langchain` extra; see README.md.
"""

import argparse
import asyncio
import os
import signal
import sys
import tempfile
from contextlib import suppress

from langchain.chat_models import init_chat_model
from langchain_core.language_models import BaseChatModel
from scripted import ScriptedModel
from trades import FACTS, TRADES

from agentambit import AmbitError, Workspace
from agentambit.model.values import printable
from agentambit.rooms import Budget, Person, Room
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
    async for message in room.follow(after=room.record()[-1].number - 1):
        to = f" -> {message.to}" if message.to else ""
        detail = message.text or message.reason or ""
        line = f"{message.number:>4}  {message.kind:<8} {message.author + to:<20} {detail}"
        print(printable(line.rstrip()), flush=True)


async def run(ws: Workspace, model: BaseChatModel, once: bool) -> None:
    ws.declare(FACTS, policy="isolated", scope_by=["agent"])
    seats = [
        as_seat(trade.name, model, trade.instructions, trade.tools(ws), identity=trade.identity)
        for trade in TRADES
    ]
    is_scripted = isinstance(model, ScriptedModel)
    budget = Budget() if is_scripted else Budget(turns=9)  # a small model seldom falls silent
    assistant, project = as_assistant(model), os.environ.get("AMBIT_PROJECT") or None
    async with Room(
        ws, "site", goal=GOAL, seats=seats, assistant=assistant, budget=budget, project_id=project
    ) as room:
        narrating = asyncio.create_task(narrate(room))
        if once or (is_scripted and len(room.record()) == 1):
            await a_day_on_site(room)
        if not once:
            print('The room is open until Ctrl-C. Try: ambit room say site "Where do we stand?"')
            sys.stdout.flush()
            await narrating
            await room.quiet()  # raises whatever ended the room
    await narrating

    refused = sum(e.outcome == "conflict" and e.agent_id != "room" for e in ws.audit("rooms"))
    print(f"\nDrafts refused for having missed something: {refused}")
    print(f"Violations: {len(ws.violations())}")
    print(f"materials remembers: {ws.agent('materials').get(f'{FACTS}/delivery')}")
    if room.failures:
        sys.exit(f"{room.failures[0].name} failed: {room.failures[0].error}")


def choose_model(name: str | None, url: str | None) -> BaseChatModel:
    if url:
        key = os.environ.get("MODEL_API_KEY", "none")
        return init_chat_model(
            f"openai:{name or 'local'}", base_url=url, api_key=key, max_tokens=120
        )
    return init_chat_model(name) if name else ScriptedModel()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--workspace",
        default=os.environ.get("AMBIT_WORKSPACE"),
        help="a folder, or a server's URL with an operator's token in AMBIT_TOKEN",
    )
    parser.add_argument("--once", action="store_true", help="play the day and exit")
    parser.add_argument("--model", help="PROVIDER:NAME, or with --model-url just NAME")
    parser.add_argument("--model-url", help="a server with OpenAI's API, such as a local one")
    options = parser.parse_args()
    model, where = choose_model(options.model, options.model_url), options.workspace or ""
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))
    try:
        with (
            suppress(KeyboardInterrupt),
            tempfile.TemporaryDirectory() as spare,
            Workspace.open(where) if "://" in where else Workspace.init(where or spare) as ws,
        ):
            asyncio.run(run(ws, model, options.once or not where))
    except AmbitError as error:
        sys.exit(f"site: {error}")


if __name__ == "__main__":
    main()
