"""Reading memory that Ambit has never managed: an export, or a folder of Markdown."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from agentambit._util import disk
from agentambit.errors import InvalidInput
from agentambit.model.names import digest

_TEXTS = {".md", ".markdown", ".txt"}
_EXPORTS = {".json", ".jsonl", ".ndjson"}
_CONTENT = "text", "memory", "content", "value", "note", "fact", "page_content", "document"
_OWNERS = "project_id", "project", "user_id", "user", "stream", "namespace", "scope"
_AUTHORS = "agent_id", "agent", "author"
_LISTS = "results", "memories", "items", "notes"
_HEADING, _FENCE = re.compile(r"(#{1,6})\s"), re.compile(r"\s*(```|~~~)")
_ITEM = re.compile(r"([-*+]|\d+[.)])\s")


class Note(NamedTuple):
    """One record of an export, or one paragraph or list item of a text."""

    value: Any
    where: str
    author: str | None = None
    owner: str = "default"
    """Notes are compared only with those of the same project and user."""


def read_notes(source: Path) -> Iterator[Note]:
    """The notes in a file, or in a folder's texts and JSON Lines. Hidden ones are passed over."""
    if not source.is_dir():
        yield from _in_file(source, source.name)
        return
    for file in sorted(source.rglob("*")):
        name = file.relative_to(source)
        is_wanted = file.suffix.lower() in _TEXTS | {".jsonl"} and file.is_file()
        if is_wanted and not any(part.startswith(".") for part in name.parts):
            yield from _in_file(file, name.as_posix())


def _in_file(file: Path, name: str) -> Iterator[Note]:
    with disk.as_unavailable():
        data = file.read_bytes()
    try:
        text = data.decode(json.detect_encoding(data))
    except UnicodeError:
        raise InvalidInput(f"{name} is not UTF-8: save it again as that") from None
    lines = re.split(r"\r\n?|\n", text)
    if file.suffix.lower() in _TEXTS:
        return _in_markdown(lines, name)
    if file.suffix.lower() in _EXPORTS or text.lstrip()[:1] in "[{":
        return _in_export(text, lines, name)
    raise InvalidInput(f"{name} is neither JSON, JSON Lines nor Markdown")


def _in_export(text: str, lines: list[str], name: str) -> Iterator[Note]:
    try:
        whole = json.loads(text)
    except (ValueError, RecursionError) as error:
        if name.lower().endswith(".json") and "Extra data" not in str(error):
            raise InvalidInput(f"{name} is not JSON: {error}") from None
        for number, line in enumerate(lines, 1):
            if line.strip():
                yield _note(_parsed(line, f"{name}:{number}"), f"{name}:{number}")
        return
    if isinstance(whole, dict):
        whole = next((whole[n] for n in _LISTS if isinstance(whole.get(n), list)), whole)
    for number, record in enumerate(whole if isinstance(whole, list) else [whole], 1):
        yield _note(record, f"{name}#{number}")


def _parsed(line: str, where: str) -> Any:
    try:
        return json.loads(line)
    except (ValueError, RecursionError) as error:
        raise InvalidInput(f"{where} is not JSON: {getattr(error, 'msg', 'too deep')}") from None


def _note(record: Any, where: str) -> Note:
    if not isinstance(record, dict):
        return Note(record, where)
    labels = record["metadata"] | record if isinstance(record.get("metadata"), dict) else record
    author = next((str(labels[name]) for name in _AUTHORS if labels.get(name)), None)
    value = next((record[name] for name in _CONTENT if record.get(name)), record)
    return Note(value, where, author, digest([labels.get(name) for name in _OWNERS]))


def _in_markdown(lines: list[str], name: str) -> Iterator[Note]:
    """Each paragraph and list item, under the headings that say what it is about."""
    headings: dict[int, str] = {}
    block: list[str] = []
    start, in_code = 0, False
    for number, line in enumerate([*lines, ""], 1):
        is_fence = bool(_FENCE.match(line))
        in_code ^= is_fence
        heading = None if in_code else _HEADING.match(line)
        is_text = bool(line.strip()) and not (in_code or is_fence or heading)
        if block and (not is_text or _ITEM.match(line)):
            yield Note("\n\n".join([*headings.values(), "\n".join(block)]), f"{name}:{start}")
            block = []
        if heading:
            level = len(heading[1])
            headings = {at: each for at, each in headings.items() if at < level} | {level: line}
        elif is_text:
            start = start if block else number
            block.append(line)
