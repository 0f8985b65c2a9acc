"""`AmbitMemory`: AutoGen's `Memory` protocol on an Ambit namespace."""

from __future__ import annotations

import asyncio
import logging
import os
import time
from collections.abc import Callable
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

from agentambit import (
    Agent,
    AmbitError,
    Entry,
    InvalidInput,
    Kind,
    VersionConflict,
)
from agentambit.adapting import (
    APP,
    Adoption,
    IdSource,
    WorkspaceLike,
    collect_notices,
    off_loop,
    require_landed,
    tell,
    tell_withheld,
)
from agentambit.tools import MEMORY_TOOLS, explain
from agentambit_autogen.contents import from_value, to_value
from agentambit_autogen.prompt import Overlay, render
from agentambit_autogen.source import NAMESPACE, Source, SourceConfig
from agentambit_autogen.tools import AmbitTool
from agentambit_autogen.turns import current_turn
from agentambit_autogen.wrapped import Query, Wrapped

log = logging.getLogger("agentambit")
T = TypeVar("T")
_Found = tuple[Entry, float | None]


class AmbitMemoryConfig(SourceConfig):
    wraps: ComponentModel | None = None
    limit: int
    max_chars: int


class AmbitMemory(Memory, Component[AmbitMemoryConfig]):
    """Memory that is attributed, kept apart by project and user, and honest about disputes.

    Agents can share one: each call acts as the agent whose turn it is, unless `agent_id` names
    one. A model sees at most `limit` memories, cut to `max_chars` in all.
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
    ) -> None:
        if wraps is not None and not isinstance(wraps, Memory):
            raise InvalidInput(f"wraps takes an AutoGen Memory, not {type(wraps).__name__}")
        if not all(type(bound) is int and bound > 0 for bound in (limit, max_chars)):
            raise InvalidInput("limit and max_chars must be whole numbers above 0")
        self._source = Source(
            namespace, agent_id, workspace, project_id, user_id, wraps is not None
        )
        self._binding = self._source.binding
        self._wrapped = None if wraps is None else Wrapped(wraps, self._binding)
        self._limit = limit
        self._max_chars = max_chars

    def tools(self) -> list[AmbitTool]:
        """The memory tools on this memory's namespace: AutoGen models can write no other way."""
        return [AmbitTool(tool, self._source) for tool in MEMORY_TOOLS]

    async def add(
        self,
        content: MemoryContent,
        cancellation_token: CancellationToken | None = None,
        *,
        key: str | None = None,
    ) -> None:
        """Store a new memory, or with `key` a new version of that one."""
        await self._run(partial(self._add, to_value(content), key), cancellation_token)

    async def query(
        self, query: Query = "", cancellation_token: CancellationToken | None = None, **kwargs: Any
    ) -> MemoryQueryResult:
        """The wrapped memory's hits. Without one: all, or the newest `limit=`, oldest first."""
        found = await self._run(partial(self._find, query, kwargs, None), cancellation_token)
        for entry, _ in found:
            tell(entry.notice)
        return MemoryQueryResult(results=[_content(*each) for each in found])

    async def update_context(self, model_context: ChatCompletionContext) -> UpdateContextResult:
        overlay = Overlay.of(model_context)
        found, text = await self._recall(await overlay.latest())
        name = self if current_turn() else self._source.namespace
        overlay.show(name, self._recalled_text, text)
        # These go into the team's thread, and bytes there would make `save_state` fail.
        contents = (_content(*each) for each in found)
        readable = [each for each in contents if isinstance(each.content, str | dict)]
        return UpdateContextResult(memories=MemoryQueryResult(results=readable))

    async def clear(self) -> None:
        """Delete the calling agent's own memories, or outside any agent, all of the scope's."""
        await self._run(self._clear)

    async def close(self) -> None:
        if self._wrapped:
            await self._wrapped.memory.close()

    async def adopt(
        self,
        project_id: str | None = None,
        user_id: str | None = None,
        *,
        only: Callable[[MemoryContent], bool] | None = None,
        dry_run: bool = False,
    ) -> Adoption:
        """Give the wrapped memory's older records, or `only` some, to a project and user."""
        if self._wrapped is None:
            raise InvalidInput("there is nothing to adopt without wraps=")
        chosen = None if only is None else lambda row: only(row.native)
        guard = self._wrapped.guard
        return await self._run(
            partial(guard.adopt, project_id, user_id, only=chosen, dry_run=dry_run)
        )

    def purge(self) -> int:
        """Remove the wrapped memory's copies of what was erased, deleted or superseded.

        Returns how many. `ws.erase(...)` calls this. It blocks, and takes an operator's access.
        """
        return self._wrapped.purge() if self._wrapped else 0

    async def _run(self, work: Callable[[], T], token: CancellationToken | None = None) -> T:
        if token is not None and token.is_cancelled():
            raise asyncio.CancelledError
        return await (self._wrapped.run(work) if self._wrapped else off_loop(work))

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
        return found, render([entry for entry, _ in found], notices, self._max_chars)

    async def _recalled_text(self, query: str) -> str:
        return (await self._recall(query))[1]

    # What follows blocks, and runs in a thread.

    def _add(self, value: Any, key: str | None) -> None:
        agent = self._source.caller()
        name = f"note-{time.time_ns():x}{os.urandom(2).hex()}" if key is None else key
        path = f"{self._binding.namespace}/{name}"
        write = agent.stage(path, value)
        receipts = (
            self._wrapped.guard.commit([(agent, write)]) if self._wrapped else agent.commit([write])
        )
        for notice in require_landed([write], receipts):
            tell(notice)

    def _find(self, query: Query, options: dict[str, Any], at_most: int | None) -> list[_Found]:
        agent, namespace = self._source.caller(), self._binding.namespace
        if self._wrapped:
            hits = self._wrapped.search(agent, query, options, at_most)
            chronological = isinstance(self._wrapped.memory, ListMemory)
            return [(hit.entry, hit.row.score) for hit in (hits[::-1] if chronological else hits)]
        page = agent.entries(namespace, newest_first=True, limit=options.get("limit", at_most))
        tell_withheld(namespace, page.withheld)
        return [(entry, None) for entry in sorted(page, key=lambda e: (e.written_at, e.key))]

    def _clear(self) -> None:
        agent, namespace = self._source.caller(), self._binding.namespace
        if self._wrapped and agent.agent_id == APP:
            self._wrapped.meet_all(agent)
        while True:
            page = agent.entries(namespace, peek=True)
            doomed = [
                agent.stage(entry.path, None, Kind.DELETE, entry.version)
                for entry in page
                if agent.agent_id == APP or _is_only_of(agent, entry)
            ]
            with suppress(VersionConflict):  # someone wrote meanwhile, so look again
                agent.commit(doomed)
                return tell_withheld(namespace, page.withheld)

    def _to_config(self) -> AmbitMemoryConfig:
        return AmbitMemoryConfig(
            wraps=self._wrapped.memory.dump_component() if self._wrapped else None,
            limit=self._limit,
            max_chars=self._max_chars,
            **self._source.settings(),
        )

    @classmethod
    def _from_config(cls, config: AmbitMemoryConfig) -> Self:
        wraps = Memory.load_component(config.wraps) if config.wraps else None
        return cls(wraps=wraps, **config.model_dump(exclude={"wraps"}))


def _is_only_of(agent: Agent, entry: Entry) -> bool:
    return entry.claimed_by == (agent.agent_id,) and entry.dispute is None


def _content(entry: Entry, score: float | None) -> MemoryContent:
    content = from_value(entry.value)
    extra = {"score": score, "ambit_notice": entry.notice}
    if added := {name: value for name, value in extra.items() if value is not None}:
        content.metadata = (content.metadata or {}) | added
    return content
