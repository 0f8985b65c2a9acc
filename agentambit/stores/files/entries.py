"""Reading entry files through a cache, and working out the edits that a change makes."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Iterator

from agentambit._util.caching import Cache
from agentambit._util.disk import read_file, read_with_time
from agentambit.errors import Damaged
from agentambit.model import Address, Kind, Problem, Record, Version
from agentambit.stores import Change, Unreadable
from agentambit.stores.cache import CACHE_BYTES, weight_of
from agentambit.stores.files import documents, hand_edits, history
from agentambit.stores.files.journal import Edit
from agentambit.stores.files.layout import Layout, stem

# Older versions leave the entry file a few at a time, so most writes touch one file.
_MOST_RECENT, _FEWEST_RECENT, _RECENT_BYTES = 12, 8, 32 * 1024


class EntryFiles:
    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self._cache: Cache[str, tuple[int, int, Record]] = Cache(
            CACHE_BYTES, lambda cached: weight_of(cached[2])
        )
        self.originals = hand_edits.Originals(layout)
        self.seen: dict[str, Address] = {}
        """Every entry file met, so that one which git removes can be named."""
        self.edited: set[str] = set()
        """The files whose newest version is a person's edit that is not in the audit yet."""
        self.noticed: set[str] = set()
        """Those of them that no reader has tried to record."""

    def load(self, address: Address) -> Record | None:
        layout = self._layout
        return self.at(layout.entry(address), address) or self.at(
            layout.entry(address, layout.retired), address
        )

    def at(self, path: str, expected: Address | None = None) -> Record | None:
        """The record in a file. The cache is checked against the file on every call."""
        try:
            if cached := self._cache.get(path):
                status, (modified, size, record) = os.stat(path), cached
                if modified == status.st_mtime_ns and size == status.st_size:
                    return record
            text, modified = read_with_time(path)
        except FileNotFoundError:
            return None
        record = self._parse(text, path, expected)
        if with_edit := self.with_edit(path, text, modified):
            record = self._parse(with_edit, path, expected)
            self.edited.add(path)
            self.noticed.add(path)
        self.remember(path, modified, len(text), record)
        return record

    def with_edit(self, path: str, text: bytes, modified: int) -> bytes | None:
        """The text that a file stands for if a person has changed its value, or else None."""
        if documents.intact(text) or not self.originals.covers(path):
            return None
        address = self._layout.address_by_name(path)
        return hand_edits.as_version(text, path, address, modified, self.originals.of(path))

    def _parse(self, text: bytes, path: str, expected: Address | None) -> Record:
        layout = self._layout
        record = documents.parse_entry(text, path, expected or layout.address_by_name(path))
        address = record.address
        proper = layout.entry(address, layout.retired) if record.retired else layout.entry(address)
        if proper != path:
            raise Damaged(f"{path} is damaged: by its key and scope it belongs at {proper}")
        return record

    def remember(self, path: str, modified: int, size: int, record: Record) -> None:
        if not record.retired:
            self.seen[path] = record.address
        if modified % 10**9 == 0 and time.time() - modified / 1e9 < 3:
            return  # this file system counts whole seconds, so the next write may look the same
        self._cache.put(path, (modified, size, record))

    def forget(self) -> None:
        self._cache.clear()

    def found_at(self, path: str) -> Record | Unreadable | None:
        try:
            return self.at(path)
        except Damaged as error:
            return Unreadable(stem(path), Problem(path, str(error).removeprefix(f"{path} ")))

    def versions(
        self, address: Address, after: int, upto: int, on_loss: Callable[[Problem], object]
    ) -> Iterator[Version]:
        """Stream a range of versions, and report each run of them that has been lost."""
        # The entry is read first: a version leaves it only after a history file has it.
        path, first = self._layout.entry(address), self._layout.history(address)
        try:
            text, modified = read_with_time(path)
        except FileNotFoundError:
            return
        cached = self._cache.get(path)
        parsed = cached[2] if cached and cached[:2] == (modified, len(text)) else None
        text = self.with_edit(path, text, modified) or text
        record = parsed or documents.parse_entry(text, path, address)
        head, recent = record.head, documents.recent_history(text, path)
        oldest = documents.number_of(recent[-1]) if recent else head.version
        last = min(upto, oldest - 1)
        due = max(after + 1, record.kept_from, _promised(record, text) or oldest)
        for version in history.versions(first, after, last):
            if version.version > due:
                on_loss(_loss(path, first, due, version.version - 1))
            due = max(due, version.version + 1)
            yield version
        if due <= last:
            on_loss(_loss(path, first, due, last))
        wanted = [item for item in reversed(recent) if after < documents.number_of(item) <= upto]
        yield from documents.parse_versions(b"".join(wanted), path)
        if after < head.version <= upto:
            yield head

    def edits(self, change: Change, stored: Record | None) -> Iterator[Edit]:
        """The file edits for a change, in an order that leaves every version always readable."""
        layout, record = self._layout, change.record
        address = record.address
        path, first = layout.entry(address), layout.history(address)
        if record.retired:
            yield Edit(layout.entry(address, layout.retired), documents.render_entry(record, ()))
            yield from history.removal(first)
            yield Edit(path, None)
            self.seen.pop(path, None)
            return
        recent: list[bytes] = []
        start = None
        if stored is not None and not stored.retired and not change.reset:
            text = read_file(path) or b""
            recent, start = documents.recent_history(text, path), documents.history_from(text)
            if change.versions:
                recent.insert(0, documents.render_version(stored.head, text))
        recent[:0] = map(documents.render_version, reversed(change.versions[:-1]))
        replaced = {each.version: documents.render_version(each) for each in change.replaced}
        kept_from = record.kept_from if change.trim else 0
        if replaced or kept_from:
            numbered = ((documents.number_of(item), item) for item in recent)
            recent = [replaced.get(n, item) for n, item in numbered if n >= kept_from]
        older = _shed(recent)[::-1]
        afresh = change.reset or stored is None or stored.retired
        if older and start is None:
            start = documents.number_of(older[0])
            if not afresh:  # format 1 does not say where a history starts
                start = min(start, history.oldest(first) or start, _promised(record, b"") or start)
        if record.kept_from:
            start = max(start or 0, record.kept_from)
        if older or replaced or kept_from or change.reset:
            yield from history.edits(first, older, replaced, kept_from, afresh)
        yield Edit(path, documents.render_entry(record, recent, history_from=start))
        if stored is not None and stored.retired:
            yield Edit(layout.entry(address, layout.retired), None)


def _loss(entry: str, first: str, oldest: int, newest: int) -> Problem:
    return Problem(
        first,
        f"is missing or cut short: the history lacks versions {oldest} to {newest}. "
        f"Restore it, or accept the loss by setting `kept_from: {newest + 1}` in {entry}",
    )


def _promised(record: Record, text: bytes) -> int | None:
    """The version from which an entry's history has to be whole, if that is known."""
    of_a_log = record.cleared + 1 if record.head.kind is Kind.APPEND else None
    return documents.history_from(text) or of_a_log


def _shed(recent: list[bytes]) -> list[bytes]:
    """Remove and return the oldest items, once there are too many or they are too large."""
    size = sum(map(len, recent))
    if len(recent) <= _MOST_RECENT and size <= _RECENT_BYTES:
        return []
    keep = min(len(recent), _FEWEST_RECENT)
    while keep and sum(map(len, recent[:keep])) > _RECENT_BYTES * 3 // 4:
        keep -= 1
    older = recent[keep:]
    del recent[keep:]
    return older
