"""Running the synchronous core from async code."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from functools import partial
from typing import ParamSpec, TypeVar

from agentambit import forks

P = ParamSpec("P")
T = TypeVar("T")


class _Pool:
    """Not the loop's default pool: a wrapped store may need that one while these threads wait."""

    def __init__(self) -> None:
        self.after_fork()
        forks.watch(self)

    def after_fork(self) -> None:
        self.executor = ThreadPoolExecutor(32, "agentambit")


_pool = _Pool()


async def off_loop(function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """Call a function in a thread, with the caller's identity and notices."""
    call = partial(copy_context().run, partial(function, *args, **kwargs))
    return await asyncio.get_running_loop().run_in_executor(_pool.executor, call)
