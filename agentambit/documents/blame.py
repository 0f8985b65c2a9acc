"""Who wrote each line of a value, worked out from its history, a page at a time."""

from __future__ import annotations

import re
from collections.abc import Iterator
from datetime import datetime
from typing import Any, NamedTuple

from agentambit.client.agent import Agent
from agentambit.client.entry import Entry
from agentambit.documents.content import lines_of
from agentambit.documents.lines import as_lines
from agentambit.model import Kind
from agentambit.model.matching import changed_lines
from agentambit.model.values import encode

_FIRST_PAGE, _LONGEST_PAGE, _PAGE_BYTES = 4, 128, 4 * 2**20
_RENAMED = re.compile(r"renamed from version (\d{1,18}) of (.{1,1024})", re.DOTALL)


class Line(NamedTuple):
    """A line, and the write that it comes from."""

    number: int
    text: str
    agent_id: str | None
    """None if history that is erased or trimmed would have to say. The line is then no newer
    than `version`."""
    session_id: str | None
    version: int
    written_at: datetime
    path: str
    """The key that had that version, which is another if the file has been renamed since."""


def renamed_from(entry: Entry) -> str:
    """The `reason` of a renamed file's first version, which leads `blame` to its old name."""
    return f"renamed from version {entry.version} of {entry.key}"


def blame(agent: Agent, entry: Entry) -> list[Line]:
    """Each line of an entry that `agent` has read, with the write that it comes from."""
    if entry.kind is Kind.APPEND:
        items = agent.items(entry.path, own_scope_only=True)
        return [_line(n, _json(item.value), item, True) for n, item in enumerate(items, 1)]
    texts = lines = _lines(entry.value)
    found: dict[int, Line] = {}
    # For each line of `newer`, its number in the entry, or 0 if it did not last.
    newer, numbers, certain = entry, list(range(1, len(texts) + 1)), True

    def credit(some: list[int]) -> None:
        for number in filter(None, some):
            found[number] = _line(number, texts[number - 1], newer, certain)

    for older in _earlier(agent, entry):
        if len(found) == len(texts):
            break
        if older is None:
            certain = False
            continue
        before = _lines(older.value)
        for hunk in reversed(changed_lines(before, lines)):
            credit(numbers[hunk.new_start : hunk.new_end])
            numbers[hunk.new_start : hunk.new_end] = [0] * (hunk.end - hunk.start)
        newer, lines, certain = older, before, True
    credit(numbers)
    return [found[number] for number in sorted(found)]


def _lines(value: Any) -> list[str]:
    """Without their ends, since changing only those does not make the lines one's own."""
    return lines_of(value) if isinstance(value, str) else as_lines(value)


def _line(number: int, text: str, by: Entry, certain: bool) -> Line:
    agent_id, session_id = (by.agent_id, by.session_id) if certain else (None, None)
    return Line(number, text, agent_id, session_id, by.version, by.written_at, by.key)


def _json(value: Any) -> str:
    return bytes(encode(value)).decode()


def _earlier(agent: Agent, entry: Entry) -> Iterator[Entry | None]:
    """The versions that led to an entry, newest first, with None where some are gone."""
    first, path, upto, last = entry.created_version or 1, entry.path, entry.version - 1, entry
    followed = set()  # anyone can write a reason, so they might lead in a circle
    while (path, upto) not in followed:
        followed.add((path, upto))
        for version in _backwards(agent, path, first, upto, last):
            if version is None or version.erased:
                yield None
            elif version.deleted:
                break
            else:
                yield (last := version)
        if last.path != path or not (renamed := _RENAMED.fullmatch(last.reason or "")):
            return
        first, path, upto = 1, f"{entry.namespace}/{renamed[2]}", int(renamed[1])


def _backwards(
    agent: Agent, path: str, first: int, upto: int, sample: Entry
) -> Iterator[Entry | None]:
    """The versions from `upto` down to `first`. Pages are sized by the values met so far."""
    size = _FIRST_PAGE
    while upto >= first:
        size = max(1, min(2 * size, _LONGEST_PAGE, _PAGE_BYTES // len(encode(sample.value))))
        after = max(first - 1, upto - size)
        for version in agent.history(path, after=after, upto=upto, own_scope_only=True):
            if version.version != upto:
                yield None
            yield version
            upto, sample = version.version - 1, sample if version.deleted else version
        if upto > after:  # trimmed, and so is everything before it
            yield None
            return
