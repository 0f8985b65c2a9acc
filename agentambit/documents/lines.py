"""Any value as lines, for `blame` and `diff`."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from agentambit.documents.content import binary
from agentambit.model.names import digest
from agentambit.model.parts import Difference
from agentambit.model.values import encode


def as_lines(value: Any) -> list[str]:
    """A text's lines or, of any other value, one line for each field, item and line of text."""
    if not isinstance(value, str):
        if (data := binary(value)) is not None:
            return [f"(binary, {len(data):,} bytes, {digest(data)[:8]})"]
        return list(_parts(value, ()))
    lines = value.split("\n")
    if not lines[-1]:
        lines.pop()
    return lines


def _parts(value: Any, fields: tuple[str, ...]) -> Iterator[str]:
    if isinstance(value, dict) and value:
        for name in sorted(value):  # the order of fields means nothing
            yield from _parts(value[name], (*fields, name))
        return
    place, parts = Difference(fields, None, None).place, [value]
    if isinstance(value, list) and value:
        place, parts = f"{place}[]", value
    elif isinstance(value, str) and "\n" in value:
        parts = value.split("\n")
    for part in parts:
        text = bytes(encode(part)).decode()
        yield f"{place}: {text}" if place else text
