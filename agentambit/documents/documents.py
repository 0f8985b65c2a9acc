"""Reading and changing documents through an agent's handle."""

from __future__ import annotations

import random
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import Any, TypeVar

from agentambit.client.agent import Agent
from agentambit.client.entry import Entry, Page, Receipt
from agentambit.documents.blame import Line, blame
from agentambit.documents.content import Content, as_file, stored, text_of
from agentambit.documents.editing import quotes_lines, replaced, with_lines
from agentambit.documents.paths import are_paths, key_prefix, normalised
from agentambit.documents.placing import check_room, stage_move
from agentambit.documents.searching import Match, matches
from agentambit.documents.seeing import glimpse, hides_news
from agentambit.errors import InvalidInput, VersionConflict
from agentambit.model import Kind
from agentambit.model.config import DEFAULT_OPTIONS
from agentambit.model.requests import Write
from agentambit.model.values import quote
from agentambit.tools import ever_held

T = TypeVar("T")
NAMESPACE = "docs"
_MOST_RACES = 1000
OPTIONS: dict[str, Any] = {"merge": True, "on_bleed": "log"}
"""What a namespace of documents adds to the adapters' options. Every scope has an AGENTS.md."""


class Results(list[T]):
    """A list of `items` found, which also names the files that the `page` had to leave out."""

    def __init__(self, items: Iterable[T], page: Page | Results[Any]) -> None:
        super().__init__(items)
        self.withheld: tuple[str, ...] = page.withheld
        """Disputed files, under `on_contested_read: block`."""
        self.damaged: tuple[str, ...] = page.damaged


class Documents:
    """The files of one agent's scope. Each is an entry, so every rule applies to it.

    A method raises what `Agent`'s do, and `InvalidInput` for a path with `..` in it.

    Args:
        agent: The handle that reads and writes.
        namespace: Where the files are kept. It is declared on first use.
        commit: Lands staged writes, in place of `agent.commit`. It is for an adapter, which
            declares the namespace itself.
    """

    def __init__(
        self,
        agent: Agent,
        namespace: str = NAMESPACE,
        commit: Callable[[Sequence[Write]], list[Receipt]] | None = None,
    ) -> None:
        self.agent, self.namespace = agent, namespace
        self.commit = commit or agent.commit
        if commit is None:
            agent.provide(namespace, **DEFAULT_OPTIONS, **OPTIONS)

    def _at(self, path: str) -> str:
        return f"{self.namespace}/{normalised(path)}"

    def read(self, path: str, *, peek: bool = False, shown: range | None = None) -> Entry | None:
        """Read a file.

        Args:
            path: The file's path.
            peek: Do not count it as read, because no model is shown it.
            shown: The numbers of the lines that a model is shown, from 1. The file counts as read
                only if they hold every line that is new to this agent.

        Returns:
            An entry whose value is the text, or the bytes of a binary file. None if there is none.
        """
        entry = self._peek(path) if peek or shown is not None else None
        if entry and shown is not None and not peek and hides_news(self.agent, entry, shown):
            glimpse(self.agent, entry.path, entry.version)
        elif not peek:
            entry = self.agent.read(self._at(path), per_user=True)
        return entry and as_file(entry)

    def _peek(self, path: str) -> Entry | None:
        page = self.agent.entries(self.namespace, keys=[normalised(path)], peek=True)
        if page.withheld:  # a read raises the refusal, and records it
            return self.agent.read(self._at(path), per_user=True)
        return page.entries[0] if page.entries else None

    def write(self, path: str, text: Content, expected_version: int | None = None) -> Receipt:
        """Create or replace a file. What teammates changed since this agent read it is kept.

        Args:
            path: The file's path.
            text: Its text, or bytes.
            expected_version: The version that it must be at, or 0 if it must not exist.

        Returns:
            The receipt.

        Raises:
            InvalidInput: The path is a folder, or leads through a file.
        """
        write = self.agent.stage(self._at(path), stored(text), Kind.SET, expected_version)
        check_room(self.agent, self.namespace, normalised(path))
        return self.commit([write])[0]

    def edit(self, path: str, old: str, new: str, *, replace_all: bool = False) -> Receipt:
        """Replace a piece of a file's text.

        Args:
            path: The file's path.
            old: The text to replace, which must be there exactly once.
            new: What takes its place.
            replace_all: Allow it to be there several times.

        Returns:
            The receipt.

        Raises:
            InvalidInput: The file or the text is missing, or the text is ambiguous.
        """
        _check_text(old, new)

        def edited(text: str | None) -> str:
            if text is None:
                raise no_file(path)
            return replaced(text, old, new, path, replace_all)

        return self.update(path, edited, quoted=old)

    def append(self, path: str, text: str, *, new_line: bool = False) -> Receipt:
        """Add to the end of a file, which is created if need be. That is never contention.

        Args:
            path: The file's path.
            text: What to add, with its own line ends.
            new_line: First end the file's last line, if it has no end.

        Returns:
            The receipt.
        """
        _check_text(text)
        joined = with_lines if new_line else str.__add__
        return self._in_place(path, lambda old: joined(old or "", text), only_adds=True)

    def update(
        self, path: str, change: Callable[[str | None], str], *, quoted: str = ""
    ) -> Receipt:
        """Change a file in place. The agent has not thereby read it.

        Args:
            path: The file's path.
            change: Is given the text, or None if there is no file, and returns the new text.
                After a lost race it runs again, on the newer text.
            quoted: The text that it replaces, if a model named that.

        Returns:
            The receipt.

        Raises:
            InvalidInput: The file is not text.
            VersionConflict: It lost a thousand races in a row, as when `change` writes the file.
        """
        return self._in_place(path, change, only_adds=False, quoted=quoted)

    def _in_place(
        self, path: str, change: Callable[[str | None], str], only_adds: bool, quoted: str = ""
    ) -> Receipt:
        def attempt() -> Receipt:
            entry, at = self._peek(path), self._at(path)
            text, version = change(text_of(entry) if entry else None), entry.version if entry else 0
            _check_text(text)
            if entry is None:
                check_room(self.agent, self.namespace, normalised(path))
            write = self.agent.stage(
                at, text, Kind.SET, version if only_adds else None, keep_ttl=True,
                fetched=version, made_from=version,
            )  # fmt: skip
            write.quotes = not only_adds
            write.quotes_lines = bool(entry and quotes_lines(entry.value, quoted))
            return self.commit([write])[0]

        return _until_it_lands(attempt)

    def resolve(self, path: str, text: Content, reason: str = "") -> Receipt:
        """Settle a dispute by storing the file as it should stand.

        Args:
            path: The file's path.
            text: All of its text, or bytes.
            reason: Why, for its history.

        Returns:
            The receipt.

        Raises:
            InvalidInput: The file has never existed.
            VersionConflict: It has changed since this agent read it.
        """
        if not ever_held(self.agent, at := self._at(path)):
            raise no_file(path)
        write = self.agent.stage(
            at, stored(text), Kind.RESOLVE, self.agent.seen(at), keep_ttl=True, reason=reason
        )
        return self.commit([write])[0]

    def delete(self, path: str, expected_version: int | None = None) -> Receipt:
        """Remove a file, and keep its history.

        Args:
            path: The file's path.
            expected_version: The version that it must be at.

        Returns:
            The receipt, which is falsy if there was no such file.
        """
        write = self.agent.stage(self._at(path), None, Kind.DELETE, expected_version)
        return self.commit([write])[0]

    def rename(self, path: str, to: str) -> Receipt:
        """Move a file. `blame` follows it.

        Args:
            path: The file's path.
            to: Its new path, at which there must be no file.

        Returns:
            The receipt of the new file.

        Raises:
            InvalidInput: The file is missing or disputed, or the new path is taken.
        """

        def attempt() -> Receipt:
            if (entry := self._peek(path)) is None:
                raise no_file(path)
            return self.commit(self._moving(entry, normalised(to)))[0]

        return _until_it_lands(attempt)

    def rename_folder(self, path: str, to: str) -> Sequence[Receipt]:
        """Move all of a folder's files, or none.

        Args:
            path: The folder's path.
            to: Its new path.

        Returns:
            The receipts of the new files.

        Raises:
            InvalidInput: As for `rename`, or the new path is inside the folder.
        """
        old, new = f"{normalised(path)}/", f"{normalised(to)}/"
        if new.startswith(old):
            raise InvalidInput(f"cannot move the folder {quote(path)} into itself")

        def attempt() -> Sequence[Receipt]:
            page = self.agent.entries(self.namespace, old, peek=True)
            for key in (*page.withheld, *page.damaged):
                self.read(key)  # raises the reason
            if not page.entries:
                raise InvalidInput(f"there is no folder {quote(path)}")
            moves = (self._moving(entry, new + entry.key.removeprefix(old)) for entry in page)
            return self.commit([write for writes in moves for write in writes])[::2]

        return _until_it_lands(attempt)

    def _moving(self, entry: Entry, to: str) -> Sequence[Write]:
        if self._peek(to) is not None:
            raise InvalidInput(f"there is a file {quote(to)} already")
        check_room(self.agent, self.namespace, to)
        return stage_move(self.agent, entry, to)

    def list(self, prefix: str = "") -> list[str]:
        """List the files.

        Args:
            prefix: Only paths that start with this.

        Returns:
            The paths, sorted.
        """
        keys = self.agent.keys(self.namespace, key_prefix(prefix))
        return keys if are_paths(keys) else [key for key in keys if are_paths([key])]

    def entries(self, prefix: str = "") -> Results[Entry]:
        """Load the files, without counting them as read.

        Args:
            prefix: Only paths that start with this.

        Returns:
            The entries, by path. Each one's `key` is its path.
        """
        page = self.agent.entries(self.namespace, key_prefix(prefix), peek=True)
        files = page.entries
        if not are_paths([entry.key for entry in files]):
            files = [entry for entry in files if are_paths([entry.key])]
        return Results(map(as_file, files), page)

    def grep(self, pattern: str, prefix: str = "", *, literal: bool = False) -> Results[Match]:
        """Find lines in the text files. The files do not count as read.

        Args:
            pattern: A Python regular expression. A line that holds it as plain text matches too.
            prefix: Only in paths that start with this.
            literal: Take the pattern only as plain text.

        Returns:
            The lines, by path, each with its file's notice.

        Raises:
            InvalidInput: The pattern takes too long, or is malformed and in no line.
        """
        files = self.entries(prefix)
        return Results(matches(files, pattern, literal), files)

    def blame(self, path: str) -> Sequence[Line]:
        """Say who wrote each line of a file, which then counts as read.

        Args:
            path: The file's path.

        Returns:
            Each line with its agent, session, version and time.

        Raises:
            InvalidInput: There is no such file.
        """
        if (entry := self.agent.read(self._at(path), per_user=True)) is None:
            raise no_file(path)
        return blame(self.agent, entry)


def _until_it_lands(attempt: Callable[[], T]) -> T:
    for failures in range(_MOST_RACES):
        with suppress(VersionConflict):
            return attempt()
        time.sleep(random.random() * min(failures, 20) / 1000)  # so rivals do not collide in step
    return attempt()


def no_file(path: str) -> InvalidInput:
    return InvalidInput(f"there is no file {quote(path)}")


def _check_text(*texts: object) -> None:
    for text in texts:
        if not isinstance(text, str):
            raise InvalidInput(f"an edit takes text, not {type(text).__name__}")
