"""The sleep cycle. Scores and decay are annotations, which make no claim and close no dispute."""

from __future__ import annotations

from array import array
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime
from typing import Any, TypeVar

from msgspec import Struct, structs

from agentambit import Entry, InvalidInput, Workspace
from agentambit.errors import missing_extra
from agentambit.knowledge import decay, facts, indexing, layout, stats
from agentambit.knowledge.facts import Score, Story
from agentambit.knowledge.stats import Graph
from agentambit.model.config import OnExpire
from agentambit.model.names import Scope

T = TypeVar("T")
SLEEPER = "sleep-cycle"
"""Who the audit says did it."""
_LAST_RUN = "_knowledge/slept"
_ANNOTATED_AT_ONCE = 10_000
_ARCHIVED_AT_ONCE = 20


class MissingExtra(InvalidInput):
    """There is a graph, and the sleep cycle's algorithms are not installed."""


class Consolidated(Struct):
    """What the cycle did in one scope, or in a dry run would do."""

    namespace: str
    scope: Scope
    entities: int = 0
    relations: int = 0
    episodes: int = 0
    communities: int = 0
    scored: int = 0
    """Entities whose importance or community changed."""
    decayed: int = 0
    """Episodes that grew weaker."""
    archived: int = 0
    """Faded episodes that went to the archive."""
    kept: int = 0
    """Faded episodes left in place, because `on_expire: delete` keeps no archive."""


def consolidate(
    ws: Workspace,
    namespace: str | None = None,
    *,
    dry_run: bool = False,
    progress: Callable[[str], object] = lambda _: None,
) -> list[Consolidated]:
    """Run the sleep cycle: score and group each graph's entities, and fade its episodes.

    Each graph is handled within its own scope. It is safe to run at any time.

    Args:
        ws: The workspace.
        namespace: Only the graphs of this namespace.
        dry_run: Report what would change, and change nothing.
        progress: Is called with a line of text as each step begins.

    Returns:
        A report for each graph.

    Raises:
        InvalidInput: The namespace is not declared, or the `knowledge` extra is not installed.
    """
    done = []
    for graph in stats.graphs(ws, SLEEPER, namespace):
        report = Consolidated(graph.namespace, graph.scope)
        where = stats.place(graph.namespace, graph.scope)
        progress(f"{where}: scoring entities")
        nodes = list(facts.every(graph.operator, graph.namespace, layout.ENTITIES))
        scores = _score(graph, nodes, report, dry_run)
        progress(f"{where}: fading episodes")
        has_archive = ws.config.rule(graph.namespace).on_expire is not OnExpire.DELETE
        _fade(graph, report, ws.now(), has_archive, dry_run)
        if not dry_run:
            indexing.refresh(graph, nodes, scores)
            stats.note_size(graph, scores, report.relations)
        done.append(report)
    if done and not dry_run:
        ws.operator(SLEEPER).set(_LAST_RUN, True)
    return done


def last_slept(ws: Workspace) -> datetime | None:
    entry = ws.operator(SLEEPER).read(_LAST_RUN)
    return entry.written_at if entry else None


def _score(
    graph: Graph, nodes: Sequence[Entry], report: Consolidated, dry_run: bool
) -> dict[str, Score]:
    """Returns each entity's score, by its key."""
    try:
        from agentambit.knowledge.algorithms import analyse
    except ModuleNotFoundError:
        raise MissingExtra(missing_extra("knowledge", "The sleep cycle")) from None

    operator, namespace, _ = graph
    before = {node.key: facts.score_of(node) for node in nodes}
    number = {layout.owner_of(key): index for index, key in enumerate(before)}
    sources, targets = array("i"), array("i")
    for key in operator.keys(namespace, layout.RELATIONS):
        report.relations += 1
        source, target = map(number.get, layout.ends_of(key))
        if source is not None and target is not None:
            sources.append(source)
            targets.append(target)
    if not before:
        return {}
    ranks, communities = analyse(len(before), sources, targets)
    after = {
        key: Score(float(f"{rank:.4g}"), community)
        for key, rank, community in zip(before, ranks, communities, strict=True)
    }
    changed = [(key, structs.asdict(new)) for key, new in after.items() if new != before[key]]
    report.entities, report.communities = len(before), len(set(communities))
    report.scored = len(changed)
    if not dry_run:
        _annotate(graph, changed)
    return after


def _fade(
    graph: Graph, report: Consolidated, now: datetime, has_archive: bool, dry_run: bool
) -> None:
    weakened, faded = [], []
    for entry in facts.every(graph.operator, graph.namespace, layout.EPISODES):
        if episode := facts.episode_of(entry):
            report.episodes += 1
            idle_days = facts.wear_of(entry).idle_days(entry.written_at, now)
            if decay.strength(episode.importance, episode.recalls, idle_days) < episode.strength:
                weakened.append((entry.key, {"slept_at": now.isoformat()}))
            if _has_faded(entry, now):
                faded.append(entry.key)
    report.decayed = len(weakened)
    if not dry_run:
        _annotate(graph, weakened)
    if not has_archive:
        report.kept = len(faded)
    elif dry_run:
        report.archived = len(faded)
    else:
        report.archived = sum(_archive(graph, k, now) for k in _batches(faded, _ARCHIVED_AT_ONCE))


def _has_faded(entry: Entry, now: datetime) -> bool:
    story, wear = facts.shaped(entry.value, Story), facts.wear_of(entry)
    idle_days = wear.idle_days(entry.written_at, now)
    if story is None or entry.dispute or entry.pending or idle_days < decay.GRACE_DAYS:
        return False
    return decay.strength(story.importance, wear.recalls, idle_days) < decay.THRESHOLD


def _archive(graph: Graph, keys: Sequence[str], now: datetime) -> int:
    """Archive those of these episodes that are still faded, and count them.

    An agent may have recalled or rewritten one while the cycle ran.
    """
    operator, namespace, _ = graph
    current = operator.entries(namespace, keys=keys, peek=True)
    faded = {entry.key: entry for entry in current if _has_faded(entry, now)}
    versions = {key: entry.version for key, entry in faded.items()}
    ended = operator.expire(namespace, versions, sweep=True)
    stories = ((key, facts.shaped(faded[key].value, Story)) for key in ended)
    pointers = [pointer for key, story in stories if story for pointer in story.pointers(key)]
    operator.expire(namespace, pointers, sweep=True)
    return len(ended)


def _annotate(graph: Graph, annotations: Sequence[tuple[str, dict[str, Any]]]) -> None:
    for some in _batches(annotations, _ANNOTATED_AT_ONCE):
        graph.operator.annotate(graph.namespace, dict(some))


def _batches(items: Sequence[T], size: int) -> Iterator[Sequence[T]]:
    return (items[start : start + size] for start in range(0, len(items), size))
