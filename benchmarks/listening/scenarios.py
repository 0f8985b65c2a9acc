"""The scenarios, and which half each is in."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

CLASHES = "dispute", "remark", "contradiction", "long file"
QUIET = "agreement", "revision", "unrelated", "separate lines"
REWORDED = "reworded"
"""A control that gets a notice all the same: two agents write one fact in different words."""
HALVES = "tuning", "held-out"


class Scenario(NamedTuple):
    kind: str
    topic: str
    statement: str
    first: str
    second: str
    decoy: str
    """A value of the same sort that nobody wrote."""
    question: str

    @property
    def statements(self) -> tuple[str, str]:
        """What the first writer says, and what the second does."""
        one, _, other = self.statement.partition(" / ")
        return one.format(self.first), (other or one).format(self.second)


def scenarios(half: str) -> list[Scenario]:
    """Every other scenario of each kind: from the first for tuning, from the second to hold out."""
    found = []
    for section in Path(__file__).with_suffix(".txt").read_text().split("\n[")[1:]:
        kind, rows = section.split("]\n")
        for row in rows.splitlines()[HALVES.index(half) :: 2]:
            found.append(Scenario(kind, *row.split(" | ")))
    return found
