"""Checkpoints that Ambit keeps itself, each as one entry under its id."""

from __future__ import annotations

import json
from contextlib import suppress

from agent_framework import WorkflowCheckpoint, WorkflowCheckpointException

from agentambit import Agent
from agentambit.adapting import Memory, as_id
from agentambit_agent_framework.internals import (
    decode_checkpoint,
    encode_checkpoint,
    latest_checkpoint,
)

_SUMMARY = "workflow_name", "checkpoint_id", "previous_checkpoint_id", "timestamp"
_PAGE = 100


class OwnCheckpoints:
    """Checkpoints in a `memory`, which may hold the `allowed` types besides the framework's."""

    def __init__(self, memory: Memory, allowed: frozenset[str]) -> None:
        self._memory, self._allowed = memory, allowed

    def save(self, agent: Agent, checkpoint: WorkflowCheckpoint) -> None:
        summary = {field: getattr(checkpoint, field) for field in _SUMMARY}
        # As text, since state may hold what an Ambit value cannot, such as NaN.
        text = json.dumps(encode_checkpoint(checkpoint, self._allowed))
        self._memory.put(as_id(checkpoint.checkpoint_id), {"summary": summary, "json": text}, agent)

    def load(self, agent: Agent, checkpoint_id: str) -> WorkflowCheckpoint:
        if not checkpoint_id or (entry := self._memory.get(as_id(checkpoint_id), agent)) is None:
            raise WorkflowCheckpointException(f"No checkpoint found with ID {checkpoint_id}")
        fields = decode_checkpoint(json.loads(entry.value["json"]), allowed_types=self._allowed)
        return WorkflowCheckpoint.from_dict(fields)

    def delete(self, agent: Agent, checkpoint_id: str) -> bool:
        return bool(self._memory.delete(as_id(checkpoint_id), agent))

    def ids(self, agent: Agent, name: str) -> list[str]:
        return [each.checkpoint_id for each in self._summaries(agent, name)]

    def checkpoints(self, agent: Agent, name: str) -> list[WorkflowCheckpoint]:
        found = []
        for each in self.ids(agent, name):
            with suppress(WorkflowCheckpointException):  # the stock storage passes over it too
                found.append(self.load(agent, each))
        return found

    def latest(self, agent: Agent, name: str) -> WorkflowCheckpoint | None:
        summaries = self._summaries(agent, name)
        return self.load(agent, latest_checkpoint(summaries).checkpoint_id) if summaries else None

    def _summaries(self, agent: Agent, name: str) -> list[WorkflowCheckpoint]:
        """A workflow's checkpoints without their state, oldest first."""
        namespace, found = self._memory.binding.namespace, []
        keys = agent.keys(namespace)
        for start in range(0, len(keys), _PAGE):
            page = agent.entries(namespace, keys=keys[start : start + _PAGE], peek=True)
            found += [(entry.written_at, entry.value["summary"]) for entry in page]
        return [
            WorkflowCheckpoint(graph_signature_hash="", **summary)
            for _, summary in sorted(found, key=lambda each: each[0])
            if summary["workflow_name"] == name
        ]
