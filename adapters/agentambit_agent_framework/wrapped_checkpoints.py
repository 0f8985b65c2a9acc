"""Checkpoints in a storage that the app has, each with an owner in Ambit."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any, TypeVar

from agent_framework import (
    CheckpointStorage,
    FileCheckpointStorage,
    InMemoryCheckpointStorage,
    WorkflowCheckpoint,
    WorkflowCheckpointException,
)

from agentambit import Agent
from agentambit.adapting import (
    Adoption,
    Binding,
    Cache,
    Conversations,
    Ids,
    is_off_loop,
    on_loop,
)
from agentambit.model.names import digest
from agentambit_agent_framework.internals import latest_checkpoint

T = TypeVar("T")
_NAMES = "workflows/"


class WrappedCheckpoints:
    """Passes calls on to a `storage`, once the `binding` has said whose checkpoint it is.

    Its methods block, and wait for the storage on the event loop that they left.
    """

    def __init__(self, binding: Binding, storage: CheckpointStorage) -> None:
        self._binding, self._storage = binding, storage
        self._is_stock = isinstance(storage, FileCheckpointStorage | InMemoryCheckpointStorage)
        self._names: Cache[str, bool] = Cache()
        self._also_named: list[str] = []
        self.owned = Conversations(
            binding, self._stored, self._exists, lambda each: self._wait(storage.delete(each))
        )

    def save(self, agent: Agent, checkpoint: WorkflowCheckpoint) -> None:
        self._note_name(agent, checkpoint.workflow_name)
        self.owned.claim(agent, [_checked(checkpoint.checkpoint_id)])
        self._wait(self._storage.save(checkpoint))

    def load(self, agent: Agent, checkpoint_id: str) -> WorkflowCheckpoint:
        with self.owned.reading(agent, _checked(checkpoint_id)):
            return self._wait(self._storage.load(checkpoint_id))

    def delete(self, agent: Agent, checkpoint_id: str) -> bool:
        used = self.owned.before_deleting(agent, [_checked(checkpoint_id)])
        deleted = bool(used) and self._wait(self._storage.delete(checkpoint_id))
        self.owned.after_deleting(agent, used)
        return deleted

    def ids(self, agent: Agent, name: str) -> list[str]:
        ids = self._wait(self._storage.list_checkpoint_ids(workflow_name=name))
        return [each for each in ids if self.owned.may_list(agent, each)]

    def checkpoints(self, agent: Agent, name: str) -> list[WorkflowCheckpoint]:
        stored = self._wait(self._storage.list_checkpoints(workflow_name=name))
        return [each for each in stored if self.owned.may_list(agent, each.checkpoint_id)]

    def latest(self, agent: Agent, name: str) -> WorkflowCheckpoint | None:
        own = self.checkpoints(agent, name)
        return latest_checkpoint(own) if own else None

    def adopt(
        self,
        project_id: str | None,
        user_id: str | None,
        dry_run: bool,
        by: Callable[[WorkflowCheckpoint], Ids | None] | None,
        names: list[str],
    ) -> Adoption:
        self._also_named += names
        for name in () if dry_run else names:
            self._note_name(self._binding.app_of(project_id, user_id), name)
        chosen = None if by is None else lambda each: by(self._wait(self._storage.load(each)))
        return self.owned.adopt(project_id, user_id, dry_run, chosen)

    def _note_name(self, agent: Agent, name: str) -> None:
        """A storage lists only by a workflow's name, and an erasure has to find them all."""
        if not (self._is_stock or self._names.get(name)):
            path = f"{self._binding.namespace}/{_NAMES}{digest(name)}"
            self._binding.bookkeeper(agent).update(path, lambda _: name)
            self._names.put(name, True)

    def _stored(self) -> set[str]:
        storage = self._storage
        if isinstance(storage, FileCheckpointStorage):
            return {file.stem for file in storage.storage_path.glob("*.json")}
        if isinstance(storage, InMemoryCheckpointStorage):
            return set(storage._checkpoints)
        keeper = self._binding.bookkeeper(self._binding.app_of(None, None))
        noted = [entry.value for entry in keeper.entries(self._binding.namespace, _NAMES)]
        return {
            each
            for name in {*noted, *self._also_named}
            for each in self._wait(storage.list_checkpoint_ids(workflow_name=name))
        }

    def _exists(self, checkpoint_id: str) -> bool:
        try:
            found = self._wait(self._storage.load(checkpoint_id))
        except WorkflowCheckpointException:
            return False
        if found.checkpoint_id != checkpoint_id:  # as on a disk that ignores case
            raise _invalid(checkpoint_id)
        return True

    def _wait(self, call: Coroutine[Any, Any, T]) -> T:
        """`ws.erase` has no loop to go back to. The stock storages work on any."""
        if is_off_loop() or (not self._is_stock and _is_on_a_loop()):
            return on_loop(call)
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(asyncio.run, call).result()


def _is_on_a_loop() -> bool:
    with suppress(RuntimeError):
        return bool(asyncio.get_running_loop())
    return False


def _checked(checkpoint_id: str) -> str:
    """As a path, one id could stand for another that has an owner."""
    if "/" in checkpoint_id or "\\" in checkpoint_id:
        raise _invalid(checkpoint_id)
    return checkpoint_id


def _invalid(checkpoint_id: str) -> WorkflowCheckpointException:
    return WorkflowCheckpointException(f"Invalid checkpoint ID: {checkpoint_id}")
