"""A knowledge graph in which every node and edge is an entry, and so obeys the namespace's policy.

What this module exports needs no extra. The sleep cycle's algorithms and Cypher need `knowledge`.
"""

from agentambit.knowledge.facts import Entity, Episode, Relation
from agentambit.knowledge.graph import Knowledge, Saved
from agentambit.knowledge.recalled import Recalled
from agentambit.knowledge.sleep import Consolidated, consolidate
from agentambit.knowledge.tools import KNOWLEDGE_TOOLS, NAMESPACE

__all__ = [
    "KNOWLEDGE_TOOLS",
    "NAMESPACE",
    "Consolidated",
    "Entity",
    "Episode",
    "Knowledge",
    "Recalled",
    "Relation",
    "Saved",
    "consolidate",
]
