"""Loading the earlier versions of a record, as the policy asks for them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from agentambit.errors import Damaged
from agentambit.model import Address, Version
from agentambit.stores import Store


class StoredPast(Mapping[int, Version]):
    """The `wanted` ranges of a record's versions. Each is loaded when it is first needed.

    Indexing reaches any other stored version too, since a merge's base can be of any age.
    """

    def __init__(self, store: Store, address: Address, wanted: Sequence[range] = ()) -> None:
        self._store, self._address, self._wanted = store, address, wanted
        self._loaded: dict[int, Version | None] = {}

    def __getitem__(self, number: int) -> Version:
        if number not in self._loaded:
            some = next((r for r in self._wanted if number in r), range(number, number + 1))
            self._loaded |= dict.fromkeys(some)
            with suppress(Damaged):  # the policy then takes those versions to be gone
                found = self._store.versions(self._address, some.start - 1, some.stop - 1)
                self._loaded |= {version.version: version for version in found}
        if (version := self._loaded[number]) is None:
            raise KeyError(number)
        return version

    def __contains__(self, number: object) -> bool:
        return any(number in each for each in self._wanted) and super().__contains__(number)

    def get(self, number: int, default: Any = None) -> Any:
        return super().get(number, default) if number in self else default

    def __iter__(self) -> Iterator[int]:
        return (number for each in self._wanted for number in each if number in self)

    def __len__(self) -> int:
        return sum(1 for _ in self)
