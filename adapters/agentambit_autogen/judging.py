"""One of AutoGen's model clients as the judge of `compare: meaning`."""

from __future__ import annotations

from functools import partial

from autogen_core.models import ChatCompletionClient, UserMessage

from agentambit.adapting import JudgeLike, async_judge

JudgeSource = JudgeLike | ChatCompletionClient | None


def judge_of(source: JudgeSource) -> JudgeLike | None:
    """What a binding takes for a `judge=`."""
    if isinstance(source, ChatCompletionClient):
        return async_judge(partial(_ask, source))
    return source


async def _ask(client: ChatCompletionClient, prompt: str) -> object:
    return (await client.create([UserMessage(content=prompt, source="user")])).content
