"""Loading the earlier versions of a record that the policy needs."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress

from agentambit.errors import Damaged
from agentambit.model import Address, Version
from agentambit.stores import Store


class StoredPast(dict[int, Version]):
    """Holds the `wanted` versions. Indexing loads any other, for a merge to trace a clash."""

    def __init__(self, store: Store, address: Address, wanted: Iterable[range] = ()) -> None:
        self._store, self._address = store, address
        for each in wanted:
            self._load(each)

    def _load(self, wanted: range) -> None:
        with suppress(Damaged):  # the policy then takes those versions to be gone
            found = self._store.versions(self._address, wanted.start - 1, wanted.stop - 1)
            self.update({version.version: version for version in found})

    def __missing__(self, number: int) -> Version:
        self._load(range(number, number + 1))
        if number not in self:
            raise KeyError(number)
        return self[number]
