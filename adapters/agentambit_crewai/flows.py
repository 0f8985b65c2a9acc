"""Flow state that stays with the project and user it belongs to."""

from __future__ import annotations

import json
from datetime import date
from functools import cached_property
from typing import Any, ClassVar

from crewai.flow.async_feedback.types import PendingFeedbackContext
from crewai.flow.persistence.base import FlowPersistence
from pydantic import BaseModel, PrivateAttr

from agentambit import InvalidInput
from agentambit.adapting import (
    APP,
    Binding,
    CallInfo,
    IdSource,
    InheritedBinding,
    Memory,
    Owners,
    Uses,
    WorkspaceLike,
    acting,
    is_shadow_copy,
    shadows,
    tag_of,
)
from agentambit_crewai import installed, namespaces
from agentambit_crewai.flow_stores import undivided
from agentambit_crewai.older import flow_name, may_continue
from agentambit_crewai.runtime import current_activity

State = dict[str, Any] | BaseModel


class AmbitFlowPersistence(FlowPersistence):
    """Keeps Flow state by project and user, for `@persist(...)` and `Flow(persistence=...)`.

    Args:
        workspace: A `Workspace`, a folder or a server's URL. By default, the nearest one.
        project_id: The project, or a function that returns it and may take the kickoff's inputs.
        user_id: The end user, likewise. `acting_as` overrides both.
        namespace: Where the state is kept. Every saved state is a version.
        earlier: The store that flows were kept in before. Constant ids inherit them.
        shadow: True is refused, since it has no store of the app's to defer to.
        **dumped: Refused: a dump holds no workspace or project to restore this from.
    """

    persistence_type: str = "AmbitFlowPersistence"
    keeps_tenants_apart: ClassVar[bool] = True

    _binding: InheritedBinding = PrivateAttr()
    _earlier: FlowPersistence | None = PrivateAttr()

    def __init__(
        self,
        workspace: WorkspaceLike = None,
        project_id: IdSource = None,
        user_id: IdSource = None,
        *,
        namespace: str = namespaces.FLOWS,
        earlier: FlowPersistence | None = None,
        shadow: bool | None = None,
        **dumped: Any,
    ) -> None:
        shadows(self, shadow)
        if dumped:
            raise InvalidInput(
                f"AmbitFlowPersistence takes no {', '.join(dumped)}. A dump does not hold its "
                "workspace and project, so give a restored Flow its persistence again"
            )
        super().__init__()
        ids = namespace, workspace, project_id, user_id
        self._binding = InheritedBinding(
            lambda parent: Binding(*ids, current_call=_flow_call, parent=parent, kind="state"),
            installed.parent,
            once=True,
        )
        self._earlier = earlier

    def __deepcopy__(self, memo: object = None) -> AmbitFlowPersistence:
        return self

    @property
    def _memory(self) -> Memory:
        return Memory(self._binding())

    def init_db(self) -> None:
        self._binding().membership(self._binding().handle())

    def save_state(self, flow_uuid: str, method_name: str, state_data: State) -> None:
        self._save(flow_uuid, method_name, state_data)

    def load_state(self, flow_uuid: str) -> dict[str, Any] | None:
        return self._load("state", flow_uuid)

    def save_pending_feedback(
        self, flow_uuid: str, context: PendingFeedbackContext, state_data: State
    ) -> None:
        self._save(flow_uuid, context.method_name, state_data, context)

    def load_pending_feedback(
        self, flow_uuid: str
    ) -> tuple[dict[str, Any], PendingFeedbackContext] | None:
        if (paused := self._load("paused", flow_uuid)) is None:
            return None
        return paused["state"], PendingFeedbackContext.from_dict(paused["context"])

    def clear_pending_feedback(self, flow_uuid: str) -> None:
        self._memory.delete(f"paused/{flow_uuid}")

    def _save(
        self,
        flow_uuid: str,
        method_name: str,
        state_data: State,
        context: PendingFeedbackContext | None = None,
    ) -> None:
        state, memory, agent = _plain(state_data), self._memory, self._binding().handle()
        if not isinstance(state, dict):
            raise InvalidInput(f"a Flow's state is a dict or a model, not {type(state_data)}")
        reason = "" if memory.binding.shadow else method_name  # in shadow, the reason says that
        writes = [agent.stage(memory.path(f"state/{flow_uuid}"), state, reason=reason)]
        if context is not None:
            paused = {"state": state, "context": _plain(context.to_dict())}
            writes.append(agent.stage(memory.path(f"paused/{flow_uuid}"), paused))
        memory.commit([(agent, write) for write in writes])

    def _load(self, kind: str, flow_uuid: str) -> dict[str, Any] | None:
        memory, agent = self._memory, self._binding().handle()
        earlier, path = self._earlier, memory.path(f"state/{flow_uuid}")
        if not memory.binding.shadow:  # what was copied in shadow, CrewAI's own store has
            namespace, keys = (
                memory.binding.namespace,
                (f"state/{flow_uuid}", f"paused/{flow_uuid}"),
            )
            page = agent.entries(namespace, keys=keys, peek=True)
            if copies := {entry.key: entry.version for entry in page if is_shadow_copy(entry)}:
                agent.expire(namespace, copies)
        if earlier is not None and not agent.read(path, own_scope_only=True):
            with undivided():
                paused = earlier.load_pending_feedback(flow_uuid)
                state = earlier.load_state(flow_uuid)
            binding = (self is installed.flows and installed.binding) or self._binding()
            if (paused or state) and may_continue(binding, flow_uuid):
                if paused:
                    self._save(flow_uuid, paused[1].method_name, *paused)
                if state:
                    self._save(flow_uuid, "", state)
        entry = memory.get(f"{kind}/{flow_uuid}", agent)
        return entry.value if entry else None


class FlowWatch:
    """Records the calls of a `FlowPersistence`, given the installed `binding` in shadow."""

    def __init__(self, binding: Binding) -> None:
        self._binding, self._uses = binding, Uses(binding, Owners(binding))

    @cached_property
    def _copies(self) -> AmbitFlowPersistence:
        """Made on first use, by when it can inherit the installed ids."""
        return AmbitFlowPersistence(self._binding.workspace, shadow=False)

    def record(
        self, method: str, is_stock: bool, answer: object, flow_uuid: str, *args: Any, **kwargs: Any
    ) -> None:
        """Only the default store's calls are judged, since Ambit takes over from no other."""
        if answer is not None or method.startswith("save"):
            agent, binding = self._binding.handle(), self._binding
            tag = tag_of(binding.namespace, binding.membership(agent)[0])
            self._uses.note(agent, tag, flow_name(flow_uuid))
        if is_stock:
            getattr(self._copies, method)(flow_uuid, *args, **kwargs)


def _flow_call() -> CallInfo:
    """A Flow saves unasked, so its writes are not deliberate. Its methods share the one state."""
    around = current_activity()
    agent_id = around.agent_id or acting().agent_id or APP
    return CallInfo(agent_id, around.run, around.flow_branch, context=around.inputs)


def _plain(value: object) -> Any:
    """The conversions that CrewAI's own persistence makes, so that a Flow gets the same back."""
    return json.loads(json.dumps(value, default=_jsonable))


def _jsonable(value: object) -> object:
    if isinstance(value, BaseModel):
        try:
            return value.model_dump(mode="json")
        except ValueError:
            return value.model_dump()
    if isinstance(value, set):
        return list(value)
    return value.isoformat() if isinstance(value, date) else str(value)
