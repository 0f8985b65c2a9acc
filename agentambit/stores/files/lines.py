"""The YAML that the file store writes: one field to a line, each value as inline JSON.

That form is written and read far faster than through a YAML library, and every YAML parser
reads it alike. Text in any other form, such as a file edited by hand, goes to PyYAML.
"""

from __future__ import annotations

import re
from collections.abc import Iterable
from datetime import datetime
from typing import Any

import msgspec
import yaml

from agentambit._util import yamltext
from agentambit.errors import InvalidInput, suggestion
from agentambit.model import values
from agentambit.model.values import Json

Fields = dict[str, Any]
INDENT = b"    "
STRUCT_FIELDS = (
    "position", "remarks", "repeats", "annotators", "contradictions", "last_writes", "origins",
    "suspicions",
)  # fmt: skip
"""Kept as JSON, and decoded into structs."""
_VALUE_FIELDS = ("current_value", "value", "own_copy")
_JSON_FIELDS = frozenset(
    {*_VALUE_FIELDS, "annotations", "pending", "detail", "tags", *STRUCT_FIELDS}
)
_LIST_FIELDS = frozenset({"claims", "history", "parties"})
_TEXT_FIELDS = """
    key namespace policy scope current_version version agent_id session_id project_id user_id branch
    written_at kind reason spooled_at created_at cleared expires_at archived_at retired disputed
    checksum id type action at role path event_type summary status timestamp built_on left_open
    mixed_from kept_from history_from value_checksum cut dismissed_by restated_from deleted erased
    retracted restores shadow
"""
_KNOWN_FIELDS = _JSON_FIELDS | _LIST_FIELDS | frozenset(_TEXT_FIELDS.split())
_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_PLAIN_NUMBER = re.compile(r"-?(0|[1-9]\d*)?(\.\d*)?([eE][-+]?\d+)?")

_encode = msgspec.json.Encoder().encode
_WORD = re.compile(r"(?!(?i:y|n|yes|no|on|off|true|false|null)\Z)[A-Za-z][\w./=-]*", re.ASCII)
_BARE = re.compile(r"(?!(?i:null)\Z)[A-Za-z0-9](?:[\w./=:-]*[\w./=-])?", re.ASCII)
# JSON allows these raw, but YAML takes them for line breaks or refuses them.
_UNPRINTABLE = {
    b"\x7f": re.compile(rb"\x7f"),
    b"\xc2": re.compile(rb"\xc2[\x80-\x9f]"),
    b"\xe2": re.compile(rb"\xe2\x80[\xa8\xa9]"),
    b"\xef": re.compile(rb"\xef(?:\xbb\xbf|\xbf[\xbe\xbf])"),
}
"""By their first byte in UTF-8, since looking for one byte is quick."""
_STRING = re.compile(rb'("[^"\\]*(?:\\.[^"\\]*)*")(:?)')
# YAML 1.1 wants a point and a signed exponent. A literal first keeps the search quick.
_EXPONENT = re.compile(rb"e(?<=\de)((?<![\d.]\de)-)?(?=\d+(?:[,\]}]|\Z))")
_LONGEST_SIMPLE_KEY = 1000


def _flow(json: bytes | Json) -> bytes:
    """JSON, respelt where YAML 1.1 would read it differently."""
    text = bytes(json)
    if not text.isascii() or b"\x7f" in text:
        for first, pattern in _UNPRINTABLE.items():
            if first in text:
                text = pattern.sub(lambda found: b"\\u%04x" % ord(found[0].decode()), text)
    if text[:1] == b'"':
        return text
    text = _with_yaml_exponents(msgspec.json.format(text, indent=0))
    return _STRING.sub(_as_key, text) if _may_have_long_key(text) else text


def _with_yaml_exponents(text: bytes) -> bytes:
    quotes = counted_to = 0

    def respelt(found: re.Match[bytes]) -> bytes:
        nonlocal quotes, counted_to
        at = found.start()
        before, counted_to = text[counted_to:at], at
        quotes += before.replace(b"\\\\", b"").replace(b'\\"', b"").count(b'"')
        if quotes % 2:  # it is in a string
            return found[0]
        point = b"" if before.rstrip(b"0123456789").endswith(b".") else b".0"
        return point + b"e" + (found[1] or b"+")

    return _EXPONENT.sub(respelt, text)


def _may_have_long_key(text: bytes) -> bool:
    """Whether JSON text may hold a key that is too long for a simple key in YAML.

    It leaps from one key's end to the last within reach, so that only long gaps need a look.
    """
    if len(text) > _LONGEST_SIMPLE_KEY and b"\\" in text and b'\\": ' in text:
        return True  # it passes for a key's end
    start = 0
    while len(text) - start > _LONGEST_SIMPLE_KEY:
        end = text.rfind(b'": ', start, start + _LONGEST_SIMPLE_KEY + 3)
        if end < 0:
            if (end := text.find(b'": ', start)) < 0:
                return False
            opening = text.rfind(b'"', end - _LONGEST_SIMPLE_KEY + 2, end)
            if opening < 0 or text[opening - 1] == ord("\\"):
                return True
        start = end + 3
    return False


def _as_key(token: re.Match[bytes]) -> bytes:
    string, colon = token.groups()
    return b"? " + string + b" :" if colon and len(string) > _LONGEST_SIMPLE_KEY else token[0]


def _scalar(value: object) -> bytes:
    if type(value) is int:
        return b"%d" % value
    if isinstance(value, str):
        return value.encode() if _WORD.fullmatch(value) else _flow(_encode(value))
    if isinstance(value, Json):
        return _flow(value)
    if type(value) is bytes:  # rendered already
        return value
    return _encode(value)[1:-1] if isinstance(value, datetime) else _flow(_encode(value))


def render(fields: Iterable[tuple[bytes, object]], first: bytes = b"", rest: bytes = b"") -> bytes:
    """One line for each field that is not None, the first and the rest with their own indent."""
    rows = [name + b": " + _scalar(value) for name, value in fields if value is not None]
    return b"%b%b\n" % (first, (b"\n" + rest).join(rows)) if rows else b""


def render_item(fields: Iterable[tuple[bytes, object]]) -> bytes:
    return render(fields, b"  - ", INDENT)


def parse(text: bytes, within: str | None = None) -> Fields:
    """A document's fields as text, JSON or lists of fields. `within` names a bare list."""
    try:
        return _parse_own(text, within)
    except (ValueError, msgspec.MsgspecError, RecursionError):
        node = yamltext.compose(text)
        budget = [len(text) + 10_000]
        return {within: _items(node, within, budget)} if within else _fields(node, budget)


def _parse_own(text: bytes, within: str | None) -> Fields:
    document: Fields = {}
    items: list[Fields] | None = document.setdefault(within, []) if within else None
    *rows, unfinished = text.decode().split("\n")
    if unfinished:
        raise ValueError
    for row in rows:
        name, _, content = row.partition(": ")
        target = document
        if name[:1] == " " and items is not None:
            if name[:4] == "  - ":
                items.append({})
            elif name[:4] != "    " or not items:
                raise ValueError
            target, name = items[-1], name[4:]
        elif row[:-1] in _LIST_FIELDS and row[-1] == ":" and row[:-1] not in document:
            items = document[row[:-1]] = []
            continue
        if name in target or name not in _KNOWN_FIELDS or name in _LIST_FIELDS:
            raise ValueError
        if name in _JSON_FIELDS:
            target[name] = Json(_encode(values.decode(content)))
        elif content[:1] == '"':
            target[name] = values.decode(content)
        elif _BARE.fullmatch(content) and not (len(content) == 10 and name.endswith("_at")):
            target[name] = content
        else:
            raise ValueError
    return document


def _fields(node: yaml.Node | None, budget: list[int]) -> Fields:
    fields: Fields = {}
    for name, (title, value) in yamltext.fields(node, "an entry").items():
        _spend(budget, value)
        # Fields of one's own are passed over, but a misspelt one would silently do nothing.
        if name not in _KNOWN_FIELDS and (hint := suggestion(name, _KNOWN_FIELDS, cutoff=0.8)):
            raise yamltext.fault(title, f"unknown field {name!r}{hint}")
        if name in _JSON_FIELDS:
            fields[name] = values.encode(_json(value, budget))
        elif name in _LIST_FIELDS:
            fields[name] = _items(value, name, budget)
        elif isinstance(value, yaml.ScalarNode) and not yamltext.is_null(value):
            is_date = name.endswith("_at") and _DATE.fullmatch(value.value)
            fields[name] = f"{value.value}T00:00:00Z" if is_date else value.value
    return fields


def _items(node: yaml.Node | None, name: str, budget: list[int]) -> list[Fields]:
    if node is None or yamltext.is_null(node):
        return []
    if not isinstance(node, yaml.SequenceNode):
        raise yamltext.fault(node, f"`{name}` must be a list")
    return [_fields(item, budget) for item in node.value]


def _json(node: yaml.Node, budget: list[int]) -> Any:
    _spend(budget, node)
    if isinstance(node, yaml.MappingNode):
        return {name: _json(v, budget) for name, (_, v) in yamltext.fields(node, "a value").items()}
    if isinstance(node, yaml.SequenceNode):
        return [_json(item, budget) for item in node.value]
    kind = node.tag.rpartition(":")[2]
    if kind in ("str", "timestamp", "value", "merge"):
        return node.value
    if node.tag.startswith("!"):
        raise yamltext.fault(node, "text that starts with ! needs quotes")
    if kind in ("int", "float") and not _PLAIN_NUMBER.fullmatch(node.value):
        raise yamltext.fault(node, f"{node.value:.40} could be text or a number: put it in quotes")
    if kind == "bool" and node.value.lower() not in ("true", "false"):
        raise yamltext.fault(node, f"put {node.value:.40} in quotes, or write true or false")
    try:
        return yaml.constructor.SafeConstructor().construct_object(node)
    except (yaml.YAMLError, ValueError, KeyError):
        raise yamltext.fault(node, f"{node.value!r:.40} is not a JSON value") from None


def _spend(budget: list[int], node: yaml.Node) -> None:
    """Count a node against the budget, since aliases can make a small file an enormous value."""
    budget[0] -= 1
    if budget[0] < 0:
        raise InvalidInput(f"line {node.start_mark.line + 1}: aliases repeat too much")
