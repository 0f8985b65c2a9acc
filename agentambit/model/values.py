"""Values: checked once at the boundary, then carried as immutable JSON text."""

from __future__ import annotations

import math
import sys
from itertools import chain
from typing import Any

import msgspec

from agentambit.errors import InvalidInput

MAX_BYTES = 16 * 1024 * 1024
MAX_DEPTH = 100
_LONG = 4096
_MAX_INT_BITS = 14_000  # Python refuses to print or parse longer integers

Json = msgspec.Raw
NOTHING = Json()
"""The value of a delete. It is falsy, which no JSON text is, not even `null`."""
NULL = Json(b"null")

_BUILT_IN = {dict, list, tuple, str, int, float, bool, type(None)}
_flat = chain.from_iterable
_encode = msgspec.json.Encoder().encode
decode = msgspec.json.Decoder().decode


def encode(value: object) -> Json:
    """Freeze a JSON value, or raise `InvalidInput` naming the part that is not one."""
    try:
        text = _encode(value)
        # msgspec also encodes sets, bytes, NaN and more as if they were JSON.
        exact = type(value) is str or len(text) > MAX_BYTES or _is_exact(value, text)
    except (TypeError, ValueError, RecursionError, msgspec.MsgspecError):
        exact = False
    if not exact:
        text = _encode(_plain(value, ()))
    if len(text) > MAX_BYTES:
        raise InvalidInput(f"the value takes {len(text):,} bytes; the limit is 16 MiB")
    return Json(text)


def _is_exact(value: object, text: bytes) -> bool:
    """Whether the text means just what the value does. False may only mean "look closer"."""
    if len(text) <= 2 * MAX_DEPTH or (len(text) < _LONG and _containers_in(text) <= MAX_DEPTH):
        return bool(decode(text) == value)
    if not 0 < sys.get_int_max_str_digits() <= sys.int_info.default_max_str_digits:
        return False  # it may hold an integer that no other process could read
    # Decoding long text or many containers is slow, so go a level at a time, inside builtins.
    level: list[Any] = [value]
    has_null = b"null" in text  # which is how msgspec writes NaN and the infinities
    for _ in range(MAX_DEPTH + 1):
        kinds = set(map(type, level))
        if not kinds <= _BUILT_IN:
            return False
        dicts, lists, tuples = (_those(kind, level, kinds) for kind in (dict, list, tuple))
        if {*map(type, set().union(*dicts))} - {str}:
            return False
        if has_null and not all(map(math.isfinite, _those(float, level, kinds))):
            return False
        if not (dicts or lists or tuples):
            return True
        level = [*_flat(lists), *_flat(tuples), *_flat(map(dict.values, dicts))]
    return False


def _containers_in(text: bytes) -> int:
    """An upper bound on the number of arrays and objects in JSON text, and so on its nesting."""
    return text.count(b"[") + text.count(b"{")


def _those(kind: type, items: list[Any], kinds: set[type]) -> list[Any]:
    """The items of one type. `kinds` is the set of all their types."""
    if kind not in kinds:
        return []
    return items if len(kinds) == 1 else list(filter(kind.__instancecheck__, items))


def _plain(value: object, position: tuple[str | int, ...]) -> Any:
    """Copy a value into built-in JSON types."""
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, str):
        return _plain_text(value, position)
    if isinstance(value, int):
        if value.bit_length() > _MAX_INT_BITS:
            raise _refusal(position, "is too long an integer")
        return int(value)
    if isinstance(value, float):
        if not math.isfinite(value):
            raise _refusal(position, f"is {value}, which JSON cannot hold")
        return float(value)
    if not isinstance(value, dict | list | tuple):
        raise _refusal(position, f"is of type {type(value).__name__}, which is not a JSON value")
    if len(position) >= MAX_DEPTH:
        raise _refusal(position[:3], f"is nested more than {MAX_DEPTH} deep, or contains itself")
    if not isinstance(value, dict):
        return [_plain(item, (*position, index)) for index, item in enumerate(value)]
    for key in value:
        if not isinstance(key, str):
            raise _refusal(position, f"has the key {key!r:.40}, and keys must be strings")
    return {
        _plain_text(key, position): _plain(item, (*position, key)) for key, item in value.items()
    }


def _plain_text(text: str, position: tuple[str | int, ...]) -> str:
    try:
        return text.encode().decode()
    except UnicodeEncodeError:
        raise _refusal(position, "holds a lone surrogate, which is not valid Unicode") from None


def _refusal(position: tuple[str | int, ...], problem: str) -> InvalidInput:
    return InvalidInput(f"value{''.join(f'[{step!r:.40}]' for step in position)} {problem}")


def same(left: Json, right: Json) -> bool:
    """Compare by meaning: key order is ignored, 1 equals 1.0, and 1 is not true."""
    if left == right:
        return True
    if not left or not right:
        return False
    return equal(decode(left), decode(right))


def equal(first: Any, second: Any) -> bool:
    """`same`, for values that are decoded already."""
    return bool(first == second) and _booleans_match(first, second)


def _booleans_match(first: Any, second: Any) -> bool:
    if isinstance(first, dict):
        return all(_booleans_match(item, second[key]) for key, item in first.items())
    if isinstance(first, list):
        return all(map(_booleans_match, first, second))
    return isinstance(first, bool) == isinstance(second, bool)


def printable(text: str) -> str:
    """Spell out line breaks, terminal escapes and other invisible characters."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def quote(value: Json | str, limit: int = 200) -> str:
    """Render a value as one short line of JSON that is safe in a prompt or on a terminal."""
    source = _encode(value[: limit + 1]) if isinstance(value, str) else value
    text = str(memoryview(source)[: limit * 4 + 4], "utf-8", "ignore")
    if len(text) > limit:
        text = text[:limit].rstrip("\\") + ('…"' if text[0] == '"' else "…")
    return printable(text)
