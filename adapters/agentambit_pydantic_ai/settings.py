"""What a part passes on to others: a binding for its tools, and a model as its judge."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

from pydantic_ai.direct import model_request
from pydantic_ai.messages import ModelRequest
from pydantic_ai.models import Model

from agentambit.adapting import Binding, JudgeLike, Settings, async_judge

Lender = Callable[[Settings], Binding]


def new_lender() -> Lender:
    """Makes the bindings from which tools inherit. Their namespace is never declared."""
    return lru_cache(maxsize=256)(lambda given: given.bind("pydantic-ai-unused"))


def judge_of(judge: JudgeLike | Model | None) -> JudgeLike | None:
    return async_judge(partial(_ask, judge)) if isinstance(judge, Model) else judge


async def _ask(model: Model, prompt: str) -> Any:
    return (await model_request(model, [ModelRequest.user_text_prompt(prompt)])).text
