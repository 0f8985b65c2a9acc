"""What follows when a judge finds that two statements contradict each other."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from enum import Enum, auto
from typing import NamedTuple

from msgspec.structs import replace

from agentambit.model import (
    Contradiction,
    Outcome,
    Reason,
    Record,
    Side,
    ViolationType,
)
from agentambit.model.config import Compare, NamespaceKind, OnContention, Rule
from agentambit.model.names import APP, EXTERNAL, GROUP, Scope
from agentambit.model.positions import Position, RunOrder, Source, order_of
from agentambit.model.statements import Statement, statements
from agentambit.model.values import Json, decode, encode
from agentambit.policy import contention, remarks
from agentambit.policy.findings import Finding, author

MOST_KEPT = 32
"""Contradictions on one entry."""
_NO_AGENT = frozenset({APP, EXTERNAL})
_IN_GRAPH = re.compile(r"kg/(entity|property|relation|episode|index)/")


def group(rule: Rule, key: str, annotations: Json) -> str | None:
    """Name the entries of a scope that this one is compared with. None if it is with none.

    An app may keep apart, within one scope, what its readers must not see together: by the folders
    of its own store, or in a way that its adapter names in an annotation. Of a knowledge graph,
    only the episodes are statements.
    """
    if rule.for_key(key).compare is not Compare.MEANING:
        return None
    if annotations and GROUP.encode() in bytes(annotations) and GROUP in decode(annotations):
        named = decode(annotations)[GROUP]
        return named if isinstance(named, str) else None
    if rule.kind is NamespaceKind.STORE:
        return key.rpartition("/")[0]
    if part := _IN_GRAPH.match(key):
        return "" if part[1] == "episode" else None
    return "" if rule.kind in (None, NamespaceKind.MEMORY) else None


class Opposed(NamedTuple):
    """Two statements that contradict, with what is known of the later one's writer."""

    earlier: Side
    later: Side
    unjudged: bool
    """No judge has seen them. An adapter found the two values nearly the same."""
    seen: bool
    """The later writer had read the earlier statement."""
    deliberate: bool
    """A person wrote or approved the later one, or a handle that is never contention."""


class Consequence(Enum):
    NOTHING = auto()
    REMARK = auto()
    CONTENTION = auto()


def consequence(rule: Rule, found: Opposed) -> Consequence:
    """Contention is for a writer that contradicts another agent without knowing it."""
    earlier, later = found.earlier.by, found.later.by
    order = order_of(earlier.position, later.position)
    between_rivals = (
        earlier.agent_id != later.agent_id
        and _NO_AGENT.isdisjoint((earlier.agent_id, later.agent_id))
        and not order.may_revise
        and not (order is RunOrder.IN_RUN and remarks.are_plain_nodes(earlier, later))
    )
    informed = found.seen and (rule.trust_informed_writes or not found.unjudged)
    if between_rivals and not (informed or found.deliberate):
        return Consequence.CONTENTION
    is_silent = rule.on_contention is OnContention.LOG or (found.unjudged and not between_rivals)
    return Consequence.NOTHING if is_silent else Consequence.REMARK


def informs(read_at: Position | None, written_at: Position | None) -> bool:
    """Whether a writer's model had what one of its reads returned. A tool's own read is not its."""
    if read_at is None or written_at is None:
        return True
    is_same_call = read_at == written_at and read_at.source is Source.TOOL
    return not is_same_call and order_of(read_at, written_at) is not RunOrder.CONCURRENT


def refuses(rule: Rule) -> bool:
    """Whether a write has to be judged before it lands."""
    return rule.on_contention in (OnContention.BLOCK, OnContention.HOLD)


def finding(
    rule: Rule, namespace: str, scope: Scope, found: Sequence[Opposed], landed: bool
) -> Finding:
    """The contention of one later statement with its rivals. What has landed cannot be refused."""
    later, rivals = found[0].later, [each.earlier for each in found]
    outcome = (
        Outcome.EMITTED if landed and refuses(rule) else contention.OUTCOMES[rule.on_contention]
    )
    parties = [
        author(s.by, scope, encode(s.text), f"{namespace}/{s.key}" if s.key != later.key else None)
        for s in (*rivals, later)
    ]
    if not landed:
        parties[-1] = replace(parties[-1], version=None)
    # Frameworks try a refused save again, under a fresh key.
    claims = scope, later.by.agent_id, later.text, [(s.key, s.by.version) for s in rivals]
    return Finding(
        ViolationType.CONTENTION,
        Reason.SIMILAR if found[0].unjudged else Reason.MEANING,
        outcome,
        tuple(parties),
        claims if outcome is Outcome.BLOCKED else None,
    )


def refusal(rule: Rule, landing: Record, found: Sequence[Opposed]) -> Finding | None:
    """The finding that refuses a write, if what it contradicts calls for one.

    A write is judged as it was sent. What a merge leaves out of `landing` does not count.
    """
    namespace, scope, key = landing.address
    if rule.merge:
        kept = {"", *statements(landing.head.value)}
        found = [
            each
            for each in found
            if all(s.key != key or s.statement in kept for s in (each.earlier, each.later))
        ]
    contended = [each for each in found if consequence(rule, each) is Consequence.CONTENTION]
    if not (contended and refuses(rule)):
        return None
    first = [each for each in contended if each.later == contended[0].later]
    return finding(rule, namespace, scope, first, landed=False)


def text_of(side: Side, record: Record, held: Mapping[str, Statement]) -> str | None:
    """What a side says, or None once its live `record` has stopped saying it."""
    if side.statement:
        return held[side.statement].text if side.statement in held else None
    return whole_text(record.head.value, held) if record.head.version == side.by.version else None


def whole_text(value: Json, held: Mapping[str, Statement]) -> str:
    texts = " ".join(each.text for each in held.values())
    return (texts or bytes(value).decode())[:2000]


def with_added(record: Record, new: Contradiction) -> Record:
    """A record that names a contradiction. Of too many, the oldest remarks go first."""
    kept = [each for each in record.contradictions if each.places != new.places]
    if len(kept) >= MOST_KEPT:
        kept.remove(next((each for each in kept if not each.disputed), kept[0]))
    return replace(record, contradictions=(*kept, new))


def keeping(record: Record, stays: Callable[[Contradiction], object]) -> Record:
    return replace(record, contradictions=tuple(filter(stays, record.contradictions)))
