"""Judges for `compare: meaning`, which finds contradictions between the statements of a scope."""

from agentambit.meaning.chat import ChatJudge
from agentambit.meaning.judges import Judge, JudgeLike, Pair, Relation
from agentambit.meaning.local import LocalJudge

__all__ = ["ChatJudge", "Judge", "JudgeLike", "LocalJudge", "Pair", "Relation"]
