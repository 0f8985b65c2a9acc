"""Marking where values differ: the parts, as the policy sees them, and the words within each."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby, islice
from typing import Any, Literal

from msgspec import Struct

from agentambit.model.matching import changed_lines, equal_run
from agentambit.model.parts import ABSENT, Difference, differences
from agentambit.model.values import Json, decode, printable

LONGEST = 20_000
"""The most characters that are shown of one value."""
_SHORT = 240
_CONTEXT = 80
_MOST_PARTS = 200
_MOST_RIVALS = 4
_WORDS = re.compile(r"-?\d+(?:\.\d+)?\b|\w+|\s+|.")
Change = Literal["same", "removed", "added"]


class Piece(Struct):
    change: Change
    text: str


class Part(Struct):
    place: str
    """Such as `limits.max` or `content, line 41`. Empty for the whole value."""
    pieces: list[Piece]
    """There are none if the value lacks this part."""


class Marked(Struct):
    """A short value whole, or the parts of a long one that differ. Equal values have no parts."""

    parts: list[Part]
    whole: bool
    more: bool = False
    """There are further differences, which did not fit."""


def diff(before: Json, after: Json) -> Marked:
    """What a version removed and added."""
    whole = max(len(before), len(after)) <= _SHORT
    found = _differences(decode(before), decode(after), whole)
    return _bounded((Part(d.place, _joined(_edits(d.old, d.new))) for d in found), whole)


def set_apart(values: Sequence[Json]) -> Iterator[Marked]:
    """For each value, what the others do not have, marked as added."""
    whole = max(map(len, values)) <= _SHORT
    decoded = {bytes(value): decode(value) for value in values}
    for own in map(bytes, values):
        places: dict[tuple[str, object], list[Difference]] = {}
        for rival in islice((text for text in reversed(decoded) if text != own), _MOST_RIVALS):
            for each in _differences(decoded[rival], decoded[own], whole):
                lacked = _text(each.old) if each.new is ABSENT and each.line else None
                places.setdefault((each.place, lacked), []).append(each)
        yield _bounded((Part(at, _own_words(found)) for (at, _), found in places.items()), whole)


def _differences(old: Any, new: Any, whole: bool) -> list[Difference]:
    found = list(islice(differences(old, new), _MOST_PARTS + 1))
    return [Difference((), old, new)] if whole and found else found


def _bounded(parts: Iterable[Part], whole: bool) -> Marked:
    marked, room = Marked([], whole), LONGEST
    for part in parts:
        if room <= 0 or len(marked.parts) == _MOST_PARTS:
            marked.more = True
            break
        marked.parts.append(kept := Part(part.place, []))
        for piece in part.pieces:
            if room <= 0:
                marked.more = True
                break
            kept.pieces.append(piece)
            room -= len(piece.text)
    return marked


def _text(part: Any) -> str:
    """A string in quotes, to tell "1" from 1, or JSON with its keys in order."""
    if part is ABSENT:
        return ""
    if isinstance(part, str):
        return f"“{part}”"
    return json.dumps(part, indent=2, sort_keys=True, ensure_ascii=False)


def _edits(before: Any, after: Any) -> Iterator[Piece]:
    old, new = _text(before), _text(after)
    # Only the middle is split into words, with a margin that keeps a changed word whole.
    start = max(0, equal_run(old, 0, new, 0) - _SHORT)
    end = max(0, equal_run(old[start:][::-1], 0, new[start:][::-1], 0) - _SHORT)
    left, right = (_WORDS.findall(text[start : len(text) - end]) for text in (old, new))
    yield Piece("same", old[:start])
    at = 0
    for hunk in changed_lines(left, right):
        yield Piece("same", "".join(left[at : hunk.start]))
        yield Piece("removed", "".join(left[hunk.start : hunk.end]))
        yield Piece("added", "".join(right[hunk.new_start : hunk.new_end]))
        at = hunk.end
    yield Piece("same", "".join(left[at:]) + old[len(old) - end :])


def _own_words(found: list[Difference]) -> list[Piece]:
    """One value's part, with every word marked that any of its rivals lacks."""
    text, spans = _text(found[0].new), []
    for each in found:
        at = 0
        for piece in _edits(each.old, each.new):
            size = 0 if piece.change == "removed" else len(piece.text)
            if piece.change != "same":  # a removal is an empty span, around which text is kept
                spans.append((at, at + size))
            at += size
    pieces: list[Piece] = []
    at = 0
    for start, end in sorted(spans):
        pieces += _shortened("same", text[at:start]), Piece("added", text[max(at, start) : end])
        at = max(at, end)
    return _joined([*pieces, _shortened("same", text[at:])], shorten=("added",))


def _joined(
    pieces: Iterable[Piece], shorten: tuple[Change, ...] = ("same", "removed", "added")
) -> list[Piece]:
    runs = groupby((piece for piece in pieces if piece.text), lambda piece: piece.change)
    texts = ((change, "".join(piece.text for piece in run)) for change, run in runs)
    return [_shortened(*each) if each[0] in shorten else Piece(*each) for each in texts]


def _shortened(change: Change, text: str) -> Piece:
    keep = _CONTEXT if change == "same" else LONGEST // 20
    if (left_out := len(text) - 2 * keep) > _SHORT:
        text = f"{text[:keep]}\n… {left_out:,} more characters …\n{text[-keep:]}"
    if change != "same":  # a difference must not be a character that has no width
        text = "\n".join(map(printable, text.split("\n")))
    return Piece(change, text)
