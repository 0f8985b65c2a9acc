"""An entry's older versions, in segment files small enough to rewrite.

The first segment is `key@history.yaml`. Each later one is `key@history/N.yaml`, and holds the
versions from N up to the next segment's.
"""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from pathlib import Path
from typing import BinaryIO, NamedTuple

from agentambit._util import disk
from agentambit.errors import Damaged
from agentambit.model import Version
from agentambit.stores.files import documents
from agentambit.stores.files.journal import Edit
from agentambit.stores.files.layout import children

SEGMENT_BYTES = 2 * 1024 * 1024
_BLOCK = 64 * 1024
_LATER_SEGMENT = re.compile(r"([1-9]\d*)\.yaml")
_BOUNDARY = b"\n" + documents.ITEM


class Segment(NamedTuple):
    path: str
    start: int
    stop: int


def segments(first: str) -> list[Segment]:
    """List the segments that go with a first one, which need not exist."""
    folder = first.removesuffix(".yaml")
    names = (_LATER_SEGMENT.fullmatch(child.name) for child in children(folder))
    starts = [0, *sorted(int(name[1]) for name in names if name), sys.maxsize]
    return [Segment(_path(first, start), start, stop) for start, stop in pairwise(starts)]


def _path(first: str, start: int) -> str:
    return f"{first.removesuffix('.yaml')}/{start}.yaml" if start else first


def versions(first: str, after: int, upto: int) -> Iterator[Version]:
    """Stream the stored versions of a range, oldest first."""
    while after < upto:
        # Looked up each time, since the caller may commit between two versions.
        segment = next(each for each in segments(first) if after + 1 < each.stop)
        last = min(upto, segment.stop - 1)
        chunk: list[bytes] = []
        size = 0
        for _, item in _items(segment, after, last):
            chunk.append(item)
            if (size := size + len(item)) > 4 * _BLOCK:
                yield from documents.parse_versions(b"".join(chunk), segment.path)
                chunk, size = [], 0
        yield from documents.parse_versions(b"".join(chunk), segment.path)
        after = last


def oldest(first: str) -> int | None:
    """The number of the oldest stored version."""
    numbers = (number for each in segments(first) for number, _ in _items(each))
    return next(numbers, None)


def _items(
    segment: Segment, after: int = 0, upto: int = sys.maxsize
) -> Iterator[tuple[int, bytes]]:
    """Stream a segment's rendered versions, with their numbers."""
    try:
        file = open(segment.path, "rb")  # noqa: SIM115
    except FileNotFoundError:
        return
    with file:
        start = _offset_of(file, after + 1) if after >= max(segment.start, 1) else 0
        held = [] if is_oversized(segment.path) else list(_split(file, start, segment.path))
        # A checkout of an older entry file leaves versions here that are later written anew.
        restarts, previous = [], 0
        for index, (number, _) in enumerate(held or _split(file, start, segment.path)):
            if number <= previous:
                restarts.append((index, number))
            previous = number
        upto = min(upto, segment.stop - 1)
        for index, (number, item) in enumerate(held or _split(file, start, segment.path)):
            if after < number <= upto and not any(at > index and n <= number for at, n in restarts):
                yield number, item


def _offset_of(file: BinaryIO, number: int) -> int:
    """Find the last copy of a version, searching from the end. 0 if there is none."""
    found = disk.last_offset_of(file, b"\n" + documents.start_of(number))
    return 0 if found is None else found + 1


def _split(file: BinaryIO, start: int, path: str) -> Iterator[tuple[int, bytes]]:
    file.seek(start)
    rest = b""
    while True:
        block = file.read(max(_BLOCK, len(rest)))
        text = rest + block
        cut = text.rfind(_BOUNDARY) + 1 if block else len(text)
        text, rest = text[:cut], text[cut:]
        if text.startswith(documents.ITEM) and text.endswith(b"\n"):
            try:
                yield from ((documents.number_of(item), item) for item in documents.items_of(text))
            except ValueError:
                raise Damaged(f"{path} is damaged: a version has no number") from None
        elif text:  # reformatted by hand, or damaged
            for version in documents.parse_versions(text, path):
                yield version.version, documents.render_version(version)
        if not block:
            return


def removal(first: str) -> Iterator[Edit]:
    return (Edit(segment.path, None) for segment in segments(first))


def edits(
    first: str,
    added: Sequence[bytes],
    replaced: Mapping[int, bytes],
    kept_from: int,
    reset: bool,
) -> Iterator[Edit]:
    """Work out the edits that trim a history, replace some of its versions and add others."""
    stop = 0 if reset else documents.number_of(added[0]) if added else sys.maxsize
    known = segments(first)
    *earlier, last = [each for each in known if each.start < stop] or known[:1]
    yield from (Edit(each.path, None) for each in known[len(earlier) + 1 :])

    def rewritten(segment: Segment) -> bytes | None:
        if reset or segment.stop <= kept_from:
            return b""
        if segment.start < kept_from or any(segment.start <= n < segment.stop for n in replaced):
            kept = (each for each in _items(segment) if kept_from <= each[0] < stop)
            return b"".join(replaced.get(number, item) for number, item in kept)
        return None

    for segment in earlier:
        if (text := rewritten(segment)) is not None:
            yield Edit(segment.path, text or None)
    text = rewritten(last)
    stored = disk.size_of(last.path) if text is None else len(text)
    groups = _grouped(added, stored)
    fitting = b"".join(next(groups))
    if text is not None:
        yield Edit(last.path, text + fitting or None)
    elif fitting:
        yield Edit(last.path, fitting, stored)
    for group in groups:
        yield Edit(_path(first, documents.number_of(group[0])), b"".join(group))


def _grouped(items: Iterator[bytes] | Sequence[bytes], size: int) -> Iterator[list[bytes]]:
    """Cut items into segments. The first group fills up one that has `size` bytes already."""
    group: list[bytes] = []
    for item in items:
        if size >= SEGMENT_BYTES:
            yield group
            group, size = [], 0
        group.append(item)
        size += len(item)
    yield group


def is_oversized(first: str) -> bool:
    """Whether the first segment is too large to rewrite, as it can be in format 1."""
    return disk.size_of(first) > 4 * SEGMENT_BYTES


def divide(first: str) -> None:
    """Cut the first segment into several. It needs the write lock and an empty journal.

    A segment hides the later versions of those before it, so the new ones take their names from
    the last to the first, and every version stays readable if this is interrupted.
    """
    drafts: list[tuple[str, str]] = []
    disk.make_durably(Path(first.removesuffix(".yaml")))
    for group in _grouped((item for _, item in _items(segments(first)[0])), 0):
        path = _path(first, documents.number_of(group[0]) if drafts else 0)
        drafts.append((f"{path}.tmp", path))
        Path(drafts[-1][0]).write_bytes(b"".join(group))
        disk.sync_path(drafts[-1][0])
    for draft, path in reversed(drafts):
        disk.replace(draft, path)
        disk.sync_path(os.path.dirname(path))
