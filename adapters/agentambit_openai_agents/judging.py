"""One of the SDK's models as a judge."""

from __future__ import annotations

from functools import partial

from agents import ItemHelpers, Model, ModelSettings, ModelTracing

from agentambit.adapting import JudgeLike, async_judge


def judge_of(judge: JudgeLike | Model | None) -> JudgeLike | None:
    return async_judge(partial(_ask, judge)) if isinstance(judge, Model) else judge


async def _ask(model: Model, prompt: str) -> str:
    response = await model.get_response(
        None, prompt, ModelSettings(), [], None, [], ModelTracing.DISABLED,
        previous_response_id=None, conversation_id=None, prompt=None,
    )  # fmt: skip
    return "".join(ItemHelpers.extract_last_text(item) or "" for item in response.output)
