"""Reading and changing documents through an agent's handle."""

from __future__ import annotations

import base64
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from msgspec.structs import replace

from agentambit.client.agent import Agent
from agentambit.client.entry import Entry, Receipt
from agentambit.documents.paths import normalised
from agentambit.errors import InvalidInput
from agentambit.model import Kind
from agentambit.model.config import DEFAULT_OPTIONS
from agentambit.model.requests import Write
from agentambit.model.values import quote

NAMESPACE = "docs"
OPTIONS: dict[str, Any] = {"merge": True, "on_bleed": "log"}
"""What a namespace of documents adds to the adapters' options. Every scope has an AGENTS.md."""
Content = str | bytes


class Match(NamedTuple):
    """A line that `grep` found."""

    path: str
    line: int
    text: str


class Documents:
    """The files of one agent's scope. Each is an entry, so every rule applies to it.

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
        self._commit = commit or agent.commit
        if commit is None:
            agent.provide(namespace, **DEFAULT_OPTIONS, **OPTIONS)

    def _at(self, path: str) -> str:
        return f"{self.namespace}/{normalised(path)}"

    def read(self, path: str, *, peek: bool = False) -> Entry | None:
        """Read a file.

        Args:
            path: The file's path.
            peek: Do not count it as read, because no model is shown it.

        Returns:
            An entry whose value is the text, or the bytes of a binary file. None if there is none.
        """
        if peek:
            page = self.agent.entries(self.namespace, keys=[normalised(path)], peek=True)
            if not page.withheld:
                return next(map(_with_content, page), None)
        entry = self.agent.read(self._at(path), per_user=True)
        return entry and _with_content(entry)

    def write(self, path: str, text: Content, expected_version: int | None = None) -> Receipt:
        """Create or replace a file. What teammates changed since this agent read it is kept.

        Args:
            path: The file's path.
            text: Its text, or bytes.
            expected_version: The version that it must be at, or 0 if it must not exist.

        Returns:
            The receipt.
        """
        write = self.agent.stage(self._at(path), _stored(text), Kind.SET, expected_version)
        return self._commit([write])[0]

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

        def edited(text: str | None) -> str:
            if text is None:
                raise InvalidInput(f"there is no file {quote(path)}")
            count = text.count(old) if old else 0
            if count == 0 or (count > 1 and not replace_all):
                raise InvalidInput(f"{quote(old)} is in {quote(path)} {count} times, and not once")
            return text.replace(old, new)

        return self.update(path, edited)

    def append(self, path: str, text: str) -> Receipt:
        """Add to the end of a file, which is created if need be.

        Args:
            path: The file's path.
            text: What to add, with its own line ends.

        Returns:
            The receipt.
        """
        return self.update(path, lambda before: (before or "") + text)

    def update(self, path: str, change: Callable[[str | None], str]) -> Receipt:
        """Change a file in place. The agent has not thereby read it.

        Args:
            path: The file's path.
            change: Is given the text, or None if there is no file, and returns the new text.

        Returns:
            The receipt.

        Raises:
            InvalidInput: The file is binary.
        """
        entry = self.read(path, peek=True)
        if entry and not isinstance(entry.value, str):
            raise InvalidInput(f"{quote(path)} is not a text file")
        text, version = (entry.value, entry.version) if entry else (None, 0)
        write = self.agent.stage(self._at(path), change(text), keep_ttl=True, fetched=version)
        return self._commit([write])[0]

    def delete(self, path: str, expected_version: int | None = None) -> Receipt:
        """Remove a file, and keep its history.

        Args:
            path: The file's path.
            expected_version: The version that it must be at.

        Returns:
            The receipt, which is falsy if there was no such file.
        """
        write = self.agent.stage(self._at(path), None, Kind.DELETE, expected_version)
        return self._commit([write])[0]

    def rename(self, path: str, to: str) -> Receipt:
        """Move a file.

        Args:
            path: The file's path.
            to: Its new path, at which there must be no file.

        Returns:
            The receipt of the new file.
        """
        if (entry := self.read(path, peek=True)) is None:
            raise InvalidInput(f"there is no file {quote(path)}")
        stage = self.agent.stage
        return self._commit(
            [
                stage(self._at(to), _stored(entry.value), Kind.SET, 0),
                stage(entry.path, None, Kind.DELETE, entry.version),
            ]
        )[0]

    def list(self, prefix: str = "") -> list[str]:
        """List the files.

        Args:
            prefix: Only paths that start with this.

        Returns:
            The paths, sorted.
        """
        return self.agent.keys(self.namespace, _prefix(prefix))

    def entries(self, prefix: str = "") -> Sequence[Entry]:
        """Load the files, without counting them as read.

        Args:
            prefix: Only paths that start with this.

        Returns:
            The entries, by path. Each one's `key` is its path.
        """
        page = self.agent.entries(self.namespace, _prefix(prefix), peek=True)
        return [_with_content(entry) for entry in page]

    def grep(self, pattern: str, prefix: str = "", *, literal: bool = False) -> Sequence[Match]:
        """Find lines. The files do not count as read.

        Args:
            pattern: What to look for.
            prefix: Only in paths that start with this.
            literal: Take the pattern as plain text.

        Returns:
            The lines, by path.
        """
        return [
            Match(entry.key, number, line)
            for entry in self.entries(prefix)
            if isinstance(entry.value, str)
            for number, line in enumerate(entry.value.split("\n"), 1)
            if pattern in line
        ]


def _prefix(prefix: str) -> str:
    key = normalised(prefix, folder=True)
    return f"{key}/" if key and prefix.endswith("/") else key


def _stored(content: Content) -> Any:
    if isinstance(content, bytes):
        return {"base64": base64.b64encode(content).decode()}
    if not isinstance(content, str):
        raise InvalidInput(f"a file holds text or bytes, not {type(content).__name__}")
    return content


def _with_content(entry: Entry) -> Entry:
    if isinstance(entry.value, dict) and entry.value.keys() == {"base64"}:
        return replace(entry, value=base64.b64decode(entry.value["base64"]))
    return entry
