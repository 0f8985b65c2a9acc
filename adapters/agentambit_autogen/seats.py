"""An AutoGen agent as a seat in a room."""

from __future__ import annotations

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from weakref import WeakKeyDictionary

from autogen_agentchat.agents import AssistantAgent
from autogen_agentchat.base import ChatAgent
from autogen_agentchat.messages import TextMessage, ToolCallSummaryMessage
from autogen_core import CancellationToken
from autogen_core.tools import StaticWorkbench

from agentambit import InvalidInput
from agentambit.rooms import Attention, Seat, Turn
from agentambit.rooms.prompts import converse
from agentambit_autogen.internals import private
from agentambit_autogen.tools import seat_tools

_MOST_TOOL_ROUNDS = 25
_in_use: WeakKeyDictionary[ChatAgent, asyncio.Lock] = WeakKeyDictionary()
"""An agent has one context, so its turns in two rooms must not overlap."""


@contextmanager
def _given_files(agent: ChatAgent, turn: Turn) -> Iterator[None]:
    """Add the seat's file tools for one turn. AutoGen takes tools only in its constructor."""
    if not (tools := seat_tools(turn)):
        yield
        return
    own = private(agent, "_workbench")
    vars(agent)["_workbench"] = [*own, StaticWorkbench([*tools])]
    try:
        yield
    finally:
        vars(agent)["_workbench"] = own


def as_seat(
    agent: ChatAgent,
    *,
    attention: Attention | str = Attention.BROADCAST,
    identity: str | None = None,
    files: str | None = None,
    shell: bool = False,
) -> Seat:
    """Seat an AutoGen agent in a room. Its final reply is what it says.

    Args:
        agent: The agent, which is reset before each turn.
        attention: What wakes the seat.
        identity: How the room describes it to the others.
        files: The namespace of its files, for which it is given tools. Seats may share one.
        shell: Whether it also gets an in-memory shell over them.
    """

    if files is not None and not isinstance(agent, AssistantAgent):
        raise InvalidInput("only an AssistantAgent can be given files, since they come as tools")

    async def act(turn: Turn) -> None:
        cancellation = CancellationToken()

        async def ask(prompt: str) -> str:
            messages = [TextMessage(source="room", content=prompt)]
            for _ in range(_MOST_TOOL_ROUNDS):
                reply = (await agent.on_messages(messages, cancellation)).chat_message
                # By default an agent stops at its tools' raw output, which is not for the room.
                if not isinstance(reply, ToolCallSummaryMessage):
                    return reply.to_text()
                messages = []
            raise RuntimeError(f"no reply after {_MOST_TOOL_ROUNDS} rounds of tool calls")

        async with _in_use.setdefault(agent, asyncio.Lock()):
            try:
                await agent.on_reset(cancellation)
                with _given_files(agent, turn):
                    await converse(turn, ask)
            except asyncio.CancelledError:
                cancellation.cancel()
                raise

    identity = agent.description if identity is None else identity
    return Seat(agent.name, act, attention=attention, identity=identity, files=files, shell=shell)
