"""What is recorded of a store's and a checkpointer's calls in shadow."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.store.base import BaseStore, GetOp, Item, Op, PutOp, Result, SearchOp

from agentambit import Agent
from agentambit.adapting import Binding, Observer, Shadow, ThreadObserver
from agentambit_langchain.routes import Routes, RouteTable
from agentambit_langchain.staging import extend_lives, handle_at, is_per_user, stage
from agentambit_langchain.tenants import StrayCalls
from agentambit_langchain.threads import caller_of, thread_of
from agentambit_langchain.wrapped import StoreShelf


class StoreWatch:
    """Records a store's operations, given what it answered."""

    def __init__(self, binding: Binding, store: BaseStore, routes: RouteTable) -> None:
        self._binding, self.store, self.strays = binding, store, StrayCalls(binding)
        self._routes = Routes(binding, routes)
        self._shelf = StoreShelf(store, self._routes, searches=False)
        self._observer = Observer(binding, self._shelf)

    def batch(self, ops: list[Op], results: list[Result]) -> None:
        """As when enforcing, the writes are staged before the reads and land after them."""
        puts = {(tuple(op.namespace), op.key): op for op in ops if isinstance(op, PutOp)}
        for (labels, key), put in puts.items():
            if put.value is not None:  # a use, even if Ambit cannot store the value
                place = self._routes.place(labels)
                self._observer.use(handle_at(self._binding, place), place.path(key))
        staged = [stage(self._binding, self._routes, put, self.store) for put in puts.values()]
        try:
            for op, result in zip(ops, results, strict=True):
                if isinstance(op, GetOp):
                    self._get(op, result)
                elif isinstance(op, SearchOp):
                    self._search(op, result)
        finally:
            if staged:
                self._observer.commit(staged)

    def _get(self, op: GetOp, item: Any) -> None:
        place = self._routes.place(tuple(op.namespace))
        agent, path = handle_at(self._binding, place), place.path(op.key)
        if not self._observer.follow(agent, path, item and self._shelf.row(item)):
            return
        entry = agent.read(path, per_user=is_per_user(self._binding, place, agent))
        if entry and op.refresh_ttl:
            extend_lives(agent, [entry])

    def _search(self, op: SearchOp, items: Any) -> None:
        prefix = tuple(op.namespace_prefix)
        agent = handle_at(self._binding, self._routes.place(prefix))
        namespaces = {source.namespace for source in self._routes.sources(prefix, agent)}

        def is_open(item: Item) -> bool:
            place = self._routes.place(item.namespace)
            return place.namespace in namespaces and place.user in (None, agent.user_id)

        entries = self._observer.searched(agent, [*map(self._shelf.row, filter(is_open, items))])
        if op.refresh_ttl:
            extend_lives(agent, entries)


class _Replay(BaseStore):
    """Turns a call such as `put` into its operation, as the store did, and has that recorded."""

    def __init__(self, watch: StoreWatch, answer: Result) -> None:
        self._watch, self._answer = watch, answer
        self.supports_ttl, self.ttl_config = watch.store.supports_ttl, watch.store.ttl_config

    def batch(self, ops: Iterable[Op]) -> list[Result]:
        self._watch.batch(list(ops), [self._answer])
        return [self._answer]

    async def abatch(self, ops: Iterable[Op]) -> list[Result]:
        return self.batch(ops)


def relay_store(shadow: Shadow[StoreWatch], part: BaseStore, store: BaseStore) -> None:
    """Have the `store` answer every call of a `part`. A subclass may have its own `put`."""

    def replaying(name: str, checks_strays: bool) -> Callable[..., None]:
        def watcher(watch: StoreWatch, answer: Result, /, *args: Any, **kwargs: Any) -> None:
            if checks_strays:
                watch.strays.check()
            getattr(_Replay(watch, answer), name)(*args, **kwargs)

        return watcher

    def batch(ops: Iterable[Op]) -> list[Result]:
        results = store.batch(listed := list(ops))
        shadow.observe(StoreWatch.batch, listed, results)
        return results

    async def abatch(ops: Iterable[Op]) -> list[Result]:
        results = await store.abatch(listed := list(ops))
        await shadow.aobserve(StoreWatch.batch, listed, results)
        return results

    names = "get", "search", "put", "delete"
    shadow.relay(part, store, {name: replaying(name, True) for name in names})
    shadow.relay(part, store, {f"a{name}": replaying(name, False) for name in names})
    shadow.relay(part, store, dict.fromkeys(("list_namespaces", "alist_namespaces", "sweep_ttl")))
    vars(part).update(batch=batch, abatch=abatch)
    vars(part).update(supports_ttl=store.supports_ttl, ttl_config=store.ttl_config)


def _read(
    threads: ThreadObserver, found: object, config: RunnableConfig | None, **_: object
) -> None:
    if thread_of(config) is not None:
        threads.read(*caller_of(threads.binding, config), isinstance(found, tuple))


def _wrote(
    threads: ThreadObserver, _: object, config: RunnableConfig, *rest: object, **named: object
) -> None:
    threads.wrote(*caller_of(threads.binding, config))


def _deleted(threads: ThreadObserver, _: object, thread_id: str) -> None:
    threads.read(_outside(threads), str(thread_id), found=False)


def _copied(
    threads: ThreadObserver, _: object, source_thread_id: str, target_thread_id: str
) -> None:
    try:
        threads.read(_outside(threads), str(source_thread_id), found=True)
    finally:
        threads.wrote(_outside(threads), str(target_thread_id))


def _outside(threads: ThreadObserver) -> Agent:
    return caller_of(threads.binding, None)[0]


_SAVER_CALLS: dict[str, Callable[..., None] | None] = {
    **dict.fromkeys(("get_tuple", "list", "get_transcript", "get_delta_channel_history"), _read),
    **dict.fromkeys(("put", "put_writes"), _wrote),
    **dict.fromkeys(("delete_for_runs", "prune")),
    "delete_thread": _deleted,
    "copy_thread": _copied,
}
SAVER_WATCHERS = _SAVER_CALLS | {f"a{name}": each for name, each in _SAVER_CALLS.items()}
