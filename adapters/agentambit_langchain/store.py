"""LangGraph's long-term memory, with every read and write attributed and checked."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Iterable
from inspect import isawaitable
from itertools import islice, takewhile
from typing import Any

from langgraph.store.base import (
    BaseStore,
    GetOp,
    Item,
    ListNamespacesOp,
    Op,
    PutOp,
    Result,
    SearchItem,
    SearchOp,
    TTLConfig,
    validate_op_namespace,
)

from agentambit import InvalidInput
from agentambit.adapting import (
    Adoption,
    Binding,
    Ids,
    IdSource,
    Memory,
    Row,
    Shadow,
    Staged,
    WorkspaceLike,
    off_loop,
    shadow_of,
    shadows,
)
from agentambit_langchain import keys
from agentambit_langchain.caller import current_call
from agentambit_langchain.codec import item_value
from agentambit_langchain.judging import JudgeSource, judge_of
from agentambit_langchain.listing import OwnSearch
from agentambit_langchain.notices import pending
from agentambit_langchain.routes import Labels, Routes, RouteTable
from agentambit_langchain.shadowing import StoreWatch, relay_store
from agentambit_langchain.staging import extend_lives, handle_at, is_per_user, stage
from agentambit_langchain.tenants import StrayCalls
from agentambit_langchain.wrapped import StoreShelf
from agentambit_langchain.wrapped_search import WrappedSearch

_FORWARDED = "setup", "start_ttl_sweeper", "stop_ttl_sweeper"


class AmbitStore(BaseStore):
    """A LangGraph store in which every read and write is attributed and checked.

    Args:
        workspace: A `Workspace`, a folder or a server's URL. By default, the nearest one.
        wraps: A store to keep, with its data and its semantic search.
        project_id: The project, or a function that returns it. `acting_as` overrides it.
        user_id: The end user, likewise.
        routes: Patterns of leading labels, such as `("memories", "{user}")`, each with the Ambit
            namespace that it goes to, or None for the adapter's own.
        namespace: Where everything else goes. It is declared on first use.
        ttl: Default expiry, as for the stock stores. With `wraps`, the wrapped store's applies.
        judge: Finds contradictions between items: a chat model, or any judge of Ambit's.
        shadow: Let `wraps` answer by itself, and only record. By default, as `AMBIT_SHADOW` says.
    """

    def __init__(
        self,
        workspace: WorkspaceLike = None,
        wraps: BaseStore | None = None,
        project_id: IdSource = None,
        routes: RouteTable = (),
        *,
        user_id: IdSource = None,
        namespace: str = keys.STORE,
        ttl: TTLConfig | None = None,
        judge: JudgeSource = None,
        shadow: bool | None = None,
    ) -> None:
        if wraps is not None and (
            not isinstance(wraps, BaseStore) or isinstance(wraps, AmbitStore)
        ):
            raise InvalidInput(f"wraps takes a plain LangGraph store, not {type(wraps).__name__}")
        self.wraps = wraps

        def bind(workspace: WorkspaceLike) -> Binding:
            return Binding(
                *(namespace, workspace, project_id, user_id),
                current_call=current_call,
                notices=pending,
                wraps=wraps is not None,
                judge=judge_of(judge),
                kind="store",
            )

        if shadows(self, shadow, wraps) and wraps is not None:
            options: dict[str, Any] = {"user_id": user_id, "namespace": namespace, "shadow": False}
            self._shadow = Shadow(
                self,
                workspace,
                lambda shadowed: StoreWatch(bind(shadowed), wraps, routes or ()),
                lambda live: AmbitStore(live, wraps, project_id, routes, **options),
                lambda store: store._memory.guard,
            )
            relay_store(self._shadow, self, wraps)
            return
        self.binding = bind(workspace)
        self._strays = StrayCalls(self.binding)
        self.supports_ttl = wraps is None or wraps.supports_ttl
        self.ttl_config = ttl or (None if wraps is None else wraps.ttl_config)
        self._routes = Routes(self.binding, routes or ())
        shelf = None if wraps is None else StoreShelf(wraps, self._routes)
        self._memory = memory = Memory(self.binding, shelf)
        own = OwnSearch(memory, self._routes)
        self._searches = (
            WrappedSearch(memory.guard, shelf, self._routes, own) if memory.guard and shelf else own
        )
        self.index_config = getattr(wraps, "index_config", None)
        self.embeddings = shelf.embedder.embeddings if shelf and shelf.embedder else None

    def __getattr__(self, name: str) -> Any:
        """The wrapped store's upkeep. What reaches its items without a check is left out."""
        is_open = name in _FORWARDED or (shadow_of(self) and name != "binding")
        if is_open and self.wraps is not None:
            return getattr(self.wraps, name)
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")

    def batch(self, ops: Iterable[Op]) -> list[Result]:
        """Run the `ops`. Writes land together and, as in the stock stores, after the reads."""
        self._strays.check()
        return self._batch(list(ops))

    async def abatch(self, ops: Iterable[Op]) -> list[Result]:
        self._strays.check()
        return await off_loop(self._batch, list(ops))

    def _batch(self, ops: list[Op]) -> list[Result]:
        # Staged first: a writer cannot have seen what the same batch is about to read.
        staged: dict[tuple[Labels, str], Staged] = {}
        for op in ops:
            validate_op_namespace(op)
            if isinstance(op, PutOp):
                staged[tuple(op.namespace), op.key] = stage(
                    self.binding, self._routes, op, self.wraps
                )
        results: list[Result] = []
        for op in ops:
            if isinstance(op, GetOp):
                results.append(self._get(op))
            else:
                results.append(None if isinstance(op, PutOp) else self._look(op))
        if staged:
            self._memory.commit([*staged.values()])
        return results

    def adopt(
        self,
        project_id: str | None = None,
        user_id: str | None = None,
        *,
        prefix: Labels = (),
        by: Callable[[Item], Ids | None] | None = None,
        dry_run: bool = False,
        observed: bool = False,
    ) -> Adoption:
        """Give the wrapped store's items from before Ambit to a project and user.

        Args:
            project_id: The project. By default, the caller's.
            user_id: The user, likewise. Under a per-user route, each goes to the one in its label.
            prefix: Only the items under these labels.
            by: Given an item, returns its `project_id`, `user_id` or both in a dict, or None to
                leave it unassigned.
            dry_run: Only say what would be done.
            observed: Give each to the one scope that used it in shadow.
        """

        def under_prefix(row: Row) -> bool:
            return bool(row.native.namespace[: len(prefix)] == tuple(prefix))

        by_row = None if by is None else lambda row: by(row.native)
        memory: Memory = (self._shadow.enforcing if shadow_of(self) else self)._memory
        return memory.adopt(project_id, user_id, under_prefix, dry_run, by_row, observed)

    async def aadopt(
        self,
        project_id: str | None = None,
        user_id: str | None = None,
        **options: Any,
    ) -> Adoption:
        """`adopt` for async code, with the same `project_id`, `user_id` and `options`."""
        return await off_loop(self.adopt, project_id, user_id, **options)

    def purge(self) -> int:
        """Remove erased and expired items from the wrapped store now. Returns how many.

        Items that have gone from the wrapped store are deleted from Ambit too.
        """
        if shadow_of(self):
            return self._shadow.purge_adopted()
        removed = self._memory.purge()
        if self._memory.guard:
            self._memory.guard.settle_all(self._routes.namespaces())
        return removed

    async def apurge(self) -> int:
        """`purge` for async code."""
        return await off_loop(self.purge)

    def sweep_ttl(self) -> int | Awaitable[int]:
        """Sweep the wrapped store and then `purge`. Await it if that store is async.

        Returns how many items the wrapped store swept.
        """
        swept: int | Awaitable[int] = getattr(self.wraps, "sweep_ttl", lambda: 0)()
        if not isawaitable(swept):
            self.purge()
            return swept

        async def sweeping() -> int:
            count = await swept
            await self.apurge()
            return count

        return sweeping()

    def _look(self, op: Op) -> Result:
        if not isinstance(op, SearchOp | ListNamespacesOp):
            raise InvalidInput(f"{type(op).__name__} is not a store operation")
        if op.limit < 0 or op.offset < 0:
            raise InvalidInput("limit and offset cannot be negative")
        if isinstance(op, SearchOp):
            return self._search(op._replace(namespace_prefix=tuple(op.namespace_prefix)))
        return self._list_namespaces(op)

    def _get(self, op: GetOp) -> Item | None:
        labels = tuple(op.namespace)
        place = self._routes.place(labels)
        agent, key = handle_at(self.binding, place), place.key(op.key)
        own = is_per_user(self.binding, place, agent)
        entry = self._memory.get(key, agent, place.namespace, own)
        if entry is None:
            return None
        if op.refresh_ttl and (entry.expires_at or self._searches.refreshes):
            extend_lives(agent, [entry])
            self._searches.refresh(agent, entry.path)
        return Item(
            value=item_value(entry),
            key=op.key,
            namespace=labels,
            created_at=entry.created_at or entry.written_at,
            updated_at=entry.written_at,
        )

    def _search(self, op: SearchOp) -> list[SearchItem]:
        agent = handle_at(self.binding, self._routes.place(op.namespace_prefix))
        hits = self._searches.search(agent, op)
        entries = [entry for entry, _ in hits]
        if op.refresh_ttl:
            extend_lives(agent, entries)
        folders: dict[tuple[str, str], Labels] = {}
        items = []
        for entry, score in hits:
            key = entry.key.rpartition("/")[2]
            folder = entry.key.removesuffix(key)
            if (labels := folders.get((entry.namespace, folder))) is None:
                labels = folders[entry.namespace, folder] = self._routes.name(entry.path)[0]
            value, at = item_value(entry), entry.written_at
            items.append(
                SearchItem(labels, keys.unescape(key), value, entry.created_at or at, at, score)
            )
        return items

    def _list_namespaces(self, op: ListNamespacesOp) -> list[Labels]:
        conditions = op.match_conditions or ()
        start = next((c.path for c in conditions if c.match_type == "prefix"), ())
        prefix = tuple(takewhile(lambda label: label != "*", start))
        agent = handle_at(self.binding, self._routes.place(prefix))
        found = self._searches.namespaces(agent, prefix, op)
        return list(islice(found, op.offset, op.offset + op.limit))
