"""What a session or hooks were given, which the other parts of their run inherit."""

from __future__ import annotations

from typing import Any, NamedTuple

from agentambit.adapting import Binding, IdSource, JudgeLike, WorkspaceLike
from agentambit.model.names import check_name

MEMORY, SESSIONS = "openai-agents-memory", "openai-agents-sessions"


class Settings(NamedTuple):
    workspace: WorkspaceLike = None
    project_id: IdSource = None
    user_id: IdSource = None
    judge: JudgeLike | None = None

    def checked(self) -> Settings:
        for what, source in ("project_id", self.project_id), ("user_id", self.user_id):
            if source not in (None, "") and not callable(source):
                check_name(what, source)
        return self

    def over(self, other: Settings) -> Settings:
        """These, with what they leave out taken from the `other`."""
        return Settings._make(own or theirs for own, theirs in zip(self, other, strict=True))

    def bind(self, namespace: str, **options: Any) -> Binding:
        ids = self.workspace, self.project_id, self.user_id
        return Binding(namespace, *ids, short_lived=True, **options)
