"""What the guard needs from a store that an adapter wraps."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from agentambit.client.entry import Entry
from agentambit.errors import Unavailable
from agentambit.model.values import Json


def outage(error: Exception) -> Unavailable:
    """What callers get when the wrapped store fails with an `error`."""
    return Unavailable(f"the wrapped store failed: {error!r:.200}")


class Slot(NamedTuple):
    """A place in the wrapped store.

    That store has one place per key, and Ambit has one per key and scope. The first scope to
    write a key gets the plain place. Any other gets a place marked with its `tag`.
    """

    path: str
    """The entry's `namespace/key`."""
    tag: str = ""
    """Lower-case hex digits, which the shelf keeps with the row: in its id, say."""


class Row(NamedTuple):
    """A record of the wrapped store."""

    slot: Slot
    value: Any
    """As the adapter would store it in Ambit. See `Shelf.copy_of`."""
    score: float | None = None
    """For a similarity search: 1 is identical, and 0 unrelated."""
    native: Any = None
    """The framework's own object, handed back untouched."""
    version: int | None = None
    """The version that it copies, for a store that alters values and so cannot be compared."""


class Shelf(ABC):
    """Translates to and from the store that an adapter wraps. No rule lives here.

    Calls are synchronous. An async adapter runs the guard in a thread, and its shelf calls back
    into the event loop.
    """

    append_only = False
    """Set for a store that can only add and search. `fetch` and `remove` are then never called,
    and the guard hides the copies that it cannot remove."""
    edited_by_people = False
    """Set for a store whose rows people edit. Each is then looked at before it is replaced."""
    chooses_keys = False
    """Set for a store that names each row itself. No two scopes then have one key, and no slot
    has a tag."""

    labels_are_final = True
    """Unset if `adopt(by=...)` may give a record to another user than its `label_user`."""
    indelible: str | None = None
    """The store's name, if it cannot remove a record. An erasure then reports it."""

    @abstractmethod
    def put(self, slot: Slot, entry: Entry) -> None:
        """Store the value of an `entry`, replacing what the `slot` holds."""

    @abstractmethod
    def rows(self) -> Iterable[Row]:
        """Every record, or as many as the store will list."""

    def fetch(self, slots: Sequence[Slot]) -> list[Row | None]:
        """What each of the `slots` holds. Every shelf but an `append_only` one overrides this."""
        raise TypeError(f"{type(self).__name__} must define fetch, or be append_only")

    def remove(self, slot: Slot) -> None:
        """Empty the `slot`. Every shelf but an `append_only` one overrides this."""
        raise TypeError(f"{type(self).__name__} must define remove, or be append_only")

    def check(self, path: str, value: Json) -> None:
        """Raise `InvalidInput` if the store is known to refuse this `value` at a `path`."""
        return

    def is_refusal(self, error: Exception) -> bool:
        """Whether an `error` from `put` is about the value, so that trying again cannot help."""
        return isinstance(error, TypeError | ValueError | OverflowError)

    def removable(self) -> Iterable[Row]:
        """The records that a purge could remove."""
        return () if self.append_only else self.rows()

    def discard(self, rows: Sequence[Row]) -> None:
        """For an `append_only` shelf that has `removable` records: remove these `rows` of them."""
        raise TypeError(f"{type(self).__name__} must define discard along with removable")

    def purge_traces(self) -> None:
        """End a purge by removing what else the store keeps of ended entries, such as a history."""
        return

    def address(self, path: str) -> str:
        """The store's own name for a `path`, which stays the same if the namespace changes."""
        return path.partition("/")[2]

    def used_as(self, row: Row) -> str:
        """The name under which uses of a `row` in shadow are noted."""
        return self.address(row.slot.path)

    def written_as(self, entry: Entry) -> str:
        """As `used_as`, for the row that was written along with an `entry` in shadow."""
        return self.address(entry.path)

    def label_user(self, path: str) -> str | None:
        """The user that the record at a `path` belongs to by its very name, if there is one."""
        return None

    def annotations(self, row: Row) -> dict[str, Any]:
        """What to keep beside a value that is adopted from this `row`."""
        return {}

    def could_be_copy(self, row: Row, entry: Entry) -> bool:
        """False if a `row` that has the value of an `entry` is known not to come from `put`."""
        return True

    def copy_of(self, entry: Entry) -> Any:
        """The row's value once `put` has stored this `entry`."""
        return entry.value
