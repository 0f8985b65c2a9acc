"""Finding lines by a pattern that a model wrote, within a deadline."""

from __future__ import annotations

import marshal
import sys
from collections.abc import Sequence
from typing import NamedTuple

from agentambit.client.entry import Entry
from agentambit.documents.content import lines_of
from agentambit.errors import InvalidInput, Unavailable
from agentambit.model.names import check_name
from agentambit.model.values import printable, quote

_LONGEST_PATTERN = 10_000
_DEADLINE_SEC = 2
_CHARACTERS_PER_SEC = 5_000_000
"""The deadline grows by a second for each so many characters."""
_SPECIAL = frozenset(r".^$*+?{}[]\|()")

# Nothing can interrupt `re` in a thread, so it runs in a process. That ends itself if orphaned.
_CHILD = """
import faulthandler, marshal, re, sys
pattern, files, seconds = marshal.loads(sys.stdin.buffer.read())
faulthandler.dump_traceback_later(seconds + 1, exit=True)
try:
    search = re.compile(pattern).search
except (re.error, RecursionError, OverflowError, ValueError) as error:
    found = str(error)
else:
    found = [[at for at, line in enumerate(lines) if search(line)] for lines in files]
sys.stdout.buffer.write(marshal.dumps(found))
"""


class Match(NamedTuple):
    """A line that `grep` found."""

    path: str
    line: int
    text: str
    notice: str | None = None
    """Its file's notice, such as of a dispute."""


def matches(files: Sequence[Entry], pattern: str, literal: bool) -> list[Match]:
    """The lines of text files that hold the pattern or, unless it is `literal`, match it."""
    if pattern != "":
        check_name("the pattern", pattern, _LONGEST_PATTERN)
    plain = literal or _SPECIAL.isdisjoint(pattern)
    texts = [e for e in files if isinstance(e.value, str) and (not plain or pattern in e.value)]
    lines = [lines_of(entry.value) for entry in texts]
    hits = [{at for at, line in enumerate(each) if pattern in line} for each in lines]
    if not plain:
        found = _searched(pattern, lines, sum(len(entry.value) for entry in texts))
        if not isinstance(found, str):
            hits = [some.union(more) for some, more in zip(hits, found, strict=True)]
        elif not any(hits):
            raise InvalidInput(
                f"no line holds {quote(pattern)} as plain text, and it is not a regular "
                f"expression: {printable(found[:200])}"
            )
    return [
        Match(entry.key, at + 1, each[at], entry.notice)
        for entry, each, some in zip(texts, lines, hits, strict=True)
        for at in sorted(some)
    ]


def _searched(pattern: str, files: list[list[str]], size: int) -> list[list[int]] | str:
    """For each file, the lines that match. Or else what is wrong with the pattern."""
    import subprocess

    seconds = _DEADLINE_SEC + size // _CHARACTERS_PER_SEC
    try:
        done = subprocess.run(
            [sys.executable, "-I", "-S", "-c", _CHILD],
            input=marshal.dumps((str(pattern), files, seconds)),
            capture_output=True,
            timeout=seconds,
            check=True,
        )
    except (subprocess.TimeoutExpired, subprocess.CalledProcessError):
        raise InvalidInput(
            f"the pattern {quote(pattern)} did not finish in {seconds} seconds: use a simpler one, "
            "with no repeat inside a repeat, or search for plain text"
        ) from None
    except OSError as error:
        raise Unavailable(f"cannot start the process that matches a pattern: {error}") from error
    found: list[list[int]] | str = marshal.loads(done.stdout)
    return found
