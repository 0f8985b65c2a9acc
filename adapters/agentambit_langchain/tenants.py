"""Keeping a run's project and user where LangGraph would lose them, or does not know of them."""

from __future__ import annotations

import itertools
import logging
import threading
from collections import deque
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cache
from typing import Any
from weakref import WeakKeyDictionary, ref

from langchain_core.runnables.config import var_child_runnable_config

from agentambit import InvalidInput
from agentambit.adapting import DEFAULT, Acting, Binding, CallInfo, acting, purge_on_erasure
from agentambit.model.names import digest
from agentambit_langchain.runs import ACTING

log = logging.getLogger("agentambit")
_Key = tuple[tuple[str, ...], str]
_clock = itertools.count()
_named: deque[tuple[int, Acting]] = deque(maxlen=64)
"""What the latest `acting_as` blocks of the process have named, and when."""


def note_acting() -> None:
    """Record the ids of an `acting_as` block that has just begun."""
    if any(ids := acting()[2:]):
        _named.append((next(_clock), Acting(None, None, *ids)))


class StrayCalls:
    """Keeps a thread that has lost its `acting_as` out of a `binding`'s constant or default ids.

    That thread's call may be the binding's first, so the binding cannot know of other ids itself.
    """

    def __init__(self, binding: Binding) -> None:
        self._binding, self._since = binding, next(_clock)

    def check(self) -> None:
        """If the call may be such a thread's, show the binding the ids named since it was made."""
        if not _named or threading.current_thread() is threading.main_thread() or any(acting()[2:]):
            return
        if ACTING in (var_child_runnable_config.get() or {}).get("configurable", ()):
            return
        now = next(_clock)
        for ids in {ids for when, ids in _named.copy() if when > self._since}:
            with suppress(InvalidInput):
                self._binding.handle(call=CallInfo(acting=ids))
        self._since = now


def serve(loop: Any, binding: Binding | None, call: CallInfo) -> None:
    """Tell a graph's `binding` whom the `call` that starts its `loop` is for, and scope its cache.

    The binding then refuses even a first call from a thread that has lost those ids.
    """
    project_id, user_id = (call.acting or Acting())[2:]
    if binding:
        with suppress(Exception):  # an id function's error belongs to the call that needs it
            agent = binding.handle(call=call)
            project_id, user_id = agent.project_id, agent.user_id
            if loop.cache is not None:
                _clear_on_erasure(loop.cache, binding.workspace.location)
        saver = loop.checkpointer
        if saver and (project_id, user_id) != binding.heir and not hasattr(saver, "binding"):
            _name_ungoverned(type(saver).__name__)
    tenant = project_id or DEFAULT, user_id or DEFAULT
    if loop.cache is not None and tenant != (DEFAULT, DEFAULT):
        loop.cache = _ScopedCache(loop.cache, digest(*tenant))


@cache
def _name_ungoverned(saver: str) -> None:
    log.warning(
        "Ambit does not govern %s: it gives a thread to any project or user that has its id. "
        "Use AmbitCheckpointer(wraps=...)",
        saver,
    )


class _CachedResults:
    """A graph's cache, as a copy of a workspace's values."""

    def __init__(self, results: Any, location: str) -> None:
        self._results, self.location = ref(results), location

    def purge(self) -> int:
        """Drop every result, since any may hold an erased value. They count as no records."""
        if (results := self._results()) is not None:
            results.clear()
        return 0


_copies: WeakKeyDictionary[Any, dict[str, _CachedResults]] = WeakKeyDictionary()


def _clear_on_erasure(results: Any, location: str) -> None:
    if not isinstance(results, _ScopedCache):  # a subgraph is handed its parent's
        copies = _copies.setdefault(results, {})
        purge_on_erasure(copies.setdefault(location, _CachedResults(results, location)))


class _ScopedCache:
    """A graph's cache of node results, with a tenant in each key."""

    def __init__(self, wraps: Any, tenant: str) -> None:
        self._wraps, self._suffix = wraps, f"-{tenant}"

    def _scoped(self, key: _Key) -> _Key:
        return key[0], key[1] + self._suffix

    def _plain(self, found: Mapping[_Key, Any]) -> dict[_Key, Any]:
        return {(ns, key.removesuffix(self._suffix)): v for (ns, key), v in found.items()}

    def get(self, keys: Sequence[_Key]) -> dict[_Key, Any]:
        return self._plain(self._wraps.get([*map(self._scoped, keys)]))

    async def aget(self, keys: Sequence[_Key]) -> dict[_Key, Any]:
        return self._plain(await self._wraps.aget([*map(self._scoped, keys)]))

    def set(self, pairs: Mapping[_Key, Any]) -> None:
        self._wraps.set({self._scoped(key): value for key, value in pairs.items()})

    async def aset(self, pairs: Mapping[_Key, Any]) -> None:
        await self._wraps.aset({self._scoped(key): value for key, value in pairs.items()})
