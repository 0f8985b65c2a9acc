"""deepagents' glob patterns, matched without the backtracking that lets one run for hours."""

from __future__ import annotations

import re
import time
from collections.abc import Iterable
from functools import lru_cache

import bracex

from agentambit import InvalidInput

_MOST_CHARS, _MOST_EXPANDED_CHARS, _MOST_ALTERNATIVES = 1000, 20_000, 1000
_BUDGET_SEC = 5
_TOKEN = re.compile(r"\\.|\*+|\[[!^]?+\]?+(?:\[:[a-z]+:\]|\\.|[^\]])*+\]|.", re.DOTALL)
_MEMBER = re.compile(r"(\[:[a-z]+:\])|\\?(.)(?:-\\?(.))?", re.DOTALL)
_CLASSES = {
    "[:alnum:]": "a-zA-Z0-9",
    "[:alpha:]": "a-zA-Z",
    "[:digit:]": "0-9",
    "[:lower:]": "a-z",
    "[:punct:]": r"!-/:-@\[-`{-~",
    "[:space:]": r"\s",
    "[:upper:]": "A-Z",
    "[:xdigit:]": "0-9a-fA-F",
}
_FOLDER = r"(?:(?!\.)[^/]++/)"


def matching(pattern: str, folder: str, keys: Iterable[str]) -> tuple[list[str], bool]:
    """The keys that match from a `folder`, and whether time ran out before the last was tried.

    A pattern with no slash is for a file's name, at any depth.
    """
    matches, deadline = _compiled(pattern).fullmatch, time.monotonic() + _BUDGET_SEC
    found: list[str] = []
    for key in keys:
        if time.monotonic() > deadline:
            return found, True
        if "/" in pattern and key != folder:
            name = key[len(folder) :].lstrip("/")
        else:
            name = key.rpartition("/")[2]
        if matches(f"{name}/"):
            found.append(key)
    return found, False


@lru_cache(maxsize=256)
def _compiled(pattern: str) -> re.Pattern[str]:
    if ".." in pattern.replace("\\", "/").split("/"):
        raise InvalidInput(f"Path traversal not allowed in glob pattern {pattern!r:.200}")
    too_large = InvalidInput(f"the glob pattern {pattern!r:.80} is too large: use a simpler one")
    if len(pattern) > _MOST_CHARS:
        raise too_large
    try:
        each = bracex.expand(pattern.lstrip("/"), keep_escapes=True, limit=_MOST_ALTERNATIVES)
    except (bracex.ExpansionLimitException, RecursionError):
        raise too_large from None
    if sum(map(len, each)) > _MOST_EXPANDED_CHARS:
        raise too_large
    return re.compile("|".join(map(_path, each)), re.DOTALL)


def _path(pattern: str) -> str:
    """A regular expression for a path in which every name ends with a slash."""
    if pattern.endswith("/"):  # only a folder could match
        return "(?!)"
    names = [name for name in pattern.split("/") if name]
    runs = [""]
    for name in [*names, "*"] if names[-1:] == ["**"] else names:
        if name == "**":
            runs.append("")
        else:
            runs[-1] += _name(name)
    return _with_gaps(runs, _FOLDER)


def _name(pattern: str) -> str:
    runs = [""]
    for token in _TOKEN.findall(pattern):
        if token[0] == "*":
            runs.append("")
        elif token[0] == "[" and token != "[":
            runs[-1] += _one_of(token[1:-1])
        else:
            runs[-1] += "[^/]" if token == "?" else re.escape(token[-1])
    visible = "" if pattern.startswith((".", "\\.")) else r"(?!\.)"
    return f"{visible}{_with_gaps(runs, '[^/]')}/"


def _with_gaps(runs: list[str], gap: str) -> str:
    """Each run in the middle is taken where it first fits, and never tried anywhere else."""
    first, *rest = runs
    middle = "".join(f"(?>{gap}*?{run})" for run in rest[:-1] if run)
    return f"{first}{middle}{gap}*{rest[-1]}" if rest else first


def _one_of(members: str) -> str:
    negated = members[0] in "!^"
    ranges = "".join(
        _CLASSES.get(named, "") if named else f"{re.escape(low)}-{re.escape(high or low)}"
        for named, low, high in _MEMBER.findall(members[negated:])
        if low <= (high or low)
    )
    if negated:
        return f"[^/{ranges}]"
    return f"(?!/)[{ranges}]" if ranges else "(?!)"
