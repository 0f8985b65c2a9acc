"""A CrewAI agent as a seat in a room."""

from __future__ import annotations

from contextlib import nullcontext

from crewai import Agent
from crewai.utilities.types import LLMMessage

from agentambit.rooms import Attention, Seat, Turn
from agentambit.rooms.prompts import converse
from agentambit_crewai.tools import seat_tools

try:
    from crewai.agent.spreadsheet_inputs import no_spreadsheet_urls
except ModuleNotFoundError:  # a version that downloads no spreadsheets
    no_spreadsheet_urls = nullcontext  # type: ignore[assignment]


def as_seat(
    agent: Agent,
    name: str | None = None,
    *,
    attention: Attention | str = Attention.BROADCAST,
    identity: str | None = None,
    files: str | None = None,
    shell: bool = False,
) -> Seat:
    """Seat a CrewAI agent in a room. Its final answer is what it says.

    Args:
        agent: The agent.
        name: The seat's name. By default, the agent's role.
        attention: What wakes the seat.
        identity: How the room describes it to the others.
        files: The namespace of its files, for which it is given tools. Seats may share one.
        shell: Whether it also gets an in-memory shell over them.
    """

    async def act(turn: Turn) -> None:
        conversation: list[LLMMessage] = []
        speaker = agent
        if file_tools := seat_tools(turn):  # the app's agent may also work outside this room
            speaker = agent.model_copy(update={"tools": [*(agent.tools or ()), *file_tools]})

        async def ask(prompt: str) -> str:
            conversation.append({"role": "user", "content": prompt})
            # CrewAI downloads spreadsheets linked in its input, which here is other people's text.
            with no_spreadsheet_urls():
                output = await speaker.kickoff_async(list(conversation))
            conversation[:] = [each for each in output.messages if each["role"] != "system"]
            conversation.append({"role": "assistant", "content": output.raw})
            return output.raw

        await converse(turn, ask)

    identity = agent.goal if identity is None else identity
    return Seat(
        name or agent.role.strip(),
        act,
        attention=attention,
        identity=identity,
        files=files,
        shell=shell,
    )
