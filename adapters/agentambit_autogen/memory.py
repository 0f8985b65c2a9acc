"""`AmbitMemory`: AutoGen's `Memory` protocol on an Ambit namespace."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from typing import Any, Self, TypeVar

from autogen_core import CancellationToken, Component, ComponentModel
from autogen_core.memory import (
    ListMemory,
    Memory,
    MemoryContent,
    MemoryQueryResult,
    UpdateContextResult,
)
from autogen_core.model_context import ChatCompletionContext
from autogen_core.models import ChatCompletionClient

from agentambit import Agent, AmbitError, Entry, InvalidInput, acting_as, adapting
from agentambit.adapting import (
    Adoption,
    Binding,
    CallInfo,
    Ids,
    IdSource,
    JudgeLike,
    Row,
    Shadow,
    Toolset,
    WorkspaceLike,
    collect_notices,
    off_loop,
    outage,
    render,
    shadow_of,
    shadows,
)
from agentambit.model.names import digest, new_id
from agentambit.tools import explain
from agentambit_autogen.contents import NOTE, as_json, from_value, shown, to_value
from agentambit_autogen.internals import kinds_of
from agentambit_autogen.judging import JudgeSource, judge_of
from agentambit_autogen.mem0_shelf import MEM0, Mem0Shelf
from agentambit_autogen.prompt import Overlay
from agentambit_autogen.seeds import Seed, Seeds
from agentambit_autogen.shadowing import MemoryWatch, relay_memory
from agentambit_autogen.tools import NAMESPACE, AmbitTool, BindingConfig
from agentambit_autogen.turns import current_call, current_turn, refuse_context_functions
from agentambit_autogen.wrapped import MemoryQuery, MemoryShelf

log = logging.getLogger("agentambit")
T = TypeVar("T")
_Found = tuple[Entry, float | None]


class AmbitMemoryConfig(BindingConfig):
    wraps: ComponentModel | None = None
    judge: ComponentModel | None = None
    limit: int
    max_chars: int
    shadow: bool | None = None


class AmbitMemory(Memory, Component[AmbitMemoryConfig]):
    """Memory that is attributed, kept apart by project and user, and honest about disputes.

    Args:
        namespace: Where the memories are kept. It is declared on first use.
        agent_id: Whom it acts as. By default, the agent whose turn it is, so agents can share one.
        wraps: A memory to keep, with its semantic search.
        workspace: A `Workspace`, a folder or a server's URL. By default, the nearest one.
        project_id: The project, or a function that returns it. `acting_as` overrides it.
        user_id: The end user, likewise.
        limit: The most memories that a model is shown.
        max_chars: The room that they have together.
        judge: Finds contradictions between memories. It may be a model client.
        shadow: Let `wraps` answer by itself, and only record. By default, as `AMBIT_SHADOW` says.
    """

    component_type = "memory"
    component_config_schema = AmbitMemoryConfig
    component_provider_override = "agentambit_autogen.AmbitMemory"

    def __init__(
        self,
        namespace: str = NAMESPACE,
        agent_id: str | None = None,
        workspace: WorkspaceLike = None,
        wraps: Memory | None = None,
        *,
        project_id: IdSource = None,
        user_id: IdSource = None,
        limit: int = 50,
        max_chars: int = 12_000,
        judge: JudgeSource = None,
        shadow: bool | None = None,
    ) -> None:
        if wraps is not None and not isinstance(wraps, Memory):
            raise InvalidInput(f"wraps takes an AutoGen Memory, not {type(wraps).__name__}")
        if not all(type(bound) is int and bound > 0 for bound in (limit, max_chars)):
            raise InvalidInput("limit and max_chars must be whole numbers above 0")
        refuse_context_functions(project_id=project_id, user_id=user_id)
        self._namespace, self._agent_id, self._given_shadow = namespace, agent_id, shadow
        if shadows(self, shadow, wraps) and wraps is not None:
            twin = partial(
                AmbitMemory,
                *(namespace, agent_id),
                project_id=project_id,
                user_id=user_id,
                limit=limit,
                max_chars=max_chars,
                shadow=False,
            )
            self._shadow = Shadow(
                self,
                workspace,
                lambda shadowed: MemoryWatch(twin(shadowed, judge=judge), wraps),
                lambda live: twin(live, wraps),
                lambda memory: memory._memory.guard,
            )
            relay_memory(self._shadow, self, wraps)
            return
        ids = namespace, workspace, project_id, user_id
        self._seeds = Seeds()
        self._binding = Binding(
            *ids, current_call=self._current_call, wraps=wraps is not None, judge=judge_of(judge)
        )
        self._judge = judge
        shelf = Mem0Shelf if MEM0 in kinds_of(wraps) else MemoryShelf
        self._shelf = None if wraps is None else shelf(wraps, self._binding)
        self._memory = adapting.Memory(self._binding, self._shelf)
        self._limit, self._max_chars = limit, max_chars

    @property
    def _enforcing(self) -> AmbitMemory:
        """Itself, or in shadow the same memory out of it."""
        memory: AmbitMemory = self._shadow.enforcing if shadow_of(self) else self
        return memory

    def tools(self, namespaces: Iterable[str] = ()) -> list[AmbitTool]:
        """The memory tools, which models write with, on this memory and other `namespaces`."""
        toolset = Toolset(AmbitTool, NAMESPACE, current_call, lambda: self._enforcing._binding)
        return toolset.memory_tools(
            namespace=self._namespace, namespaces=namespaces, agent_id=self._agent_id
        )

    async def add(
        self,
        content: MemoryContent,
        cancellation_token: CancellationToken | None = None,
        *,
        key: str | None = None,
    ) -> None:
        """Store `content` as a new memory, or as a new version of the one at `key`.

        Outside a run, a memory that is already there is not stored again. Raises `Blocked` if it
        is refused or held, and stops first at a set `cancellation_token`.
        """
        await self._run(partial(self._add, to_value(content), key), cancellation_token)

    async def query(
        self,
        query: MemoryQuery = "",
        cancellation_token: CancellationToken | None = None,
        **kwargs: Any,
    ) -> MemoryQueryResult:
        """The wrapped memory's hits for a `query`, which is passed the `kwargs`.

        Without one: all, or the newest `limit=`, oldest first. A set `cancellation_token` stops it.
        """
        found = await self._run(partial(self._find, query, kwargs, None), cancellation_token)
        return MemoryQueryResult(results=[_content(*each) for each in found])

    async def update_context(self, model_context: ChatCompletionContext) -> UpdateContextResult:
        overlay = Overlay.of(model_context)
        found, text = await self._recall(await overlay.latest())
        name = self if current_turn() else self._namespace
        overlay.show(name, self._recalled_text, text)
        # These go into the team's thread, and bytes there would make `save_state` fail.
        contents = (_content(*each) for each in found)
        readable = [each for each in contents if isinstance(each.content, str | dict)]
        return UpdateContextResult(memories=MemoryQueryResult(results=readable))

    async def clear(self) -> None:
        """Delete the calling agent's own memories, or outside any agent, all of the scope's."""
        await self._run(self._clear)

    async def close(self) -> None:
        if self._shelf:
            await self._shelf.memory.close()

    async def adopt(
        self,
        project_id: str | None = None,
        user_id: str | None = None,
        *,
        only: Callable[[MemoryContent], bool] | None = None,
        dry_run: bool = False,
        by: Callable[[MemoryContent], Ids | None] | None = None,
        observed: bool = False,
    ) -> Adoption:
        """Give the wrapped memory's records from before Ambit to a project and user.

        Args:
            project_id: The project. By default, the caller's.
            user_id: The user, likewise.
            only: Chooses which records.
            dry_run: Only say what would be done.
            by: Gives each record its own ids, such as `{"user_id": ...}`, or None to leave it.
            observed: Give each to the one scope that used it in shadow.
        """
        chosen, ids = _of_content(only), _of_content(by)
        own = await off_loop(lambda: self._enforcing)
        return await own._off_loop(
            partial(own._memory.adopt, project_id, user_id, chosen, dry_run, ids, observed)
        )

    def purge(self) -> int:
        """Remove the wrapped memory's copies of what was erased, deleted or superseded.

        Returns how many. `ws.erase(...)` calls this. It blocks, and takes an operator's access.
        """
        return self._enforcing._memory.purge()

    async def _join(
        self, project_id: str | None, user_id: str | None, judge: JudgeLike | None
    ) -> None:
        """Called by `attach`, with its judge and the ids that it was given as constants."""
        if judge is not None and self._judge is None:
            await off_loop(self._binding.use_judge, judge)
        join = partial(self._seeds.join, self._memory, self._agent_id, project_id, user_id)
        await self._off_loop(join)
        # So that a call which names nobody is refused once these ids stop being the only ones.
        with acting_as(project_id=project_id, user_id=user_id), suppress(InvalidInput):
            self._binding.handle()

    def _begin_run(self) -> None:
        """Called as a team that holds this memory starts, under that run's ids."""
        with suppress(InvalidInput):  # the run names nobody, and its model is told so
            self._seeds.serve(self._binding.handle(call=CallInfo()), in_run=True)

    def _current_call(self) -> CallInfo:
        return current_call() if current_turn() else self._seeds.home

    def _add(self, value: Any, key: str | None, agent: Agent) -> None:
        if current_turn():
            self._memory.put(NOTE + new_id() if key is None else key, value, agent)
            return
        name = NOTE + digest(self._agent_id, as_json(value)) if key is None else key
        seed, memory = Seed(name, value, replaces=key is not None), self._memory
        if not self._seeds.is_awaiting_ids:
            seed.plant(memory, agent)
            return
        if isinstance(self._shelf, Mem0Shelf) and not (agent.project_id or agent.user_id):
            # Its model remembers what it is shown, so it gets this once the scope is certain.
            memory = adapting.Memory(self._binding)
        self._seeds.note(seed, agent, seed.plant(memory, agent))

    def _clear(self, agent: Agent) -> None:
        shelf, guard = self._shelf, self._memory.guard
        copies = guard.visible(agent, list(shelf.removable())) if shelf and guard else []
        self._memory.clear(agent)
        self._seeds.clear()
        if shelf and copies:
            shelf.discard_ended(agent, copies)

    async def _run(self, work: Callable[[Agent], T], token: CancellationToken | None = None) -> T:
        if token is not None and token.is_cancelled():
            raise asyncio.CancelledError
        return await self._off_loop(lambda: work(self._handle()))

    def _handle(self) -> Agent:
        agent = self._binding.handle(self._agent_id)
        self._seeds.serve(agent, in_run=current_turn() is not None and not self._binding.shadow)
        return agent

    async def _off_loop(self, work: Callable[[], T]) -> T:
        try:
            return await off_loop(work)
        except Exception as error:
            if isinstance(error, AmbitError) or self._shelf is None:
                raise
            raise outage(error) from error

    async def _recall(self, query: str) -> tuple[list[_Found], str]:
        """An exception here would abort the whole team, so the model is told instead."""
        with collect_notices() as notices:
            try:
                found = await self._run(partial(self._find, query, {}, self._limit))
            except AmbitError as error:
                log.warning("memory was not shown to the model: %s", error)
                return [], f"Your memory could not be read. {explain(error)}"
        if len(found) == self._limit:
            notices.insert(0, f"Only {self._limit} memories are shown, and there may be more.")
        return found, render([entry for entry, _ in found], notices, self._max_chars, shown)

    async def _recalled_text(self, query: str) -> str:
        return (await self._recall(query))[1]

    def _find(
        self, query: MemoryQuery, options: dict[str, Any], at_most: int | None, agent: Agent
    ) -> list[_Found]:
        if self._shelf and self._memory.guard:
            hits = self._shelf.search(self._memory.guard, agent, query, options, at_most)
            chronological = isinstance(self._shelf.memory, ListMemory)
            return [(hit.entry, hit.row.score) for hit in (hits[::-1] if chronological else hits)]
        newest = self._memory.entries(agent, limit=options.get("limit", at_most))
        return [(entry, None) for entry in reversed(newest)]

    def _to_config(self) -> AmbitMemoryConfig:
        if shadow_of(self):
            return self._enforcing._to_config().model_copy(update={"shadow": self._given_shadow})
        client = self._judge if isinstance(self._judge, ChatCompletionClient) else None
        return AmbitMemoryConfig(
            judge=client.dump_component() if client else None,
            wraps=self._shelf.memory.dump_component() if self._shelf else None,
            shadow=self._given_shadow,
            limit=self._limit,
            max_chars=self._max_chars,
            agent_id=self._agent_id,
            **self._binding.settings(),
        )

    @classmethod
    def _from_config(cls, config: AmbitMemoryConfig) -> Self:
        wraps = Memory.load_component(config.wraps) if config.wraps else None
        judge = ChatCompletionClient.load_component(config.judge) if config.judge else None
        return cls(wraps=wraps, judge=judge, **config.model_dump(exclude={"wraps", "judge"}))


def _of_content(function: Callable[[MemoryContent], T] | None) -> Callable[[Row], T] | None:
    return None if function is None else lambda row: function(row.native)


def _content(entry: Entry, score: float | None) -> MemoryContent:
    content = from_value(entry.value)
    extra = {"score": score, "ambit_notice": entry.notice}
    if added := {name: value for name, value in extra.items() if value is not None}:
        content.metadata = (content.metadata or {}) | added
    return content
