"""What is recorded of a checkpoint storage's calls in shadow, and of its workflows' state."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache

from agent_framework import WorkflowCheckpoint

from agentambit import Agent
from agentambit.adapting import CallInfo, ThreadObserver
from agentambit_agent_framework.parts import Part
from agentambit_agent_framework.places import current_call


class CheckpointWatch:
    """Records whose each checkpoint is, given a `part` that is in shadow."""

    def __init__(self, part: Part) -> None:
        self.part, self._observer = part, lru_cache(maxsize=256)(ThreadObserver)

    def save(self, _: str, checkpoint: WorkflowCheckpoint) -> None:
        observer, agent = self._calling()
        observer.wrote(agent, checkpoint.checkpoint_id)

    def load(self, found: object, checkpoint_id: str) -> None:
        observer, agent = self._calling()
        observer.read(agent, checkpoint_id, bool(found))

    def get_latest(self, found: WorkflowCheckpoint | None, *, workflow_name: str) -> None:
        if found is not None:
            self.load(found, found.checkpoint_id)

    def _calling(self) -> tuple[ThreadObserver, Agent]:
        binding, running = self.part.binding(), current_call()
        app = CallInfo(context=running.context, acting=running.acting)
        return self._observer(binding), binding.handle(branch="", call=app)


WATCHERS: dict[str, Callable[..., None] | None] = {
    "save": CheckpointWatch.save,
    "load": CheckpointWatch.load,
    "delete": CheckpointWatch.load,
    "get_latest": CheckpointWatch.get_latest,
    **dict.fromkeys(("list_checkpoints", "list_checkpoint_ids")),
}
