"""The three-way merge of decoded values: lines of text, fields of objects and added list items."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from typing import Any, NamedTuple

import msgspec

from agentambit.model.parts import ABSENT, Difference
from agentambit.model.text_merge import merge_text
from agentambit.model.values import equal

_canonical = msgspec.json.Encoder(order="sorted").encode


class Clash(NamedTuple):
    """A part that both sides changed differently, or a number that both changed alike."""

    fields: tuple[str, ...]
    base: Any
    earlier: Any
    later: Any
    is_line: bool = False

    @property
    def difference(self) -> Difference:
        """From the earlier side's part to the later's. A line's number is not known."""
        return Difference(self.fields, self.earlier, self.later, 0 if self.is_line else None)


Prefer = Callable[[Clash], bool]


def merge(base: Any, earlier: Any, later: Any, keeps_earlier: Prefer) -> Any:
    """Apply to `base` what both `earlier` and `later` changed. Any of them may be `ABSENT`.

    `keeps_earlier` is given each clash in turn, and says whether the earlier side's part stays.
    """
    return _merge((), base, earlier, later, keeps_earlier)


def is_binary(value: Any) -> bool:
    """Whether a value is a binary document, which has no parts."""
    return type(value) is dict and value.keys() == {"base64"}


def _merge(fields: tuple[str, ...], base: Any, earlier: Any, later: Any, prefer: Prefer) -> Any:
    if equal(base, earlier):
        return later
    if equal(base, later):
        return earlier
    kind = type(later)
    start: Any = kind() if kind in (dict, list, str) and (base is ABSENT or base is None) else base
    alike = type(start) is type(earlier) is kind
    if alike and kind is dict and not any(map(is_binary, (start, earlier, later))):
        merged = {
            name: _merge((*fields, name), was, first, second, prefer)
            for name in earlier | later
            for was, first, second in [[v.get(name, ABSENT) for v in (start, earlier, later)]]
        }
        return {name: value for name, value in merged.items() if value is not ABSENT}
    if equal(earlier, later) and not {type(base), kind} <= {int, float}:
        return later
    if alike and kind is str and any("\n" in text for text in (start, earlier, later)):

        def settle(*lines: str) -> str:
            was, first, second = map(_as_part, lines, (start, earlier, later))
            return lines[1 if prefer(Clash(fields, was, first, second, is_line=True)) else 2]

        return merge_text(start, earlier, later, settle)
    if alike and kind is list and (items := _merge_items(start, earlier, later)) is not None:
        return items
    return earlier if prefer(Clash(fields, base, earlier, later)) else later


def _as_part(line: str, text: str) -> Any:
    """A line without its line feed. The last of a `text` may have been lent its whole end."""
    if not line:
        return ABSENT
    was_lent = line.endswith("\r\n") and len(line) > 2 and text.endswith(line[:-2])
    return line[: -1 - was_lent]


def _merge_items(base: list[Any], earlier: list[Any], later: list[Any]) -> list[Any] | None:
    """A list with both sides' new items, or None if either did more than add."""
    first, second = _added(base, earlier), _added(base, later)
    if first is None or second is None:
        return None
    merged, at = [], 0
    for place in sorted(first.keys() | second.keys()):
        merged += base[at:place] + first.get(place, [])
        there, at = Counter(map(_canonical, first.get(place, ()))), place
        for item in second.get(place, ()):
            there[text := _canonical(item)] -= 1
            if there[text] < 0:
                merged.append(item)
    return merged + base[at:]


def _added(base: list[Any], longer: list[Any]) -> dict[int, list[Any]] | None:
    """The new items, by how many of the base's come before them. None if one of those is gone."""
    if _canonical(longer[: len(base)]) == _canonical(base):
        return {len(base): longer[len(base) :]}
    added: dict[int, list[Any]] = {}
    at = 0
    for item in longer:
        if at < len(base) and equal(item, base[at]):
            at += 1
        else:
            added.setdefault(at, []).append(item)
    return added if at == len(base) else None
