"""Waiting only briefly for a workspace, so that its outage never becomes the app's."""

from __future__ import annotations

import threading
from collections.abc import Callable
from contextvars import copy_context
from functools import partial
from queue import SimpleQueue
from time import monotonic
from typing import Any, TypeVar

from agentambit._util import forks
from agentambit._util.locks import longest_wait
from agentambit.errors import Unavailable

T = TypeVar("T")
WAIT_SEC = 2.0
_SLOW_SEC = 0.05
_REST = 10
"""After a slow failure, calls are skipped for this many times as long as it held its caller up."""


class _Job:
    __slots__ = ("call", "done", "error", "result")

    def __init__(self, call: Callable[[], Any]) -> None:
        self.call, self.done = call, threading.Lock()
        self.result: Any = None
        self.error: BaseException | None = None
        self.done.acquire()


class _Threads:
    """Not an executor, whose threads would keep a process from ending while one is stuck."""

    def __init__(self) -> None:
        self.after_fork()
        forks.watch(self)

    def after_fork(self) -> None:
        self._idle: list[SimpleQueue[_Job]] = []

    def start(self, job: _Job) -> None:
        try:
            jobs = self._idle.pop()
        except IndexError:
            jobs = SimpleQueue()
            threading.Thread(None, self._work, "agentambit-shadow", (jobs,), daemon=True).start()
        jobs.put(job)

    def _work(self, jobs: SimpleQueue[_Job]) -> None:
        while True:
            job = jobs.get()
            try:
                job.result = job.call()
            except BaseException as error:
                job.error = error
            self._idle.append(jobs)
            job.done.release()
            del job


_threads = _Threads()


class Patience:
    """Makes the calls to one workspace. While one is overdue, the others fail at once."""

    def __init__(self) -> None:
        self.after_fork()
        forks.watch(self)

    def after_fork(self) -> None:
        self._overdue: _Job | None = None
        self._rest_until = 0.0

    def call(self, function: Callable[..., T], *args: Any) -> T:
        """Call a `function` with `args`. Raises `Unavailable` if it does not answer in time."""
        started = self._begin()
        _threads.start(job := _Job(partial(copy_context().run, function, *args)))
        if not job.done.acquire(timeout=WAIT_SEC):
            self._overdue = job
            raise Unavailable(f"the workspace did not answer within {WAIT_SEC:g} seconds")
        if job.error is not None:
            self._rest_after(job.error, monotonic() - started)
            raise job.error
        result: T = job.result
        return result

    def call_here(self, function: Callable[..., T], *args: Any) -> T:
        """As `call`, for a `function` and `args` that only wait for locks, and need no thread."""
        started, token = self._begin(), longest_wait.set(WAIT_SEC)
        try:
            return function(*args)
        except Exception as error:
            self._rest_after(error, monotonic() - started)
            raise
        finally:
            longest_wait.reset(token)

    def _begin(self) -> float:
        if (overdue := self._overdue) and not overdue.done.locked():
            self._overdue = None
            self._rest_after(overdue.error, WAIT_SEC)
        if self._overdue or (started := monotonic()) < self._rest_until:
            raise Unavailable("the workspace has just been too slow to wait for")
        return started

    def _rest_after(self, error: BaseException | None, waited: float) -> None:
        if waited > _SLOW_SEC and isinstance(error, Unavailable | OSError):
            self._rest_until = monotonic() + _REST * waited
