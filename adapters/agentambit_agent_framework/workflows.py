"""One run of a workflow: its supersteps, its shared state, and whose conversation it holds."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any, NoReturn, cast
from weakref import WeakKeyDictionary

from agent_framework import (
    BaseAgent,
    Executor,
    Message,
    Workflow,
    WorkflowCheckpoint,
    WorkflowCheckpointException,
)

from agentambit.adapting import (
    CallInfo,
    Position,
    Settings,
    Source,
    StandingNotices,
    acting,
    as_id,
    level,
    off_loop,
    refuse_foreign,
    shadow_of,
)
from agentambit.model.names import new_id
from agentambit_agent_framework.agents import Shown, unhooked
from agentambit_agent_framework.internals import FRAMEWORK
from agentambit_agent_framework.parts import Part, parts_in, parts_of, warn_if_ungoverned
from agentambit_agent_framework.places import (
    EVERYONE,
    Conversation,
    Place,
    at,
    here,
    restore_paths,
    save_paths,
    saved_owner,
)
from agentambit_agent_framework.shared_state import Change, Superstep, Use, key_of, replay

SAVED = "_ambit_run"
"""The key of the shared state under which a run travels in its checkpoints."""
_as_built: WeakKeyDictionary[Workflow, WorkflowCheckpoint | None] = WeakKeyDictionary()


class WorkflowRun:
    """Follows a `workflow` until it is idle."""

    def __init__(self, workflow: Workflow) -> None:
        FRAMEWORK.require(workflow, "_runner", "_restored_checkpoint_id")
        self._workflow, self._outer = workflow, here()
        self.runner = cast(Any, workflow._runner)
        FRAMEWORK.require(self.runner, "_iteration", "_previous_checkpoint_id")
        self._storage = self.runner.context._get_effective_checkpoint_storage()
        outer = self._outer or Place(CallInfo(), Settings(), StandingNotices())
        call, parts = outer.call._replace(acting=acting()), parts_in([self._storage])
        self.memories: list[Shown] = []
        for agent in (each for each in unhooked.get() or () if each.agent.workflow is workflow):
            call, self.memories = call._replace(context=agent.place.call.context), agent.memories
            parts += agent.parts
        inner = _parts_under(workflow)
        given = [*(p.settings for p in parts), outer.settings, *(p.settings for p in inner)]
        if shadow_of(self._storage):  # it still lends its ids to the parts that enforce
            given.insert(0, self._storage._settings)
        self.place = Place(call, Settings().over(*given), outer.standing, (*outer.workflows, self))
        parts += [*(outer.agent.parts if outer.agent else ()), *inner]
        parts += [run.part for run in outer.workflows if run.part]
        self.part: Part | None = parts[0] if parts else None
        self._recording = asyncio.Lock()
        self._step, self._step_name = Superstep(), ("", 0)
        self._saved: dict[str, Any] = {}
        self._conversation = Conversation()
        self._waiting: list[Change] = []
        self._followed = 0

    async def start(self, is_continuation: bool) -> None:
        """Keep one project's or user's conversation from the next to use this workflow."""
        if self.part is None:
            return
        warn_if_ungoverned(self._storage)
        if self._workflow not in _as_built:
            _as_built[self._workflow] = None
            with suppress(WorkflowCheckpointException):
                if not self.runner.state.has(SAVED):
                    _as_built[self._workflow] = await self.runner.build_checkpoint()
        if self._workflow._restored_checkpoint_id:
            return
        owner, saved = await off_loop(self._owner), self.runner.state.get(SAVED, {})
        if saved.get("owner", owner) != owner:
            if is_continuation or (as_built := _as_built[self._workflow]) is None:
                await off_loop(self._refuse, saved)
            await self.runner.restore_checkpoint(as_built)
            self.runner._previous_checkpoint_id, saved = None, {}
        self.runner.state.set(SAVED, {"id": new_id(), **saved, "owner": owner})

    def _owner(self) -> list[str]:
        assert self.part is not None
        return saved_owner(self.part.binding())

    def _refuse(self, saved: dict[str, Any]) -> NoReturn:
        assert self.part is not None
        binding = self.part.state()
        refuse_foreign(binding.handle(), f"{binding.namespace}/{saved['id']}", None)

    async def superstep(self, run: Callable[[], Awaitable[None]]) -> None:
        """Have the executors `run`, and record what they did before the framework commits it."""
        state = self.runner.state
        if not self._saved:  # only by this time has a checkpoint been restored
            self._saved = {"id": new_id(), "keys": [], **state.get(SAVED, {})}
            if self.part is not None:
                await off_loop(self._join, self.part)
            self._find_place()
            if self.part is not None:
                await self.meet(self.part)
        self._step, self._step_name = Superstep(), (self._saved["run"], self.runner._iteration)
        await run()
        keys = {*self._saved["keys"], *(change.key for change in self._waiting)}
        self._waiting += self._step.changes(state._committed, keys)
        if self.part is not None:
            await self.meet(self.part)
            save_paths(self.place.standing, self._saved)
            state.set(SAVED, self._saved)
        elif self._waiting and (shadow := shadow_of(self._storage)):
            changes, self._waiting = self._waiting, []
            with at(self.place):
                await shadow.aobserve(lambda watch: self._record(watch.part, changes))

    def _join(self, part: Part) -> None:
        saved, owner, binding = self._saved, self._owner(), part.binding()
        # Ambit's storage has checked the owner, which `adopt` may have changed.
        if saved.get("owner", owner) != owner and not parts_in([self._storage]):
            self._refuse(saved)
        saved["owner"] = owner
        if self._outer is None:
            self._conversation = Conversation.of(saved["id"], binding)
            self.place = self.place._replace(standing=self._conversation.standing)
        self.place = self.place.for_scope_of(binding)
        restore_paths(self.place.standing, saved, binding)

    def _find_place(self) -> None:
        saved, conversation = self._saved, self._conversation
        responses = (
            message.data
            for batch in self.runner.context._messages.values()
            for message in batch
            if message.original_request_info_event
        )
        if "run" not in saved or self.runner._iteration == 0 or any(map(_is_speech, responses)):
            conversation.begin_run(saved)
        if self._outer is None:
            call = self.place.call._replace(
                position=Position(saved["run"], saved["id"]),
                resumed_since=conversation.resumed_since(saved),
            )
            self.place = self.place._replace(call=call)

    async def meet(self, part: Part) -> None:
        """Record the changes that wait. Where the workflow shows no `part`, an agent brings one."""
        if self.part is None:
            self.part, inner = part, here()
            assert inner is not None
            self.place = self.place._replace(settings=inner.settings, standing=inner.standing)
        async with self._recording:
            changes, self._waiting = self._waiting, []
            if changes or len(self._saved["keys"]) > self._followed:
                with at(self.place):
                    await off_loop(self._record, self.part, changes)

    def _record(self, part: Part, changes: list[Change]) -> None:
        binding, name, keys = part.state(), self._saved["id"], self._saved["keys"]
        for change in changes:
            replay(binding, name, change, change.key in keys)
            keys += [change.key] * (change.key not in keys)
        for key in keys[self._followed :]:
            path = f"{binding.namespace}/{key_of(name, key)}"
            self.place.standing.note(EVERYONE, binding, binding.handle(), path)
        self._followed = len(keys)

    def place_of(self, executor: Executor) -> Place:
        name = as_id(executor.id)
        ids = {"agent_id": name, "session_id": self._saved["id"], "named": False}
        place = self.place.inside(self._step_name, name, Source.NODE, **ids)
        return place._replace(executor=executor).read_by(name)

    def note(self, executor: Executor, key: str, value: Any) -> None:
        """Note that an `executor` has read a `key` of the state, or given it a `value`."""
        # The state lasts as long as the workflow, whatever run the workflow is called from.
        name, saved = as_id(executor.id), self._saved
        position = Position(saved["run"], saved["id"], (level(self._step_name, name),), Source.NODE)
        call = self.place.call._replace(
            agent_id=name, session_id=saved["id"], named=False, position=position, on_use=None
        )
        self._step.uses[key].append(Use(call._replace(resumed_since=None), value))


def _parts_under(workflow: Workflow) -> list[Part]:
    """The parts of the agents that its executors hold, at any depth."""
    parts, executors = [], workflow.executors.values()
    for held in (each for executor in executors for each in vars(executor).values()):
        if isinstance(held, Workflow):
            parts += _parts_under(held)
        elif isinstance(held, BaseAgent):
            parts += parts_of(held)
    return parts


def _is_speech(response: Any) -> bool:
    """A person's turn comes as messages. An approval, or any other answer, continues the run."""
    items = response if isinstance(response, list) else [response]
    return any(isinstance(each, Message) for each in items)
