"""A lock across threads and processes that dies with its holder and never waits for ever."""

from __future__ import annotations

import sys
import threading
import time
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


class FileLock:
    """Not re-entrant. A `fair` lock cannot be taken again at once by whoever just let it go."""

    def __init__(self, path: Path, timeout: float, *, fair: bool = True) -> None:
        self._paths = [path, path.with_suffix(".queue")] if fair else [path]
        self._timeout = timeout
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
                if not _try_lock(fds[0]):
                    self._wait(fds[0])
                return
            # Whoever holds the queue file is next, so the last holder has to line up behind.
            self._wait(fds[1])
            try:
                self._wait(fds[0])
            finally:
                _unlock(fds[1])
        except BaseException:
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

    def _wait(self, fd: int) -> None:
        started = time.monotonic()
        while not _try_lock(fd):
            waited = time.monotonic() - started
            if waited > self._timeout:
                raise self.timed_out()
            time.sleep(min(0.00002 + waited / 20, 0.005))

    def timed_out(self) -> Unavailable:
        return Unavailable(
            f"gave up after {self._timeout:g}s waiting for {self._paths[0]}: its holder may hang"
        )
