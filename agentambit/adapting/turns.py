"""Telling a person's turn from a run that the app's code started, where a framework does not."""

from __future__ import annotations

import json
import threading
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

_MOST_RUNS = 100
_MOST_LINES, _SHORTEST_LINE, _LONGEST_LINE, _DEEPEST = 20, 12, 200, 8


class Turns:
    """The runs of one conversation, each of which looks like a person's turn.

    A run begins a turn if its agent has already spoken in the present one, and its input does not
    repeat the latest answer. Any other run may have been chained by code.
    """

    def __init__(self) -> None:
        self._first: str | None = None
        self._agents: set[str] = set()
        self._answer: list[str] = []
        self._follows: dict[str, str | None] = {}
        self._lock = threading.Lock()

    def enter(self, run: str, agent: str, said: object) -> str | None:
        """The `Position.follows` of a `run` that an `agent` joins, with what was `said` to it."""
        with self._lock:
            if run not in self._follows:
                if self._first is None or (agent in self._agents and not self._is_repeated(said)):
                    self._first, self._agents = run, set()
                self._follows[run] = None if run == self._first else self._first
                if len(self._follows) > _MOST_RUNS:
                    del self._follows[next(iter(self._follows))]
            self._agents.add(agent)
            return self._follows[run]

    def answered(self, answer: object, agent: str | None = None) -> None:
        """Note the latest `answer`, a text or an object, and the `agent` that gave it."""
        telling = (line for line in _lines(answer) if len(line) >= _SHORTEST_LINE)
        self._answer = [line[:_LONGEST_LINE] for line in islice(telling, _MOST_LINES)]
        if agent:
            self._agents.add(agent)

    def _is_repeated(self, said: object) -> bool:
        return any(part in line for line in _lines(said) for part in self._answer)


def _lines(value: object, depth: int = 0) -> Iterator[str]:
    if isinstance(value, str) and value.startswith("{"):  # a structured answer
        with suppress(ValueError, RecursionError):
            value = json.loads(value)
    if isinstance(value, str):
        yield from map(str.strip, value.splitlines())
    elif depth < _DEEPEST:
        parts = getattr(value, "__dict__", value)
        if isinstance(parts, dict | list | tuple):
            for part in parts.values() if isinstance(parts, dict) else parts:
                yield from _lines(part, depth + 1)
