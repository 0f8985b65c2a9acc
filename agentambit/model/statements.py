"""The statements in a value: the units that `compare: meaning` compares."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple

from agentambit.model.names import digest
from agentambit.model.values import Json, decode

MOST_STATEMENTS = 2000
"""Of one value. Any further ones are not compared."""
LONGEST = 1000
"""A longer sentence is not compared."""
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+(?=[A-Z])")


class Statement(NamedTuple):
    """A short text, a sentence of a longer one, a line, or a text field."""

    text: str
    context: str = ""
    """What the value says it is about, such as the heading above it."""

    @property
    def fingerprint(self) -> str:
        return digest(self.text, self.context)


def statements(value: Json) -> dict[str, Statement]:
    """A value's statements by fingerprint, in order. It takes linear time."""
    found = islice(_within(decode(value), True), MOST_STATEMENTS) if value else ()
    return {each.fingerprint: each for each in found}


def _within(value: Any, is_whole: bool) -> Iterator[Statement]:
    if type(value) is str:
        for line in value.splitlines():
            for text in _SENTENCE_END.split(line.strip()):
                if text and len(text) <= LONGEST and (is_whole or " " in text):
                    yield Statement(text)
    elif type(value) in (dict, list):
        for part in value.values() if type(value) is dict else value:
            yield from _within(part, False)
