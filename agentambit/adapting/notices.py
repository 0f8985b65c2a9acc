"""Carrying notices from a store, deep inside a call, up to whatever can show them to a model."""

from __future__ import annotations

import logging
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar

from agentambit._util.caching import Cache
from agentambit.client.entry import Receipt
from agentambit.client.erasure import attach
from agentambit.errors import Blocked
from agentambit.model import Outcome
from agentambit.model.requests import Write
from agentambit.model.values import quote
from agentambit.tools import outcome_of

_MOST_KEPT = 20
log = logging.getLogger("agentambit")
_collected: ContextVar[list[str] | None] = ContextVar("agentambit.notices", default=None)


@contextmanager
def collect_notices() -> Iterator[list[str]]:
    """Gather the notices that reads and writes raise inside the block, to put in a prompt.

    This reaches into tasks and copied contexts. It yields the list, which fills as they come.
    """
    notices: list[str] = []
    token = _collected.set(notices)
    try:
        yield notices
    finally:
        _collected.reset(token)


def tell(notice: str | None, or_log: bool = True) -> None:
    """Pass a `notice` to the enclosing `collect_notices`, `or_log` it if there is none."""
    if notice is None:
        return
    notices = _collected.get()
    if notices is None:
        if or_log:
            log.warning("%s", notice)
    elif notice not in notices:
        notices.append(notice)


class PendingNotices:
    """Notices that no `collect_notices` took, kept for the next model call that they concern.

    Args:
        recipient: Names whoever the running call's notices are for, or None if no model will ask.
        location: A workspace, any erasure in which drops what is waiting.
    """

    def __init__(self, recipient: Callable[[], Hashable | None], location: str = "") -> None:
        self._recipient = recipient
        self._waiting: Cache[Hashable, list[str]] = Cache(2000)
        self.location = location
        attach(self)

    def tell(self, *notices: str | None) -> None:
        """As the function `tell`, and also keep the `notices` if nobody is collecting them."""
        for notice in filter(None, notices):
            tell(notice)
            if _collected.get() is None:
                self.keep(notice)

    def keep(self, notice: str, recipient: Hashable | None = None) -> None:
        """Keep a `notice` for a `recipient`, by default the running call's. Each has at most 20."""
        if (recipient := recipient or self._recipient()) is not None:
            kept = self._waiting.put(recipient, [], replace=False)
            kept[:] = [*(each for each in kept[1 - _MOST_KEPT :] if each != notice), notice]

    def take(self, recipient: Hashable | None = None) -> list[str]:
        """Remove and return the notices for a `recipient`, by default the running call's."""
        return (self._waiting and self._waiting.pop(recipient or self._recipient())) or []

    def peek(self, recipient: Hashable | None = None) -> list[str]:
        """As `take`, but leaves them for the `recipient`'s other model calls."""
        return list((self._waiting and self._waiting.get(recipient or self._recipient())) or ())

    def purge(self) -> int:
        """Drop every notice, since any may quote an erased value. They count as no records."""
        self._waiting.clear()
        return 0


def require_landed(writes: Sequence[Write], receipts: Sequence[Receipt]) -> list[str]:
    """Raise for a held write, since frameworks take any call that returns for a success.

    Returns a notice for each of the `writes` whose `receipts` say that it broke a rule, or that it
    was merged.
    """
    notices = []
    for write, receipt in zip(writes, receipts, strict=True):
        if receipt.violation is not None or receipt.merged:
            notices.append(outcome_of(receipt, write.path))
            if receipt.violation and receipt.outcome is Outcome.HELD:
                raise Blocked(notices[-1], receipt.violation)
    return notices


def withheld_notices(namespace: str, keys: Iterable[str]) -> list[str]:
    """A notice for each of the `keys` of a `namespace` that `on_contested_read: block` withheld."""
    paths = (quote(f"{namespace}/{key}") for key in keys)
    return [f"WITHHELD: agents disagree about {path}, so it is not shown." for path in paths]
