"""A limit on how many threads work at once, which one that waits for a model does not count in."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from agentambit.errors import Unavailable

T = TypeVar("T")
_held = threading.local()


class Slots:
    """Lets `working` calls run at once, and `waiting` more step aside."""

    def __init__(self, working: int, waiting: int) -> None:
        self.threads = working + waiting
        self._working, self._waiting = threading.Semaphore(working), threading.Semaphore(waiting)

    def run(self, function: Callable[..., T], *arguments: Any) -> T:
        with self._working:
            _held.slots = self._working, self._waiting
            try:
                return function(*arguments)
            finally:
                _held.slots = None


@contextmanager
def aside() -> Iterator[None]:
    """Give up this thread's slot for a while, if it has one. It must hold no lock."""
    if (slots := getattr(_held, "slots", None)) is None:
        yield
        return
    working, waiting = slots
    if not waiting.acquire(blocking=False):
        raise Unavailable("too many writes are waiting for it")
    _held.slots = None
    working.release()
    try:
        yield
    finally:
        working.acquire()
        waiting.release()
        _held.slots = slots
