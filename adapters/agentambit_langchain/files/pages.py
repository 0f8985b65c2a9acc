"""What a model has of a file that it was shown only in part."""

from __future__ import annotations

from collections.abc import Hashable
from typing import NamedTuple

from agentambit import Agent, Entry
from agentambit.adapting import Cache, Write
from agentambit.model.values import decode

_MOST_LINES = 1_000_000


class _Reading(NamedTuple):
    base: int
    """The oldest version that the model's picture of the file comes from."""
    unshown: set[int]
    """The lines of that version which no page has had, as hashes."""
    latest: int
    left: set[int]
    """Likewise for the `latest` version. Once none is left, the model has read that one."""


class PartialReads:
    """Keeps a page from passing for the whole file when its reader rewrites that file."""

    def __init__(self) -> None:
        self._readings: Cache[Hashable, _Reading] = Cache(_MOST_LINES, _weight)

    def note(self, agent: Agent, entry: Entry, page: str, seen_before: int | None) -> None:
        """Record that `agent`, which had seen a version before or none, was shown a `page`."""
        name, shown = _name(agent, entry.path), _lines(page)
        reading = self._readings.get(name)
        if reading and reading.latest == entry.version:
            left = reading.left - shown
        elif not reading and seen_before == entry.version:
            return
        else:
            left = _lines(entry.value) - shown
        if not left:
            self._readings.pop(name)
        elif reading:
            unshown = reading.unshown - shown
            self._readings.put(name, _Reading(reading.base, unshown, entry.version, left))
        else:
            base, unshown = (seen_before, set()) if seen_before else (entry.version, left)
            self._readings.put(name, _Reading(base, unshown, entry.version, left))

    def forget(self, agent: Agent, path: str) -> None:
        """The model has the whole file."""
        if self._readings:
            self._readings.pop(_name(agent, path))

    def correct(self, agent: Agent, write: Write) -> None:
        """Make a staged `write` of a whole file say what its model had seen."""
        if (reading := self._readings.get(_name(agent, write.path))) is None:
            return
        text = decode(write.value) if write.value else None
        if reading.unshown <= (_lines(text) if isinstance(text, str) else set()):
            write.seen = reading.base
        else:  # it drops lines that it was never shown
            write.seen, write.fetched = None, reading.base


def _name(agent: Agent, path: str) -> Hashable:
    return agent.caller, path


def _lines(text: str) -> set[int]:
    return set(map(hash, text.splitlines()))


def _weight(reading: _Reading) -> int:
    return 10 + len(reading.unshown) + len(reading.left)
