"""Where a memory or a tool keeps its entries and whom it acts as, in a form AutoGen can dump."""

from __future__ import annotations

from typing import Any

from pydantic import BaseModel

from agentambit import Agent, InvalidInput
from agentambit.adapting import Binding, IdSource, WorkspaceLike
from agentambit.tools import Toolbox
from agentambit_autogen.turns import caller

NAMESPACE = "autogen-memory"


class SourceConfig(BaseModel):
    namespace: str = NAMESPACE
    agent_id: str | None = None
    workspace: str | None = None
    project_id: str | None = None
    user_id: str | None = None


class Source:
    def __init__(
        self,
        namespace: str,
        agent_id: str | None,
        workspace: WorkspaceLike,
        project_id: IdSource,
        user_id: IdSource,
        wraps: bool = False,
    ) -> None:
        self.binding = Binding(namespace, workspace, project_id, user_id, wraps=wraps)
        self.namespace = namespace
        self._agent_id = agent_id
        self._ids = {"namespace": namespace, "project_id": project_id, "user_id": user_id}

    def caller(self) -> Agent:
        return caller(self.binding, self._agent_id)

    def toolbox(self) -> Toolbox:
        return self.binding.toolbox(self.caller())

    def settings(self) -> dict[str, Any]:
        """The fields of a `SourceConfig`."""
        for name, value in self._ids.items():
            if callable(value):  # leaving it out would put the copy in the common pool
                raise InvalidInput(
                    f"{name} is a function, which a component config cannot hold: "
                    f"use acting_as({name}=...) instead"
                )
        location = self.binding.workspace.location
        return {**self._ids, "agent_id": self._agent_id, "workspace": location}
