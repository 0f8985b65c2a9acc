"""Threads that commit at the same time share one transaction, and so one sync."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextvars import copy_context
from threading import Lock
from typing import Any

from msgspec import Struct

from agentambit._util import forks
from agentambit._util.locks import allowed
from agentambit.errors import AmbitError, Unavailable
from agentambit.model import Address
from agentambit.stores import T, Transaction

_LARGEST_GROUP = 64
_INTERRUPTED = Unavailable(
    "the thread that was committing this write was interrupted, so it may or may not have landed"
)


class Job(Struct, eq=False):
    """One thread's commit, which another thread may carry out."""

    addresses: Sequence[Address]
    decide: Transaction[Any]
    answer: Any = None
    error: BaseException | None = None
    done: bool = False
    wake: Any = None
    """The lock that it sleeps on, if it has to wait."""


class CommitQueue:
    """Groups the commits of concurrent threads.

    The first thread in the queue leads: it runs the waiting jobs, then wakes the next leader.
    """

    def __init__(
        self,
        commit: Callable[[Iterator[Job]], None],
        timeout: float,
        timed_out: Callable[[], Unavailable],
    ) -> None:
        self._commit = commit
        self._timeout = timeout
        self._timed_out = timed_out
        self.after_fork()
        forks.watch(self)

    def after_fork(self) -> None:
        self._guard = Lock()
        self._waiting: deque[Job] = deque()
        self._leader: Job | None = None

    def run(self, addresses: Sequence[Address], decide: Transaction[T]) -> T:
        job = Job(addresses, decide)
        group = [job]
        failure: AmbitError | None = _INTERRUPTED
        try:
            with self._guard:
                if self._leader is None:
                    self._leader = job
                else:
                    own = copy_context()
                    job.decide, job.wake = lambda stored: own.run(decide, stored), Lock()
                    job.wake.acquire()
                    self._waiting.append(job)
            if job.wake is not None:
                self._wait(job)
            if not job.done:
                self._commit(self._gather(group))
            failure = None
        except AmbitError as error:
            failure = error
            raise
        finally:
            try:
                self._leave(job, group, failure)
            except BaseException:  # Ctrl-C
                self._leave(job, group, failure)
                raise
        if job.error is not None:
            raise job.error
        answer: T = job.answer
        return answer

    def _wait(self, job: Job) -> None:
        if job.wake.acquire(timeout=allowed(self._timeout)):
            return
        with self._guard:
            if job in self._waiting:
                self._waiting.remove(job)
                raise self._timed_out()
        if not job.wake.acquire(timeout=allowed(self._timeout)):
            raise Unavailable(f"{self._timed_out()}, and this write may yet land")

    def _gather(self, group: list[Job]) -> Iterator[Job]:
        yield group[0]
        while self._waiting and len(group) < _LARGEST_GROUP:
            with self._guard:
                if not self._waiting:
                    return
                group.append(self._waiting[0])  # so that Ctrl-C cannot leave it in neither
                self._waiting.popleft()
            yield group[-1]

    def _leave(self, job: Job, group: list[Job], failure: AmbitError | None) -> None:
        """Answer the group and wake the next leader. Running it again finishes what is left."""
        waiting = self._waiting
        with self._guard:
            if job.wake is not None and job in waiting:
                waiting.remove(job)
            if self._leader is job:
                for other in group[1:]:
                    if failure is not None and other.error is None:
                        other.error = type(failure)(str(failure))
                    other.done = True
                    _wake(other)
                while waiting and waiting[0].done:
                    waiting.popleft()
                self._leader = waiting[0] if waiting else None
            if (leader := self._leader) is not None:
                if waiting and waiting[0] is leader:
                    waiting.popleft()
                _wake(leader)


def _wake(job: Job) -> None:
    if job.wake is not None and job.wake.locked():
        job.wake.release()
