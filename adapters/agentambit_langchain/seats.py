"""A chat model in a room: as a seat with instructions and tools, or as the assistant."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from langchain.agents import create_agent
from langchain.agents.middleware import AgentMiddleware, AgentState
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AnyMessage, HumanMessage, SystemMessage
from langchain_core.tools import BaseTool
from langgraph.runtime import Runtime

from agentambit.rooms import Assistant, Attention, Seat, SummaryTurn, Turn
from agentambit.rooms.prompts import converse, news_prompt, spoken, summary_prompt
from agentambit_langchain.tools import seat_tools

_MOST_STEPS = 75
"""Of the graph, which takes three for each round of tool calls."""


@dataclass
class _Context:
    turn: Turn


class _News(AgentMiddleware[AgentState[Any], _Context, Any]):
    """Before each model call, hand over what was said while the tools ran."""

    async def abefore_model(
        self, state: AgentState[Any], runtime: Runtime[_Context]
    ) -> dict[str, Any] | None:
        news = runtime.context.turn.news()
        return {"messages": [HumanMessage(news_prompt(news))]} if news else None


def as_seat(
    name: str,
    model: BaseChatModel,
    instructions: str = "",
    tools: Sequence[BaseTool | Callable[..., Any]] = (),
    *,
    attention: Attention | str = Attention.BROADCAST,
    identity: str = "",
    files: str | None = None,
    shell: bool = False,
) -> Seat:
    """Seat a chat model in a room. Its final reply is what it says, and its tool calls stay out.

    Args:
        name: The seat's name.
        model: The chat model.
        instructions: Its system prompt.
        tools: Its tools.
        attention: What wakes the seat.
        identity: How the room describes it to the others.
        files: The namespace of its files, for which it is given tools. Seats may share one.
        shell: Whether it also gets an in-memory shell over them.
    """

    def agent_with(*file_tools: BaseTool) -> Any:
        return create_agent(
            model,
            [*tools, *file_tools],
            system_prompt=instructions or None,
            middleware=[_News()],
            context_schema=_Context,
            checkpointer=False,
        )

    without_files = agent_with()

    async def act(turn: Turn) -> None:
        graph = agent_with(*seat_tools(turn)) if turn.seat.files else without_files
        conversation: list[AnyMessage] = []

        async def ask(prompt: str) -> str:
            state = await graph.ainvoke(
                {"messages": [*conversation, HumanMessage(prompt)]},
                {"recursion_limit": _MOST_STEPS},
                context=_Context(turn),
            )
            conversation[:] = state["messages"]
            return conversation[-1].text

        await converse(turn, ask)

    return Seat(name, act, attention=attention, identity=identity, files=files, shell=shell)


def as_assistant(model: BaseChatModel, instructions: str = "") -> Assistant:
    """Make a chat `model`, with these `instructions`, the writer of a room's summaries."""
    system = [SystemMessage(instructions)] if instructions else []

    async def summarise(turn: SummaryTurn) -> str | None:
        reply = await model.ainvoke([*system, HumanMessage(summary_prompt(turn))])
        return spoken(reply.text)

    return summarise
