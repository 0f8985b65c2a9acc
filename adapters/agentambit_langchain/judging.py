"""A LangChain chat model as the judge of `compare: meaning`."""

from __future__ import annotations

from contextvars import Context
from typing import Any

from langchain_core.messages import BaseMessage
from langchain_core.runnables import Runnable

from agentambit.adapting import ChatJudge, JudgeLike

JudgeSource = JudgeLike | Runnable[Any, Any] | None


def judge_of(source: JudgeSource) -> JudgeLike | None:
    """What a binding takes for a `judge=`, which may be a chat model."""
    if not isinstance(source, Runnable):
        return source

    def ask(prompt: str) -> object:
        # An empty context has no run's config, so no notice, stream or callback of the agent's.
        reply = Context().run(source.invoke, prompt, {"run_name": "ambit-judge"})
        return str(reply.text) if isinstance(reply, BaseMessage) else reply

    return ChatJudge(ask)
