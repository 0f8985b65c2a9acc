"""Each graph's size and strongest episodes, counted again only when that graph has changed."""

from __future__ import annotations

import threading
from datetime import datetime, timedelta
from typing import NamedTuple

from agentambit import Filter, InvalidInput, Op, Workspace
from agentambit.knowledge import layout, stats
from agentambit.knowledge.facts import Episode
from agentambit.knowledge.stats import Graph, GraphStats
from agentambit.model import LANDED
from agentambit.model.names import Scope

EPISODES = 10
RECENT = timedelta(days=7)
_COUNTER = "briefing"
_TRUSTED_FOR = timedelta(minutes=1)  # an entry can expire without any event
_CHANGING = frozenset({Op.WRITE, Op.DELETE, Op.ANNOTATE, Op.EXPIRE, Op.ARCHIVE})


class Counted(NamedTuple):
    stats: GraphStats
    episodes: list[Episode]


class Census:
    """Counts a workspace's graphs, and follows the audit to keep the counts current."""

    def __init__(self, ws: Workspace, recent: timedelta = RECENT) -> None:
        self._ws, self._recent = ws, recent
        self._lock = threading.Lock()
        self._counted: dict[tuple[str, Scope], Counted] = {}
        self._cursor = ""
        self._basis: tuple[datetime, object] | None = None
        """When everything was last counted, and under which rules."""

    def graphs(self) -> list[Counted]:
        ws = self._ws
        with self._lock:
            now, rules, end = ws.now(), ws.config.namespaces, ws.audit_end()
            changed = self._changed(now, rules)
            if changed is None:
                self._basis, self._counted = None, {}
                graphs = list(stats.graphs(ws, _COUNTER))
            else:
                graphs = [Graph(ws.operator(_COUNTER, scope), n, scope) for n, scope in changed]
            for graph in graphs:
                self._count(graph, now)
            self._cursor, self._basis = end, self._basis or (now, rules)
            return [self._counted[place] for place in sorted(self._counted)]

    def _changed(self, now: datetime, rules: object) -> set[tuple[str, Scope]] | None:
        """The graphs that have changed, or None if any may have."""
        at, under = self._basis or (now, None)
        if under != rules or not at <= now < at + _TRUSTED_FOR:
            return None
        changed = set()
        try:
            for event in self._ws.events(self._cursor, Filter(ops=_CHANGING | {Op.ERASE})):
                if event.op is Op.ERASE:
                    return None
                keys = (event.versions or ()) if event.key is None else (event.key,)
                if event.outcome in LANDED and any(key.startswith(layout.ROOT) for key in keys):
                    changed.add((event.namespace, event.scope or ""))
        except InvalidInput:  # the store was restored from a backup
            return None
        return changed

    def _count(self, graph: Graph, now: datetime) -> None:
        operator, namespace, scope = graph
        if operator.entries(namespace, layout.ROOT, limit=1, peek=True).entries:
            episodes = stats.strongest_episodes(graph, now - self._recent, EPISODES)
            self._counted[namespace, scope] = Counted(stats.stats(graph), episodes)
        else:
            self._counted.pop((namespace, scope), None)
