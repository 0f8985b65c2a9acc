"""The workspace, ids and judge that a part was given, or takes from the parts around it."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any, NamedTuple

from pydantic_ai.direct import model_request
from pydantic_ai.messages import ModelRequest
from pydantic_ai.models import Model

from agentambit.adapting import Binding, ChatJudge, IdSource, JudgeLike, WorkspaceLike


class Settings(NamedTuple):
    """The arguments of `Binding` that one part can leave to another."""

    workspace: WorkspaceLike = None
    project_id: IdSource = None
    user_id: IdSource = None
    judge: JudgeLike | None = None

    def __hash__(self) -> int:
        """A judge or an id function need not be hashable."""
        return hash(tuple(each if isinstance(each, str) else id(each) for each in self))

    def over(self, other: Settings) -> Settings:
        """These settings, with those of the `other` for what they leave out."""
        return Settings._make(own or theirs for own, theirs in zip(self, other, strict=True))


Lender = Callable[[Settings], Binding]


def new_lender() -> Lender:
    """Makes the bindings from which tools inherit. Their namespace is never declared."""
    return lru_cache(maxsize=256)(lambda given: Binding("pydantic-ai-unused", **given._asdict()))


def as_judge(judge: JudgeLike | Model | None) -> JudgeLike | None:
    return ChatJudge(partial(_ask, judge)) if isinstance(judge, Model) else judge


async def _ask(model: Model, prompt: str) -> Any:
    return (await model_request(model, [ModelRequest.user_text_prompt(prompt)])).text
