"""`AmbitMem0` and `AsyncAmbitMem0`: mem0's own methods, under a policy."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, ClassVar, Self

from mem0 import AsyncMemory, Memory
from mem0.llms.base import LLMBase

from agentambit import InvalidInput
from agentambit.adapting import (
    Adoption,
    Ids,
    IdSource,
    JudgeLike,
    Shadow,
    WorkspaceLike,
    off_loop,
    shadow_of,
    shadows,
)
from agentambit_mem0.governed import Governed, Result
from agentambit_mem0.shadowing import WATCHERS, Mem0Watch

_STORES = ("vector_store", "entity_store", "db")


class _DropIn:
    _wrapped: ClassVar[type[Any]]

    def __init__(
        self,
        wraps: Memory | AsyncMemory,
        workspace: WorkspaceLike = None,
        project_id: IdSource = None,
        user_id: IdSource = None,
        *,
        namespace: str = "mem0",
        judge: JudgeLike | LLMBase | None = None,
        shadow: bool | None = None,
    ) -> None:
        if not isinstance(wraps, self._wrapped):
            raise InvalidInput(
                f"{type(self).__name__} wraps mem0's {self._wrapped.__name__}, "
                f"not {type(wraps).__name__}"
            )
        self._wraps = wraps
        ids = project_id, user_id, namespace
        if not shadows(self, shadow, wraps):
            self._enforcing = Governed(wraps, workspace, *ids, judge)
            return
        self._shadow = Shadow(
            self,
            workspace,
            lambda shadowed: Mem0Watch(Governed(wraps, shadowed, *ids, judge)),
            lambda live: Governed(wraps, live, *ids, None),
            lambda governed: governed.guard,
        )
        self._shadow.relay(self, wraps, WATCHERS)

    @property
    def _governed(self) -> Governed:
        """In shadow, only `adopt` and `purge` come here."""
        governed: Governed = self._shadow.enforcing if shadow_of(self) else self._enforcing
        return governed

    @classmethod
    def from_config(cls, config_dict: dict[str, Any], **options: Any) -> Self:
        """Wrap a new memory made from mem0's `config_dict`. `options` are the constructor's."""
        return cls(cls._wrapped.from_config(config_dict), **options)

    def __getattr__(self, name: str) -> Any:
        """mem0's settings, model and embedder, but not the stores that hold every scope."""
        is_closed = name in _STORES or callable(getattr(self._wrapped, name, None))
        if name.startswith("_") or (is_closed and not shadow_of(self)):
            raise AttributeError(f"{type(self).__name__} has no attribute {name!r}")
        return getattr(self._wraps, name)

    def __setattr__(self, name: str, value: Any) -> None:
        """A setting such as `custom_instructions` is the wrapped memory's."""
        if name.startswith("_") or name not in vars(self._wraps):
            super().__setattr__(name, value)
        else:
            setattr(self._wraps, name, value)

    def purge(self) -> int:
        """Remove from mem0 what was erased or has expired, with its history and messages.

        Returns how many memories that was. `ws.erase(...)` calls this. It blocks, and takes an
        operator's access.
        """
        return self._governed.purge()

    def close(self) -> None:
        """Close the wrapped memory."""
        self._wraps.close()


class AmbitMem0(_DropIn):
    """mem0's `Memory`, with each change attributed and with projects and users kept apart.

    Its methods take and return what mem0's do. A result that has a notice carries it at the end of
    its text, and alone under "notice". A write that is refused or held raises `Blocked`, and leaves
    mem0 as it was.

    Args:
        wraps: The memory, which still extracts and searches.
        workspace: A `Workspace`, a folder or a server's URL. By default, the nearest one.
        project_id: The project, or a function that returns it. `acting_as` overrides it.
        user_id: The end user, likewise. By default, the `user_id` of each call.
        namespace: Where the memories' versions are kept. It is declared on first use.
        judge: Finds contradictions. It may be one of mem0's models, such as `wraps.llm`.
        shadow: Let `wraps` answer by itself, and only record. By default, as `AMBIT_SHADOW` says.
    """

    _wrapped = Memory

    def add(self, messages: Any, **options: Any) -> Result:
        """Store what mem0 extracts from `messages`. `options` are mem0's, such as `user_id`."""
        return self._governed.add(messages, options)

    def search(self, query: str, **options: Any) -> Result:
        """The scope's best memories for a `query`. `options` are mem0's, such as `filters`."""
        return self._governed.find("search", options | {"query": query})

    def get_all(self, **options: Any) -> Result:
        """List the scope's memories. `options` are mem0's, such as `filters`."""
        return self._governed.find("get_all", options)

    def get(self, memory_id: str) -> Result | None:
        """The memory with this `memory_id`, or None if the scope has none."""
        return self._governed.get(memory_id)

    def update(self, memory_id: str, *changes: Any, **options: Any) -> Result:
        """Change the memory with this `memory_id`. `changes` and `options` are mem0's arguments."""
        return self._governed.change("update", memory_id, changes, options)

    def delete(self, memory_id: str) -> Result:
        """Delete the memory with this `memory_id`. Raises `ValueError` if the scope has none."""
        return self._governed.change("delete", memory_id, (), {})

    def delete_all(
        self, user_id: str | None = None, agent_id: str | None = None, run_id: str | None = None
    ) -> Result:
        """Delete the scope's memories that have this `user_id`, `agent_id` and `run_id`."""
        return self._governed.delete_all(user_id, agent_id, run_id)

    def history(self, memory_id: str) -> list[Result]:
        """The changes to the scope's memory with this `memory_id`, oldest first."""
        return self._governed.history(memory_id)

    def reset(self) -> None:
        """Delete the user's memories and recent messages or, if none is named, the project's.

        An agent deletes only what it wrote.
        """
        self._governed.reset()

    def adopt(
        self,
        project_id: str | None = None,
        user_id: str | None = None,
        *,
        only: Callable[[Result], bool] | None = None,
        dry_run: bool = False,
        by: Callable[[Result], Ids | None] | None = None,
        observed: bool = False,
    ) -> Adoption:
        """Give the memories from before Ambit to a project.

        Args:
            project_id: The project. By default, the caller's.
            user_id: Adopt only this user's memories, and give them those that name no user.
            only: Chooses which memories. It is given each as `get` returns it.
            dry_run: Only say what would be done.
            by: Gives each memory its own ids, such as `{"project_id": ...}`, or None to leave it.
                A memory stays with the user that it names, unless this names another.
            observed: Give each to the one scope that used it in shadow.
        """
        return self._governed.adopt(project_id, user_id, only, dry_run, by, observed)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()


class AsyncAmbitMem0(_DropIn):
    """`AmbitMem0` for mem0's `AsyncMemory`.

    Args:
        wraps: The memory, which still extracts and searches.
        workspace: As for `AmbitMem0`.
        project_id: Likewise.
        user_id: Likewise.
        namespace: Likewise.
        judge: Likewise.
        shadow: Likewise.
    """

    _wrapped = AsyncMemory

    async def add(self, messages: Any, **options: Any) -> Result:
        """As `AmbitMem0.add`, with the same `messages` and `options`."""
        return await off_loop(self._governed.add, messages, options)

    async def search(self, query: str, **options: Any) -> Result:
        """As `AmbitMem0.search`, with the same `query` and `options`."""
        return await off_loop(self._governed.find, "search", options | {"query": query})

    async def get_all(self, **options: Any) -> Result:
        """As `AmbitMem0.get_all`, with the same `options`."""
        return await off_loop(self._governed.find, "get_all", options)

    async def get(self, memory_id: str) -> Result | None:
        """As `AmbitMem0.get`, for a `memory_id`."""
        return await off_loop(self._governed.get, memory_id)

    async def update(self, memory_id: str, *changes: Any, **options: Any) -> Result:
        """As `AmbitMem0.update`, with the same `memory_id`, `changes` and `options`."""
        return await off_loop(self._governed.change, "update", memory_id, changes, options)

    async def delete(self, memory_id: str) -> Result:
        """As `AmbitMem0.delete`, for a `memory_id`."""
        return await off_loop(self._governed.change, "delete", memory_id, (), {})

    async def delete_all(
        self, user_id: str | None = None, agent_id: str | None = None, run_id: str | None = None
    ) -> Result:
        """As `AmbitMem0.delete_all`, with the same `user_id`, `agent_id` and `run_id`."""
        return await off_loop(self._governed.delete_all, user_id, agent_id, run_id)

    async def history(self, memory_id: str) -> list[Result]:
        """As `AmbitMem0.history`, for a `memory_id`."""
        return await off_loop(self._governed.history, memory_id)

    async def reset(self) -> None:
        """As `AmbitMem0.reset`."""
        await off_loop(self._governed.reset)

    async def adopt(
        self, project_id: str | None = None, user_id: str | None = None, **options: Any
    ) -> Adoption:
        """As `AmbitMem0.adopt`, with the same `project_id`, `user_id` and `options`."""
        return await off_loop(lambda: self._governed.adopt(project_id, user_id, **options))

    async def apurge(self) -> int:
        """`purge` from async code."""
        return await off_loop(self.purge)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *error: object) -> None:
        self.close()
