"""One part of an adapter in shadow: the app's store answers, and then the call is observed."""

from __future__ import annotations

import os
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import aclosing
from contextvars import ContextVar
from functools import lru_cache, wraps
from inspect import isasyncgenfunction, iscoroutinefunction
from time import monotonic
from typing import Any, Generic, Protocol, TypeVar

from agentambit._util.event_loop import off_loop
from agentambit._util.patience import Patience
from agentambit.adapting.notices import collect_notices
from agentambit.adapting.opening import WorkspaceLike, open_workspace
from agentambit.adapting.shadowing.switch import say_once
from agentambit.client.erasure import LeftBehind, attach
from agentambit.client.shadowed import Shadowed, WithoutJudge
from agentambit.client.workspace import Workspace
from agentambit.errors import Blocked, InvalidInput, Unavailable
from agentambit.model.values import printable

W = TypeVar("W")
T = TypeVar("T")
Watcher = Callable[..., object]
"""Is given the watching object, the store's answer, and then the call's own arguments."""
_REST = 20
_observing: ContextVar[bool] = ContextVar("agentambit.observing", default=False)


class Keeper(Protocol):
    """What knows the owners of a wrapped store's records: a `Guard` or `Conversations`."""

    def purge(self) -> int: ...

    def has_unassigned(self) -> bool: ...


def is_observing() -> bool:
    """Whether this code runs for a part in shadow, and so must show the app nothing."""
    return _observing.get()


def shadow_of(part: object) -> Shadow[Any] | None:
    """The shadow of a `part`, which may be any object, if it runs in one."""
    found = getattr(part, "__dict__", {}).get("_shadow")
    return found if isinstance(found, Shadow) else None


@lru_cache(maxsize=256)
def _patience(place: object) -> Patience:
    return Patience()


class Shadow(Generic[W]):
    """Keeps Ambit's findings and failures from the app. The part holds it as `_shadow`.

    Args:
        part: The part, which warnings name.
        workspace: As for `Binding`. None is ever created.
        watching: Makes what records the part's calls, given a workspace whose handles are in
            shadow. If that fails, it is tried again later.
        enforcing: Makes the same part out of shadow, given its workspace. Only `adopt` and erasure
            use it.
        keeper: Finds the `Keeper` of such a part, through which an erasure reaches the store.
    """

    def __init__(
        self,
        part: object,
        workspace: WorkspaceLike,
        watching: Callable[[Workspace], W],
        enforcing: Callable[[Workspace], Any],
        keeper: Callable[[Any], Keeper | None] = lambda _: None,
    ) -> None:
        self._name = getattr(part, "__name__", type(part).__name__)
        self._given, self._keeper = workspace, keeper
        self._make_watching, self._make_enforcing = watching, enforcing
        self._place = getattr(workspace, "location", None) or str(
            workspace or os.environ.get("AMBIT_WORKSPACE") or os.path.abspath(".")
        )
        self._watching: W | None = None
        self._enforcing: Any = None
        self._retry_at, self.location = 0.0, ""
        say_once(
            (self._name, self._place),
            f"{self._name} is in shadow: nothing is enforced, and Ambit only records what it "
            "would have done",
        )
        self.observe(lambda _: None)
        attach(self)

    def __deepcopy__(self, memo: object) -> Shadow[W]:
        return self

    # Observing

    def observe(self, work: Callable[..., T], *args: Any, **kwargs: Any) -> T | None:
        """Call `work` with the watching object, `args` and `kwargs`. None if that fails."""
        token = _observing.set(True)
        try:
            with collect_notices():  # so that they reach no prompt
                return work(self._watching or self._start(), *args, **kwargs)
        except Blocked:  # it is on record, and refuses nothing
            return None
        except Exception as error:
            why = printable(f"{type(error).__name__}: {error!s:.300}")
            say_once(
                (self._name, self._place, isinstance(error, InvalidInput) and bool(self._watching)),
                f"{self._name} is in shadow and cannot record some calls ({why}). Your own store "
                "still answers them all",
            )
            return None
        finally:
            _observing.reset(token)

    async def aobserve(self, work: Callable[..., T], *args: Any, **kwargs: Any) -> T | None:
        """`observe` from async code, with the same `work`, `args` and `kwargs`."""
        try:
            return await off_loop(lambda: self.observe(work, *args, **kwargs))
        except RuntimeError:  # no thread can be had, as when the process is ending
            return None

    def _start(self) -> W:
        if (started := monotonic()) < self._retry_at:
            raise Unavailable("the workspace could not be opened a moment ago")
        try:
            patience = _patience(self._place)
            shadowed = patience.call(lambda: Shadowed(self._open(), patience))
            self._watching = self._make_watching(shadowed)
        finally:
            self._retry_at = started + _REST * min(monotonic() - started, 0.05)
        return self._watching

    def _open(self) -> Workspace:
        live = open_workspace(self._given, may_create=False)
        self.location = live.location
        return live

    def relay(self, part: object, store: object, watchers: Mapping[str, Watcher | None]) -> None:
        """Replace methods of a `part` with those of the app's `store`.

        Each of the `watchers`, by its method's name, is called once the store has answered.
        """
        for name, watcher in watchers.items():
            if (method := getattr(store, name, None)) is not None:
                vars(part)[name] = self._relayed(store, name, watcher) if watcher else method

    def _relayed(self, store: object, name: str, watcher: Watcher) -> Callable[..., Any]:
        def seen(answer: Any, args: Any, kwargs: Any) -> Callable[[W], object]:
            return lambda watching: watcher(watching, answer, *args, **kwargs)

        def call(*args: Any, **kwargs: Any) -> Any:
            answer = getattr(store, name)(*args, **kwargs)
            self.observe(seen(answer, args, kwargs))
            return answer

        async def acall(*args: Any, **kwargs: Any) -> Any:
            answer = await getattr(store, name)(*args, **kwargs)
            await self.aobserve(seen(answer, args, kwargs))
            return answer

        async def stream(*args: Any, **kwargs: Any) -> AsyncIterator[Any]:
            await self.aobserve(seen(None, args, kwargs))
            async with aclosing(getattr(store, name)(*args, **kwargs)) as answers:
                async for answer in answers:
                    yield answer

        method = getattr(store, name)
        if isasyncgenfunction(method):
            return wraps(method)(stream)
        return wraps(method)(acall if iscoroutinefunction(method) else call)

    # What an operator asks for, whose failures are raised

    @property
    def enforcing(self) -> Any:
        """The same part out of shadow."""
        if self._enforcing is None:
            self._enforcing = self._make_enforcing(WithoutJudge(self._open()))
        return self._enforcing

    def purge_adopted(self) -> int:
        """Remove the adopted records whose entries have ended, and return how many."""
        keeper = self._keeper(self.enforcing)
        return keeper.purge() if keeper else 0

    def purge(self) -> int:
        """For an erasure: `purge_adopted`, which raises `LeftBehind` unless that reached all."""
        removed, keeper = self.purge_adopted(), self._keeper(self.enforcing)
        if keeper is None:
            raise LeftBehind(0, f"the store behind {self._name} (it is in shadow: erase it there)")
        if keeper.has_unassigned():
            raise LeftBehind(
                removed,
                f"the store behind {self._name} (it is in shadow, where what was never adopted "
                "is left as it is: call adopt(observed=True), and erase again)",
            )
        return removed
