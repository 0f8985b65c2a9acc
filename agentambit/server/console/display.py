"""Values as the console shows them: as text, because a browser would round large numbers."""

from __future__ import annotations

from collections.abc import Sequence

import msgspec
from msgspec import Struct

from agentambit.model.values import Json, decode
from agentambit.server.console.marks import LONGEST, Marked, set_apart


class DisplayValue(Struct):
    """A string as it is, or any other value as JSON."""

    text: str
    is_string: bool
    cut: bool
    marked: Marked | None = None
    """What sets it apart from its rivals."""


def display(value: Json, limit: int = LONGEST) -> DisplayValue | None:
    """Turn a value into text of at most `limit` characters, or None if there is no value."""
    if not value:
        return None
    raw = bytes(value)
    if is_string := raw.startswith(b'"'):
        text = decode(value)
    else:
        text = (raw if len(raw) > LONGEST else msgspec.json.format(raw, indent=2)).decode()
    return DisplayValue(text[:limit], is_string, len(text) > limit)


def display_rivals(values: Sequence[Json]) -> list[DisplayValue | None]:
    """Display values that a person must tell apart. None of them is a delete's."""
    shown = [display(value) for value in values]
    for each, marked in zip(filter(None, shown), set_apart(values), strict=True):
        each.marked = marked
    return shown
