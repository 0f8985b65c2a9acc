"""Running the synchronous core from async code."""

from __future__ import annotations

import asyncio
import threading
from collections.abc import Callable, Coroutine, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import Context, ContextVar, copy_context
from functools import partial
from itertools import count
from typing import Any, ParamSpec, TypeVar
from weakref import WeakKeyDictionary

from agentambit._util import forks

P = ParamSpec("P")
T = TypeVar("T")
_LOOP_WAITS_SEC = 1


class _Pool:
    """Not the loop's default pool: a wrapped store may need that one while these threads wait."""

    def __init__(self) -> None:
        self.after_fork()
        forks.watch(self)

    def after_fork(self) -> None:
        self.executor = ThreadPoolExecutor(32, "agentambit")


_pool = _Pool()
_calling: ContextVar[asyncio.AbstractEventLoop | None] = ContextVar("agentambit.loop", default=None)
_on_behalf_of: ContextVar[str | None] = ContextVar("agentambit.strand", default=None)
_strands: WeakKeyDictionary[object, str] = WeakKeyDictionary()
_numbers = count(1)


def current_strand() -> str:
    """A name for the running task or else thread. `off_loop` keeps its caller's."""
    loop = asyncio._get_running_loop()
    task = asyncio.current_task(loop) if loop else None
    if task is None and (name := _on_behalf_of.get()):
        return name
    runner = task or threading.current_thread()
    return _strands.get(runner) or _strands.setdefault(
        runner, f"{'task' if task else 'thread'}-{next(_numbers)}"
    )


async def off_loop(function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """Call a `function` with `args` and `kwargs` in a thread, keeping identity and notices."""
    loop, context = asyncio.get_running_loop(), copy_context()
    context.run(_calling.set, loop)
    context.run(_on_behalf_of.set, current_strand())
    call = partial(context.run, partial(function, *args, **kwargs))
    return await loop.run_in_executor(_pool.executor, call)


def is_off_loop() -> bool:
    """Whether this code was called through `off_loop`."""
    return _calling.get() is not None


def only_loop() -> Context:
    """A context that is empty, except that `on_loop` works in it wherever it does here."""
    context = Context()
    if (loop := _calling.get()) is not asyncio._get_running_loop():
        context.run(_calling.set, loop)
    return context


def on_loop(call: Coroutine[Any, Any, T]) -> T:
    """From inside `off_loop`, wait for the coroutine `call` on the loop that it left."""
    loop = _calling.get()
    if loop is None or loop is asyncio._get_running_loop():  # it would wait for ever
        call.close()
        raise asyncio.InvalidStateError("an async store was called from synchronous code")
    return asyncio.run_coroutine_threadsafe(call, loop).result()


@contextmanager
def holding(lock: threading.Lock) -> Iterator[None]:
    """Hold a `lock`. An event loop waits only briefly, since the holder may be waiting for it."""
    if not lock.acquire(timeout=_LOOP_WAITS_SEC if asyncio._get_running_loop() else -1):
        raise asyncio.InvalidStateError("a call that needs this event loop is under way")
    try:
        yield
    finally:
        lock.release()
