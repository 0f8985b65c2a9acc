"""Pages by cursor, so that every answer is bounded and no row repeats as new ones arrive."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Callable, Mapping
from typing import Annotated, Generic, TypeVar

from msgspec import Meta, Struct

from agentambit.errors import InvalidInput

T = TypeVar("T")
Shown = TypeVar("Shown")
MOST_ROWS = 200


class Slice(Struct, Generic[T]):
    """A page of items, each with an `id`. While `caught_up` is false it is empty: ask again."""

    items: list[T]
    total: int | None = None
    next: str | None = None
    """Pass this as `after`. It is null on the last page."""
    shown: list[T] | None = None
    """Those of the query's `shown` that are on other pages. Null if the route cannot tell."""
    caught_up: bool = True


class PageQuery(Struct, forbid_unknown_fields=True):
    after: str | None = None
    limit: Annotated[int, Meta(ge=1, le=MOST_ROWS)] = 20
    shown: str = ""
    """The ids of the rows on screen, with commas between them."""

    @property
    def after_number(self) -> int | None:
        if self.after is not None and not (self.after.isdecimal() and len(self.after) < 16):
            raise InvalidInput("`after` is not a cursor of this list")
        return None if self.after is None else int(self.after)

    def page(
        self,
        ranked: Mapping[str, T],
        draw: Callable[[T], Shown | None],
        find: Callable[[str], T | None] = lambda _: None,
    ) -> Slice[Shown]:
        """Cut a page from items that are keyed by their cursors, whose order is the list's.

        `find` looks up an item by id, whether or not it still belongs in the list.
        """
        cursors = sorted(ranked)
        start = 0 if self.after is None else bisect_right(cursors, self.after)
        listed = cursors[start : start + self.limit]
        items = [ranked[cursor] for cursor in listed]
        on_screen = map(find, self.shown.split(",")[:MOST_ROWS] if self.shown else ())
        others = [each for each in on_screen if each is not None and each not in items]
        return Slice(
            list(filter(None, map(draw, items))),
            len(cursors),
            listed[-1] if start + self.limit < len(cursors) else None,
            list(filter(None, map(draw, others))),
        )


def descending(number: float) -> str:
    """A part of a cursor that puts larger numbers, such as later timestamps, first."""
    return f"{10**18 - round(number * 1e6):019}"
