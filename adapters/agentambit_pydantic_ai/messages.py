"""What a message history says: which of a person's turns it is in, and what a model has."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pydantic_ai import RunContext
from pydantic_ai.messages import (
    DataCapabilityPart,
    ModelMessage,
    ModelResponse,
    ModelSource,
    ToolReturnPart,
    UserPromptPart,
)

from agentambit.adapting import render
from agentambit.model.names import digest


@dataclass(kw_only=True)
class NoticePart(DataCapabilityPart[str], namespace="ambit", name="notices", tag="memory_notices"):
    """Notices for a model. They quote what agents wrote, so they go as data."""


def notice_part(notices: Sequence[str]) -> NoticePart:
    return NoticePart(content=render((), notices), source=ModelSource("agents' shared memory"))


def name_of(message: ModelMessage) -> str:
    """Names a message alike in every process, and however the history around it is trimmed."""
    return digest(message.run_id, message.timestamp and message.timestamp.timestamp())


def turn_of(ctx: RunContext[Any], history: Sequence[ModelMessage]) -> str:
    """Name the person's turn that a run answers, by the message before it if there is one.

    So runs that branch from one `history` share a turn, as do those that resume it with no prompt.
    """
    first_run = ctx.run_id
    if ctx.prompt is None:
        at = max((at for at, each in enumerate(ctx.messages) if _is_a_persons(each)), default=0)
        history = ctx.messages[:at]
        first_run = (ctx.messages[0].run_id if ctx.messages else None) or first_run
    return name_of(history[-1]) if history else digest(first_run)


def _is_a_persons(message: ModelMessage) -> bool:
    kinds = {type(part) for part in message.parts}
    return UserPromptPart in kinds and ToolReturnPart not in kinds


def last_response(messages: Sequence[ModelMessage]) -> int:
    """Where the response is that made the running tool calls, or -1."""
    places = reversed(range(len(messages)))
    return next((at for at in places if isinstance(messages[at], ModelResponse)), -1)


def text_of(messages: Sequence[ModelMessage]) -> str:
    """All the text in some messages, tool calls and their results included."""
    return "\n".join(text for message in messages for text in _texts(message.parts))


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, Mapping | list | tuple):
        for each in value.values() if isinstance(value, Mapping) else value:
            yield from _texts(each)
    elif hasattr(value, "args_as_dict"):
        yield from _texts(value.args_as_dict())
    elif hasattr(value, "content"):
        yield from _texts(value.content)
    elif value is not None and not hasattr(value, "media_type"):
        yield str(value)
