"""A lock across threads and processes that dies with its holder and never waits for ever."""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable
from contextvars import ContextVar
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any
from weakref import ref

from agentambit._util import forks
from agentambit._util.disk import Descriptor
from agentambit.errors import Unavailable

if sys.platform == "win32":
    from filelock import lock_descriptor
    from filelock import unlock_descriptor as _unlock

    def _lock(fd: int, wait: bool) -> bool:
        return bool(lock_descriptor(fd, blocking=wait))

else:
    # filelock polls, where this waits in the kernel.
    from fcntl import LOCK_EX, LOCK_NB, LOCK_UN, flock

    def _lock(fd: int, wait: bool) -> bool:
        try:
            flock(fd, LOCK_EX if wait else LOCK_EX | LOCK_NB)
        except BlockingIOError:
            return False
        return True

    def _unlock(fd: int) -> None:
        flock(fd, LOCK_UN)


class _SureExit:
    """The `__exit__` of a `FileLock`, which frees the lock even if it is interrupted.

    Ctrl-C can strike before a function's first line, where no `try` helps. So each `with` gets a
    callable of its own. The interpreter drops it on leaving the block, and if the lock is still
    held then, a weak reference's callback frees it.
    """

    def __get__(self, lock: FileLock | None, _: type) -> Callable[..., None]:
        if lock is None:
            return FileLock._release
        leave = partial(FileLock._release, lock)
        if not lock._threads._is_owned():
            lock._exits[threading.get_ident()] = ref(leave, lock._abandon)
        return leave


longest_wait: ContextVar[float] = ContextVar("agentambit.longest_wait", default=float("inf"))
"""Set by a caller that cannot wait as long as the workspace's `lock_timeout_sec`."""


def allowed(timeout: float) -> float:
    """How much of a `timeout` this caller may wait for."""
    return min(timeout, longest_wait.get())


class FileLock:
    """An exclusive lock on a file, with a time limit on waiting.

    It is not re-entrant, and is released by the thread that took it. Use it directly in a `with`
    statement: only there is it sure to be released after a Ctrl-C.
    """

    def __init__(self, path: Path, timeout: float) -> None:
        self._path = path
        self._timeout = timeout
        self._file: Descriptor | None = None
        self._waiter: _Waiter | None = None
        self.after_fork()
        forks.watch(self)

    def __enter__(self) -> None:
        threads = self._threads
        if threads._is_owned():
            raise Unavailable(f"this thread already holds {self._path}")
        try:
            if not (threads.acquire(False) or threads.acquire(timeout=allowed(self._timeout))):
                raise self.timed_out()
            file = self._file or self._open()
            if not _lock(file.fd, False):
                self._waiter = self._waiter or _Waiter(file)
                if not self._waiter.wait(allowed(self._timeout)):
                    raise self.timed_out()
        except BaseException:
            self._abandon()
            raise

    if TYPE_CHECKING:

        def __exit__(self, *_: object) -> None: ...

    else:
        __exit__ = _SureExit()

    def _release(self, *_: object) -> None:
        if self._file is not None:
            _unlock(self._file.fd)
        try:  # noqa: SIM105  (quicker)
            self._threads.release()
        except RuntimeError:  # a child that was forked inside the block holds nothing
            pass
        self._exits.pop(threading.get_ident(), None)

    def _abandon(self, *_: object) -> None:
        """Undo whatever part of taking the lock this thread has done."""
        if self._threads._is_owned():
            self.close()
            self._threads.release()
        self._exits.pop(threading.get_ident(), None)

    def claim(self) -> bool:
        """Take the lock if it is free, and keep it until `close`."""
        return _lock((self._file or self._open()).fd, False)

    def close(self) -> None:
        """Let go of the lock, also if it is only granted later."""
        waiter, file = self._waiter, self._file
        if waiter is not None:
            waiter.dismiss()
        self._waiter = self._file = None
        if file is not None and not (waiter and waiter.waiting):
            file.close()

    __del__ = close

    def after_fork(self) -> None:
        if self._file is not None:
            self._file.close()  # or the lock would outlive a parent that died holding it
        self._file = None
        self._waiter = None
        # Unlike a plain lock it knows its owner, even one that was interrupted as it got it.
        self._threads: Any = threading.RLock()
        self._exits: dict[int, object] = {}

    def _open(self) -> Descriptor:
        self._file = Descriptor(self._path)
        return self._file

    def timed_out(self) -> Unavailable:
        return Unavailable(
            f"gave up after {allowed(self._timeout):g}s waiting for {self._path}: "
            "its holder may hang"
        )


class _Waiter:
    """A thread that waits for a file lock, so that the caller can give up.

    Waiting in the kernel is fairer and quicker than polling, but has no time limit.
    """

    def __init__(self, file: Descriptor) -> None:
        from queue import SimpleQueue

        self.waiting = False
        """Whether a wait is unanswered. The thread then needs the file to stay open."""
        self._asked: SimpleQueue[bool] = SimpleQueue()
        self._granted = threading.Lock()
        self._granted.acquire()
        thread = threading.Thread(target=self._serve, args=(file,), name="ambit-lock", daemon=True)
        try:
            thread.start()
        except RuntimeError as error:  # the interpreter is shutting down
            raise Unavailable(f"cannot wait for a lock: {error}") from None

    def wait(self, timeout: float) -> bool:
        self.waiting = True
        self._asked.put(True)
        self.waiting = not self._granted.acquire(timeout=timeout)
        return not self.waiting

    def dismiss(self) -> None:
        self._asked.put(False)

    def _serve(self, file: Descriptor) -> None:
        while self._asked.get():
            _lock(file.fd, True)
            self._granted.release()
        if self.waiting:
            _unlock(file.fd)
