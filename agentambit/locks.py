"""A lock across threads and processes that dies with its holder and never waits for ever."""

from __future__ import annotations

import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

from agentambit import forks
from agentambit.disk import Descriptor
from agentambit.errors import Unavailable

if sys.platform == "win32":
    from filelock import lock_descriptor
    from filelock import unlock_descriptor as _unlock

    def _try_lock(fd: int) -> bool:
        return bool(lock_descriptor(fd, blocking=False))

else:
    # Importing filelock would add a third to the time of every `ambit` command.
    from fcntl import LOCK_EX, LOCK_NB, LOCK_UN, flock

    def _try_lock(fd: int) -> bool:
        try:
            flock(fd, LOCK_EX | LOCK_NB)
        except BlockingIOError:
            return False
        return True

    def _unlock(fd: int) -> None:
        flock(fd, LOCK_UN)


_TURN_SEC = 0.005
"""Several writes in a row are cheaper than changing hands, which empties SQLite's cache."""
_LONGEST_QUEUE_SEC = 1.0


class FileLock:
    """Not re-entrant. Processes take turns at a `fair` lock, so none can keep the others out."""

    def __init__(self, path: Path, timeout: float, *, fair: bool = True) -> None:
        self._paths = [path, path.with_suffix(".queue")] if fair else [path]
        self._timeout = timeout
        self._turn_ends = 0.0
        self._threads = threading.Lock()
        self._files: list[Descriptor] = []
        self._fds: list[int] = []
        forks.watch(self)

    def __enter__(self) -> None:
        if not (self._threads.acquire(False) or self._threads.acquire(timeout=self._timeout)):
            raise self.timed_out()
        try:
            fds = self._fds or self._open()
            if len(fds) == 1:
                taken = _try_lock(fds[0]) or _wait(fds[0], self._timeout)
            else:
                taken = self._line_up(*fds)
            if not taken:
                raise self.timed_out()
        except BaseException:
            for fd in self._fds:  # an interrupt can come just after a file was locked
                with suppress(OSError):
                    _unlock(fd)
            self._threads.release()
            raise

    def __exit__(self, *_: object) -> None:
        try:
            _unlock(self._fds[0])
        finally:
            self._threads.release()

    def claim(self) -> bool:
        """Take the lock if it is free, and keep it until `close`."""
        return _try_lock((self._fds or self._open())[0])

    def close(self) -> None:
        self._fds, self._files = [], []

    def after_fork(self) -> None:
        self._threads = threading.Lock()
        self.close()

    def _open(self) -> list[int]:
        self._files = [Descriptor(path) for path in self._paths]
        self._fds = [file.fd for file in self._files]
        return self._fds

    def _line_up(self, lock: int, queue: int) -> bool:
        """Whoever holds the queue file is next, unless it hangs there and has to be passed."""
        if time.monotonic() < self._turn_ends and _try_lock(lock):
            return True
        patience = min(_LONGEST_QUEUE_SEC, self._timeout / 2)
        if not _wait(queue, patience):
            return _wait(lock, self._timeout - patience)
        taken = _wait(lock, self._timeout)
        _unlock(queue)
        self._turn_ends = time.monotonic() + _TURN_SEC
        return taken

    def timed_out(self) -> Unavailable:
        return Unavailable(
            f"gave up after {self._timeout:g}s waiting for {self._paths[0]}: its holder may hang"
        )


def _wait(fd: int, timeout: float) -> bool:
    started = time.monotonic()
    while not _try_lock(fd):
        waited = time.monotonic() - started
        if waited > timeout:
            return False
        time.sleep(min(0.00002 + waited / 20, 0.005))
    return True
