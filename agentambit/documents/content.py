"""What a file holds, and how an entry's value stands for it."""

from __future__ import annotations

import base64
from contextlib import suppress
from typing import Any

import msgspec
from msgspec.structs import replace

from agentambit.client.entry import Entry
from agentambit.errors import InvalidInput
from agentambit.model import Kind
from agentambit.model.values import quote

Content = str | bytes
BOM = "\ufeff"


def stored(content: Content) -> Any:
    """The value that stands for a file's `content`. Bytes become one line, never merged."""
    if isinstance(content, bytes):
        return {"base64": base64.b64encode(content).decode()}
    if not isinstance(content, str):
        raise InvalidInput(f"a file holds text or bytes, not {type(content).__name__}")
    return content


def binary(value: Any) -> bytes | None:
    """The bytes that a value stands for, if it is a binary file's."""
    if isinstance(value, dict) and value.keys() == {"base64"}:
        with suppress(ValueError, TypeError):
            return base64.b64decode(value["base64"], validate=True)
    return None


def as_file(entry: Entry) -> Entry:
    """The `entry` with text or bytes as its value. Any other JSON value reads as its JSON text."""
    if type(entry.value) is str:
        return entry
    if (data := binary(entry.value)) is not None:
        return replace(entry, value=data)
    return replace(entry, value=msgspec.json.format(msgspec.json.encode(entry.value)).decode())


def text_of(entry: Entry) -> str:
    """The text of an entry that is to be edited, which only a text file can be."""
    if entry.kind is Kind.APPEND:
        what = "a log"
    elif isinstance(entry.value, str):
        return entry.value
    else:
        what = "a JSON value" if binary(entry.value) is None else "binary"
    raise InvalidInput(f"{quote(entry.key)} is not a text file: it is {what}, so replace it whole")


def lines_of(text: str) -> list[str]:
    """A text's lines, without their ends or a byte order mark. Only a line feed ends a line."""
    lines = text.removeprefix(BOM).replace("\r\n", "\n").split("\n")
    if not lines[-1]:
        lines.pop()
    return lines
