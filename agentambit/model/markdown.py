"""The prose of a text that may be Markdown, and the headings above each part of it."""

from __future__ import annotations

import re
from collections.abc import Iterator

_FRONT_MATTER = re.compile(r"---\r?\n(?:(?:[\w-]+:|[ -] ).*\n){1,50}?---\r?\n")
_FENCE = re.compile(r"`{3,}(?=[^`]*$)|~{3,}")
_HEADING = re.compile(r"(#{1,6})\s+(.*)")
_MARKER = re.compile(r"(?:>\s*){0,5}(?:(?:[-*+•]|\d{1,3}[.)])\s+(?:\[[ xX]\]\s+)?)?")
_RULE = re.compile(r"[-=|: ]{3,}")
_LONGEST_LABEL = 60
_WRAPPED = 60
"""A shorter line was ended on purpose."""
_LABEL_LEVEL = 7

Headings = tuple[str, ...]


def paragraphs(text: str) -> Iterator[tuple[Headings, str]]:
    """Each line, list item or table cell, under its headings. Code and markers are left out.

    A short line that ends in a colon heads what follows it, and an item heads the items inside
    it. A cell is headed by the first cell of its row, and by its column.
    """
    above: list[tuple[int, str]] = []
    columns: list[str] = []
    lines = _lines(text)
    for at, line in enumerate(lines):
        body, following = line.strip(), lines[at + 1] if at + 1 < len(lines) else ""
        columns = columns if body.startswith("|") else []
        if not body or _RULE.fullmatch(body):
            continue
        heading, marker = _HEADING.match(body), _MARKER.match(body)
        start = marker.end() if marker else 0
        level = len(heading[1]) if heading else _LABEL_LEVEL + _indent(line) + bool(start)
        if not heading and following.startswith("==="):
            level = 1
        said = heading[2] if heading else body[start:]
        while above and above[-1][0] >= level:
            above.pop()
        headings = tuple(title for _, title in above[-4:])
        is_brief = len(said) <= _LONGEST_LABEL
        is_label = said.rstrip("*").endswith(":") or _is_bold(said)
        if body.startswith("|"):
            cells = [cell.strip(" *") for cell in body.strip("|").split("|")]
            if columns:
                for column, cell in zip(columns[1:], cells[1:], strict=False):
                    yield (*headings, cells[0], column), cell
            columns = columns or cells
        elif level < _LABEL_LEVEL or (is_brief and is_label and len(lines) > 1):
            above.append((level, said[:_LONGEST_LABEL].strip(" #*:")))
        else:
            yield headings, said
            if start and len(said.split(maxsplit=3)) <= 3:
                above.append((level, said[:_LONGEST_LABEL]))


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())


def _is_bold(text: str) -> bool:
    return text[:2] == text[-2:] == "**" and text.count(" ") < 3


def _lines(text: str) -> list[str]:
    """The lines outside code blocks, with those of a wrapped sentence joined."""
    front = _FRONT_MATTER.match(text)
    groups: list[list[str]] = []
    fence = last = ""
    for line in text[front.end() if front else 0 :].splitlines():
        body = line.strip()
        if fence:
            fence = "" if body.startswith(fence) else fence
        elif opening := _FENCE.match(body):
            fence, last = opening[0], ""
        else:
            is_open = len(last) >= _WRAPPED and last[0] not in "#|" and last[-1] not in ".!?:"
            if is_open and body[:1].islower():
                groups[-1].append(body)
            else:
                groups.append([line.rstrip()])
            last = body
    return [" ".join(group) for group in groups]
