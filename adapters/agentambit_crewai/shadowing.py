"""What is recorded of a backend's calls in shadow."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

from crewai.memory.storage.backend import StorageBackend
from crewai.memory.types import MemoryRecord

from agentambit.adapting import Observer, Shadow
from agentambit_crewai.records import folder
from agentambit_crewai.runtime import current_activity
from agentambit_crewai.shelf import BackendShelf

if TYPE_CHECKING:
    from agentambit_crewai.storage import AmbitStorage


class StorageWatch:
    """Makes each change of a `backend` again, on a storage that keeps its `copies` in Ambit."""

    def __init__(self, copies: AmbitStorage, backend: StorageBackend) -> None:
        self._copies, self._binding = copies, copies._binding
        self._shelf = BackendShelf(backend, self._binding)
        self._observer = copies._memory = Observer(self._binding, self._shelf)

    def save(self, _: None, records: list[MemoryRecord]) -> None:
        for record in records:
            self._observer.use(self._binding.handle(), self._observer.path(record.id))
        self._copies.save([record.model_copy() for record in records])  # it may change their ids

    def update(self, _: None, record: MemoryRecord) -> None:
        self.save(None, [record])

    def delete(self, _: int, *args: Any, **kwargs: Any) -> None:
        self._copies.delete(*args, **kwargs)

    def reset(self, _: None, scope_prefix: str | None = None) -> None:
        self._copies.reset(scope_prefix)

    def search(
        self,
        hits: list[tuple[MemoryRecord, float]],
        query_embedding: object,
        scope_prefix: str | None = None,
        *args: object,
        **kwargs: object,
    ) -> None:
        if save := current_activity().save:  # CrewAI's own look for duplicates is nobody's read
            self._copies._reach.put(save, folder(scope_prefix))
        else:
            self._returned(hits)

    def list_records(self, records: list[MemoryRecord], *args: object, **kwargs: object) -> None:
        self._returned((record, None) for record in records)

    def get_record(self, record: MemoryRecord | None, record_id: str) -> None:
        agent, path = self._binding.handle(), self._observer.path(record_id)
        if self._observer.follow(agent, path, self._shelf.row(record) if record else None):
            self._observer.get(record_id, agent)

    def _returned(self, hits: Iterable[tuple[MemoryRecord, float | None]]) -> None:
        self._observer.searched(self._binding.handle(), [self._shelf.row(*hit) for hit in hits])


_WATCHERS: dict[str, Callable[..., None] | None] = {
    **{name: getattr(StorageWatch, name) for name in vars(StorageWatch) if name[0] != "_"},
    **{f"a{name}": getattr(StorageWatch, name) for name in ("save", "search", "delete")},
    **dict.fromkeys(("count", "list_categories", "list_scopes", "get_scope_info", "close")),
}


def relay_storage(shadow: Shadow[StorageWatch], part: object, backend: object) -> None:
    """Have the `backend` answer every call of a `part`."""
    shadow.relay(part, backend, _WATCHERS)
    vars(part)["touch_records"] = getattr(backend, "touch_records", None)  # CrewAI allows None
