"""Putting together the lines that two writers added at one place of a text."""

from __future__ import annotations

import re
from collections import Counter, defaultdict, deque
from typing import NamedTuple

from agentambit.model.matching import equal_run

_FENCE = re.compile(r"\s*(```|~~~)")
_ITEM = re.compile(r"([-*+]|\d+[.)]) .*\w")
_WORD = re.compile(r"\w")
_DEEPEST_HEADING = 6


class _Section(NamedTuple):
    heading: str
    opening: list[str]
    """Its Markdown heading, with the blank lines that set that apart."""
    body: list[str]


def both_added(earlier: list[str], later: list[str], level: int = 1) -> list[str]:
    """Both additions, `earlier` first, with each line under the heading that its writer gave it."""
    if not (earlier and later) or earlier == later:
        return earlier or later
    if level > _DEEPEST_HEADING:
        return _joined(earlier, later)
    (first, sections), (second, others) = _sections(earlier, level), _sections(later, level)
    by_heading: dict[str, deque[_Section]] = defaultdict(deque)
    for section in sections:
        by_heading[section.heading].append(section)
    for section in others:
        if alike := by_heading[section.heading]:
            body = alike.popleft().body
            body[:] = both_added(body, section.body, level + 1)
        else:
            sections.append(section)
    under_headings = (line for _, opening, body in sections for line in opening + body)
    return [*both_added(first, second, level + 1), *under_headings]


def _sections(lines: list[str], level: int) -> tuple[list[str], list[_Section]]:
    """The lines before the first heading of a `level`, and the sections from there on."""
    before: list[str] = []
    sections: list[_Section] = []
    body, mark, is_code = before, "#" * level + " ", False
    for line in lines:
        is_code ^= bool(_FENCE.match(line))
        if is_code or not line.startswith(mark):
            (sections[-1].opening if sections and not body and line.isspace() else body).append(
                line
            )
            continue
        opening = [line]
        while body and body[-1].isspace():
            opening.append(body.pop())
        sections.append(_Section(line, opening[::-1], body := []))
    return before, sections


def _joined(earlier: list[str], later: list[str]) -> list[str]:
    """One addition after the other, without what they both start with or a list item of both.

    Any other equal line may be about another thing, as `Role: admin` is after another name.
    """
    for shorter, longer in ((later, earlier), (earlier, later)):
        remaining = iter(longer)
        if all(line in remaining for line in shorter):
            return longer
    shared = equal_run(earlier, 0, later, 0)
    shared = next((n for n in range(shared) if _FENCE.match(earlier[n])), shared)
    if not any(map(_WORD.search, earlier[:shared])):
        shared = 0
    there = Counter(_leading_items(earlier[shared:]))
    items = _leading_items(later[shared:])
    own = []
    for item in items:
        there[item] -= 1
        if there[item] < 0:
            own.append(item)
    return earlier + own + later[shared + sum(item.count("\n") for item in items) :]


def _leading_items(lines: list[str]) -> list[str]:
    """The list items that some lines start with, each with the lines indented under it."""
    items: list[list[str]] = []
    for line in lines:
        if _ITEM.match(line):
            items.append([line])
        elif items and line[0] in " \t":
            items[-1].append(line)
        else:
            break
    return ["".join(item) for item in items]
