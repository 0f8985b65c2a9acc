"""Which judge serves each namespace, and calling one so that it can fail or hang harmlessly."""

from __future__ import annotations

import logging
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from functools import cache
from importlib.util import find_spec
from time import monotonic
from typing import Any, TypeVar

from agentambit._util.forks import watch
from agentambit._util.slots import aside
from agentambit.errors import AmbitError, Unavailable, missing_extra
from agentambit.meaning.judges import Judge, JudgeLike, as_judge
from agentambit.model.values import printable

T = TypeVar("T")
log = logging.getLogger("agentambit")
_THEY_WAIT = "Writes are kept, and wait for `ambit scan` or a later write"


def no_judge(namespace: str) -> str:
    """The one line for a host that cannot judge a namespace."""
    feature = f"without judge=, `compare: meaning` in namespace {namespace!r}"
    return missing_extra("meaning", feature)


@cache
def _local() -> Judge | None:
    if not (find_spec("torch") and find_spec("transformers")):
        return None
    from agentambit.meaning.local import LocalJudge

    return LocalJudge()


class Panel:
    """The judges of one open workspace.

    Args:
        judge: The workspace's own. By default it is the local one, if its extra is installed.
    """

    def __init__(self, judge: JudgeLike | None = None) -> None:
        self._own = None if judge is None else as_judge(judge)
        self._given: dict[str, Judge] = {}
        self._spares: dict[str, Callable[[], Judge | None]] = {}
        self._overdue: dict[Judge, tuple[Future[Any], float]] = {}
        self._said: str | None = None
        watch(self)

    def after_fork(self) -> None:
        """Forget the calls that hang, whose threads a child process lacks."""
        self._overdue.clear()

    def give(self, namespace: str, judge: JudgeLike) -> None:
        """Have an adapter's `judge` serve its `namespace`, and any other that has none."""
        self._given[namespace] = as_judge(judge)

    def give_spare(self, namespace: str, find: Callable[[], Judge | None]) -> None:
        """Have `find` supply a judge for each write to a `namespace` that has no other."""
        self._spares[namespace] = find

    def serves(self, namespace: str) -> bool:
        """Whether a `namespace` has a judge that is not borrowed from another."""
        return bool(namespace in self._given or namespace in self._spares or self._own or _local())

    def can(self, namespace: str) -> bool:
        """Whether any judge would take a `namespace`."""
        return self.serves(namespace) or bool(self._given)

    def of(self, namespace: str) -> Judge | None:
        """The judge for a write to a `namespace`."""
        judge = self._given.get(namespace) or self._own or _local()
        if judge is None and (find := self._spares.get(namespace)):
            return find()
        return judge or next(iter(self._given.copy().values()), None)

    def load(self, namespaces: Iterable[str]) -> None:
        """Get the judges of some `namespaces` ready, so that no write waits for that."""
        for judge in {self.of(each) for each in namespaces}:
            try:
                with as_failure():
                    if judge:
                        judge.load()
            except Unavailable as error:
                self.report(error)

    def ask(self, judge: Judge, call: Callable[[], T]) -> T:
        """Make a `call` to a `judge`, and keep no other write waiting meanwhile.

        Raises:
            Unavailable: It failed, or took too long.
        """
        with as_failure(), aside():
            return self._in_time(judge, call)

    def _in_time(self, judge: Judge, call: Callable[[], T]) -> T:
        if (limit := judge.timeout_sec) is None:
            return call()
        earlier, retry_at = self._overdue.get(judge, (None, 0.0))
        answer: Future[T] = Future()
        # While one call hangs, later writes do not each wait for another.
        if earlier is None or earlier.done() or monotonic() > retry_at:
            from agentambit._util.event_loop import only_loop  # asyncio slows every command's start

            self._overdue.pop(judge, None)
            # With no context, a framework does not take the call for its agent's.
            threading.Thread(
                target=only_loop().run, args=(_fill, answer, call), daemon=True
            ).start()
            try:
                answer.exception(limit)
            except TimeoutError:
                self._overdue[judge] = answer, monotonic() + 10 * limit
        if not answer.done():
            raise Unavailable(f"no answer within {limit:g} seconds")
        return answer.result()

    def report(self, failure: object | None, outcome: str = _THEY_WAIT) -> None:
        """Log a `failure` and its `outcome`, once for as long as it lasts. None ends it."""
        if failure is None:
            self._said = None
        elif self._said is None:
            self._said = str(failure)
            log.warning("%s. %s", failure, outcome)


@contextmanager
def as_failure() -> Iterator[None]:
    """Turn whatever a judge raises into one line."""
    try:
        yield
    except Exception as error:
        cause = error if isinstance(error, AmbitError) else f"{type(error).__name__}: {error}"
        raise Unavailable(printable(f"the judge failed ({cause!s:.300})")) from error


def _fill(answer: Future[T], call: Callable[[], T]) -> None:
    try:
        answer.set_result(call())
    except (Exception, KeyboardInterrupt) as error:
        answer.set_exception(error)
    except BaseException as error:  # the judge's exit or cancellation is not its writer's
        answer.set_exception(Unavailable(type(error).__name__))
