"""What is recorded of a wrapped memory's calls in shadow."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from autogen_core import CancellationToken
from autogen_core.memory import Memory, MemoryContent, MemoryQueryResult, UpdateContextResult

from agentambit.adapting import Observer, Row, Shadow, Slot
from agentambit_autogen.contents import from_value, to_value
from agentambit_autogen.wrapped import MemoryShelf, name_of

if TYPE_CHECKING:
    from agentambit_autogen.memory import AmbitMemory

_MOST_MATCHED = 1000


class MemoryWatch:
    """Makes each change of a `wrapped` memory again, on one that keeps its `copies` in Ambit.

    A memory has no keys, so a hit is matched with its entry by its content.
    """

    def __init__(self, copies: AmbitMemory, wrapped: Memory) -> None:
        self._copies, binding = copies, copies._binding
        self._observer = copies._memory = Observer(binding, MemoryShelf(wrapped, binding))

    def add(self, content: MemoryContent, key: str | None) -> None:
        agent, name = self._copies._handle(), name_of(content)
        self._observer.use(agent, self._observer.path(name), name)
        self._copies._add(to_value(content), key, agent)

    def query(self, found: MemoryQueryResult, *args: object, **kwargs: object) -> None:
        agent, namespace = self._copies._handle(), self._observer.binding.namespace
        newest = agent.entries(namespace, newest_first=True, limit=_MOST_MATCHED, peek=True)
        keys = {name_of(from_value(entry.value)): entry.key for entry in newest}

        def row(hit: MemoryContent) -> Row:
            path = self._observer.path(keys.get(name := name_of(hit), name))
            return Row(Slot(path), None, (hit.metadata or {}).get("score"), hit)

        self._observer.searched(agent, [*map(row, found.results)])

    def update_context(self, result: UpdateContextResult, model_context: object) -> None:
        self.query(result.memories)

    def clear(self, _: None) -> None:
        self._observer.clear(self._copies._handle())


def relay_memory(shadow: Shadow[MemoryWatch], part: object, wrapped: Memory) -> None:
    """Have the `wrapped` memory answer every call of a `part`."""

    async def add(
        content: MemoryContent,
        cancellation_token: CancellationToken | None = None,
        *,
        key: str | None = None,
    ) -> None:
        await wrapped.add(content, cancellation_token)
        await shadow.aobserve(MemoryWatch.add, content, key)

    watchers: dict[str, Callable[..., Any] | None] = {
        name: getattr(MemoryWatch, name, None)
        for name in ("query", "update_context", "clear", "close")
    }
    shadow.relay(part, wrapped, watchers)
    vars(part)["add"] = add
