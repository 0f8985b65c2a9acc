"""Checkpoints that belong to the project and user that saved them."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import lru_cache
from typing import Any, cast

from agent_framework import CheckpointStorage, WorkflowCheckpoint

from agentambit import InvalidInput, Unavailable
from agentambit.adapting import (
    Adoption,
    CallInfo,
    Ids,
    IdSource,
    Memory,
    Settings,
    Shadow,
    WorkspaceLike,
    off_loop,
    shadow_of,
    shadows,
)
from agentambit_agent_framework.own_checkpoints import OwnCheckpoints
from agentambit_agent_framework.parts import Part
from agentambit_agent_framework.places import current_call
from agentambit_agent_framework.shadowing import WATCHERS, CheckpointWatch
from agentambit_agent_framework.wrapped_checkpoints import WrappedCheckpoints

NAMESPACE = "agent-framework-checkpoints"


class AmbitCheckpointStorage:
    """A workflow's `checkpoint_storage`. No call reaches another project's or user's checkpoints.

    Args:
        wraps: A storage that goes on keeping the checkpoints. Without one, Ambit keeps them.
        workspace: A `Workspace`, a folder or a server's URL. By default, that of another Ambit
            part of the run, or else the nearest one.
        project_id: The project, or a function that returns it. `acting_as` overrides it.
        user_id: The end user, likewise.
        namespace: Where the checkpoints or their owners are kept. It is declared on first use.
        allowed_checkpoint_types: Without `wraps`, as for `FileCheckpointStorage`.
        shadow: Let `wraps` answer by itself, and only record. By default, as `AMBIT_SHADOW` says.
    """

    def __init__(
        self,
        wraps: CheckpointStorage | None = None,
        workspace: WorkspaceLike = None,
        project_id: IdSource = None,
        user_id: IdSource = None,
        *,
        namespace: str = NAMESPACE,
        allowed_checkpoint_types: Iterable[str] | None = None,
        shadow: bool | None = None,
    ) -> None:
        if wraps is not None and not hasattr(wraps, "list_checkpoint_ids"):
            raise InvalidInput(f"wraps takes a CheckpointStorage, not {type(wraps).__name__}")
        settings, allowed = Settings(workspace, project_id, user_id), allowed_checkpoint_types
        self.wraps, self._settings = wraps, settings

        def part(workspace: WorkspaceLike) -> Part:
            given = settings._replace(workspace=workspace)
            return Part(namespace, given, wraps=wraps is not None, kind="state")

        if shadows(self, shadow, wraps) and wraps is not None:
            self._shadow = Shadow(
                self,
                workspace,
                lambda shadowed: CheckpointWatch(part(shadowed)),
                lambda live: WrappedCheckpoints(part(live).for_any_scope().binding, wraps),
                lambda wrapped: wrapped.owned,
            )
            self._shadow.relay(self, wraps, WATCHERS)
            return
        self._part = part(workspace)

        def keeper(memory: Memory) -> OwnCheckpoints | WrappedCheckpoints:
            if wraps is None:
                return OwnCheckpoints(memory, frozenset(allowed or ()))
            return WrappedCheckpoints(memory.binding, wraps)

        self._keeper = lru_cache(maxsize=256)(keeper)
        if wraps is not None:
            with suppress(Unavailable):  # so that an erasure reaches it before its first use
                self._wrapped()

    async def _call(self, method: str, argument: Any) -> Any:
        def call() -> Any:
            memory, running = self._part.memory(), current_call()
            app = CallInfo(context=running.context, acting=running.acting)
            agent = memory.binding.handle(branch="", call=app)
            return getattr(self._keeper(memory), method)(agent, argument)

        return await off_loop(call)

    async def save(self, checkpoint: WorkflowCheckpoint) -> str:
        """Store a `checkpoint` as the caller's, and return its id."""
        await self._call("save", checkpoint)
        return checkpoint.checkpoint_id

    async def load(self, checkpoint_id: str) -> WorkflowCheckpoint:
        """The caller's checkpoint with this `checkpoint_id`.

        Raises:
            WorkflowCheckpointException: The caller has none.
            Blocked: The wrapped storage has it, for another project or user.
        """
        checkpoint: WorkflowCheckpoint = await self._call("load", checkpoint_id)
        return checkpoint

    async def delete(self, checkpoint_id: str) -> bool:
        """Remove the caller's checkpoint with this `checkpoint_id`. Returns whether it had one."""
        return bool(await self._call("delete", checkpoint_id))

    async def list_checkpoints(self, *, workflow_name: str) -> list[WorkflowCheckpoint]:
        """The caller's checkpoints of the workflow with this `workflow_name`."""
        return list(await self._call("checkpoints", workflow_name))

    async def list_checkpoint_ids(self, *, workflow_name: str) -> list[str]:
        """The ids of the caller's checkpoints of the workflow with this `workflow_name`."""
        return list(await self._call("ids", workflow_name))

    async def get_latest(self, *, workflow_name: str) -> WorkflowCheckpoint | None:
        """The caller's newest checkpoint of the workflow with this `workflow_name`, or None."""
        checkpoint: WorkflowCheckpoint | None = await self._call("latest", workflow_name)
        return checkpoint

    async def adopt(
        self,
        project_id: str | None = None,
        user_id: str | None = None,
        *,
        dry_run: bool = False,
        by: Callable[[WorkflowCheckpoint], Ids | None] | None = None,
        workflow_names: Iterable[str] = (),
        observed: bool = False,
    ) -> Adoption:
        """Give the wrapped storage's checkpoints from before Ambit to a project and user.

        Args:
            project_id: The project. By default, the caller's.
            user_id: The user, likewise.
            dry_run: Only say what would be done.
            by: Gives each checkpoint its own ids, or None to leave it unassigned.
            workflow_names: The workflows to look for, in a storage that is not one of the two
                stock ones and so cannot list all that it has.
            observed: Give each to the one scope that used it in shadow.

        Returns:
            The ids of the checkpoints adopted.
        """
        names = [workflow_names] if isinstance(workflow_names, str) else list(workflow_names)
        return await off_loop(
            lambda: self._wrapped().adopt(project_id, user_id, dry_run, by, names, observed)
        )

    def purge(self) -> int:
        """Delete the wrapped storage's checkpoints that were erased or expired, and count them."""
        return 0 if self.wraps is None else self._wrapped().owned.purge()

    async def apurge(self) -> int:
        """`purge` for async code."""
        return await off_loop(self.purge)

    def _wrapped(self) -> WrappedCheckpoints:
        if shadow_of(self):
            return cast(WrappedCheckpoints, self._shadow.enforcing)
        if isinstance(keeper := self._keeper(self._part.for_any_scope()), WrappedCheckpoints):
            return keeper
        raise InvalidInput(
            "adopt is for the checkpoints of a wrapped storage, and there is no wraps="
        )
