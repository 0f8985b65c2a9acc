"""Carrying notices from a store, deep inside a call, up to whatever can show them to a model."""

from __future__ import annotations

import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from agentambit.entry import Receipt
from agentambit.tools import outcome_of
from agentambit.values import quote

log = logging.getLogger("agentambit")
_collected: ContextVar[list[str] | None] = ContextVar("agentambit.notices", default=None)


@contextmanager
def collect_notices() -> Iterator[list[str]]:
    """Gather what `tell` is given inside the block, also in tasks and copied contexts."""
    notices: list[str] = []
    token = _collected.set(notices)
    try:
        yield notices
    finally:
        _collected.reset(token)


def is_collecting() -> bool:
    return _collected.get() is not None


def tell(notice: str | None) -> None:
    """Pass a notice to the enclosing `collect_notices`, or log it if there is none."""
    if notice is None:
        return
    notices = _collected.get()
    if notices is None:
        log.warning("%s", notice)
    elif notice not in notices:
        notices.append(notice)


def tell_outcome(receipt: Receipt, path: str) -> None:
    """Tell a writer that its write clashed with another, or waits for a person."""
    if receipt.violation is not None:
        tell(outcome_of(receipt, path))


def tell_withheld(namespace: str, keys: Iterable[str]) -> None:
    """Tell a reader what a listing left out under `on_contested_read: block`."""
    for key in keys:
        tell(f"WITHHELD: agents disagree about {quote(f'{namespace}/{key}')}, so it is not shown.")
