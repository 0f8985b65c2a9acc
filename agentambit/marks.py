"""What each handle has read. The engine is stateless, so a write brings its mark along."""

from __future__ import annotations

from collections import OrderedDict
from contextlib import suppress

from agentambit.requests import Caller

CAPACITY = 100_000


class Marks:
    """The newest marks of all of a workspace's handles. An evicted one counts as never read."""

    def __init__(self, capacity: int = CAPACITY) -> None:
        self._capacity = capacity
        self._versions: OrderedDict[tuple[Caller, str], int] = OrderedDict()
        self.get = self._versions.get

    def note(self, caller: Caller, path: str, version: int) -> None:
        versions, key = self._versions, (caller, path)
        versions[key] = version
        try:
            versions.move_to_end(key)
        except KeyError:  # another thread evicted it in between
            versions[key] = version
        if len(versions) > self._capacity:
            with suppress(KeyError):
                versions.popitem(last=False)
