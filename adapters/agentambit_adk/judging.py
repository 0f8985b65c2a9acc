"""One of ADK's models as the judge of `compare: meaning`."""

from __future__ import annotations

from functools import partial

from google.adk.models import BaseLlm
from google.adk.models.llm_request import LlmRequest
from google.genai import types

from agentambit.adapting import JudgeLike, async_judge

JudgeSource = JudgeLike | BaseLlm | None


def judge_of(source: JudgeSource) -> JudgeLike | None:
    """What a binding takes for a `judge=`."""
    return async_judge(partial(_ask, source)) if isinstance(source, BaseLlm) else source


async def _ask(model: BaseLlm, prompt: str) -> str:
    contents = [types.Content(role="user", parts=[types.Part(text=prompt)])]
    request = LlmRequest(model=model.model, contents=contents)
    replies = [each async for each in model.generate_content_async(request) if not each.partial]
    parts = (part for each in replies if each.content for part in each.content.parts or ())
    return "".join(part.text for part in parts if part.text and not part.thought)
