"""Which files a caller has. Nothing here counts as read."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import UTC, datetime
from typing import NamedTuple

from agentambit import Agent, Entry, InvalidInput
from agentambit.adapting import (
    Binding,
    Guard,
    Owners,
    Row,
    ScopeCaches,
    Slot,
    are_paths,
    as_file,
    tag_of,
)
from agentambit_langchain.files.folder import FolderShelf, Stats, as_bytes

_CACHE_BYTES, _FILE_BYTES = 64 * 1024 * 1024, 300
_AT_ONCE = 200


class File(NamedTuple):
    size: int = 0
    modified_at: str = ""


Files = dict[str, File]


class _Index:
    """A `ScopeView` that keeps no text."""

    def __init__(self) -> None:
        self.files: Files = {}

    @property
    def bytes(self) -> int:
        return _FILE_BYTES * len(self.files)

    def put(self, entry: Entry) -> None:
        if are_paths([entry.key]):
            size = len(as_bytes(as_file(entry).value))
            self.files[entry.key] = File(size, entry.written_at.isoformat())

    def drop(self, key: str) -> None:
        self.files.pop(key, None)


class Listing:
    """The files in Ambit, from an index that follows each scope's changes."""

    def __init__(self, binding: Binding) -> None:
        self._binding = binding
        self._caches = ScopeCaches(_Index, _CACHE_BYTES)

    def under(self, agent: Agent, folder: str) -> Files:
        """The files at any depth of a `folder`, and any file of that very name."""
        scope, rule = self._binding.membership(agent)
        cache = self._caches.current(agent, self._binding.namespace, scope, rule)
        with cache.view() as view:
            files = view.files | dict.fromkeys(cache.withheld, File())
        if not folder:
            return files
        prefix = f"{folder}/"
        return {k: file for k, file in files.items() if k.startswith(prefix) or k == folder}

    def leading(self, agent: Agent, folder: str) -> Files:
        """As `under`, but of each folder inside it may give only some files."""
        return self.under(agent, folder)

    def having(self, agent: Agent, keys: list[str], text: str) -> Iterator[list[str]]:
        """Those of the `keys` whose files may have a `text` in them, in batches to be loaded."""
        return (keys[start : start + _AT_ONCE] for start in range(0, len(keys), _AT_ONCE))


class FolderListing(Listing):
    """The files on disk that are the caller's. Listing one does not take it into Ambit."""

    def __init__(self, binding: Binding, guard: Guard, shelf: FolderShelf) -> None:
        super().__init__(binding)
        self._guard, self._shelf, self._owners = guard, shelf, Owners(binding)

    def under(self, agent: Agent, folder: str) -> Files:
        return self._files(agent, folder, is_whole=True)

    def leading(self, agent: Agent, folder: str) -> Files:
        return self._files(agent, folder, is_whole=False)

    def having(self, agent: Agent, keys: list[str], text: str) -> Iterator[list[str]]:
        tag, wanted = self._tag(agent), text.encode(errors="replace")
        for key in keys:
            with suppress(InvalidInput):  # it is too large, or may not be opened
                if wanted in (self._shelf.content(key, tag) or self._shelf.content(key, "") or b""):
                    self._guard.settle(agent, [self._path(key)])
                    yield [key]

    def _tag(self, agent: Agent) -> str:
        return tag_of(self._binding.namespace, self._binding.membership(agent)[0])

    def _path(self, key: str) -> str:
        return f"{self._binding.namespace}/{key}"

    def _files(self, agent: Agent, folder: str, is_whole: bool) -> Files:
        self._guard.catch_up(agent, self._binding.namespace)
        known = super().under(agent, folder)
        found: Files = {}
        for tag in ("", self._tag(agent)):
            files, folders = self._shelf.scan(folder, tag)
            if not (files or folders) and (place := self._shelf.place(folder, tag)):
                files = {folder: place.stat()} if os.path.isfile(place) else {}
            found |= self._own(agent, files, tag, known)
            for each in folders:
                for files in self._shelf.walk(each, tag):
                    found |= (own := self._own(agent, files, tag, known))
                    if own and not is_whole:
                        break
        # A person has deleted these, or the walk stopped short of them.
        listed = set() if is_whole else {*_folders(found, folder)}
        missing = [k for k in known.keys() - found if listed.isdisjoint(_folders([k], folder))]
        return found | self._settled(agent, missing)

    def _own(self, agent: Agent, files: Stats, tag: str, known: Files) -> Files:
        rows = [Row(Slot(self._path(key), tag), None) for key in files]
        visible = {row.slot.path.partition("/")[2] for row in self._guard.visible(agent, rows)}
        new = {key: self._shelf.address(self._path(key)) for key in visible - known.keys()}
        owned = self._owners.of(agent, new.values())
        # An owned file without an entry may be left over from an erasure.
        doubtful = {key for key, name in new.items() if tag or name in owned}
        sure = {key: _file(files[key]) for key in visible - doubtful}
        return sure | self._settled(agent, doubtful)

    def _settled(self, agent: Agent, keys: Iterable[str]) -> Files:
        if not (keys := list(keys)):
            return {}
        self._guard.settle(agent, map(self._path, keys))
        known = super().under(agent, "")
        return {key: known[key] for key in keys if key in known}


def _folders(keys: Iterable[str], folder: str) -> Iterator[str]:
    """The folder directly inside a `folder` that leads to each key, if one does."""
    start = len(folder) + 1 if folder else 0
    return (key[:end] for key in keys if (end := key.find("/", start)) > 0)


def _file(found: os.stat_result) -> File:
    return File(found.st_size, datetime.fromtimestamp(found.st_mtime, UTC).isoformat())
