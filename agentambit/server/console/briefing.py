"""The briefing, from what the server keeps current, and the jobs that a person can start."""

from __future__ import annotations

import threading
from collections import defaultdict
from collections.abc import Callable
from datetime import datetime, timedelta
from math import inf
from time import monotonic
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from agentambit.client.entry import current_entry
from agentambit.client.workspace import Workspace
from agentambit.knowledge import briefing, consolidate, layout, stats
from agentambit.knowledge.briefing import MAX_LISTED, RECENT, Briefing, Highlight, Overview, Totals
from agentambit.knowledge.stats import GraphStats
from agentambit.model.names import Scope, digest, new_id
from agentambit.server.console.filters import Search, names_of
from agentambit.server.console.live import Live, deadline
from agentambit.server.console.paging import PageQuery, Slice
from agentambit.server.endpoints import Call
from agentambit.server.failures import NotFound
from agentambit.server.memory import IDEMPOTENCY_KEY

_MOST_GRAPHS = 6
_MOST_RUNS_KEPT = 100
_KEPT = timedelta(minutes=10)
"""How long a graph's figures stand with no event, since entries expire without one."""
_JOBS: dict[str, Callable[[Workspace], object]] = {"sleep": consolidate, "briefing": briefing.issue}


class BriefingQuery(Struct, forbid_unknown_fields=True):
    hours: float = 24


class StatsQuery(Struct, forbid_unknown_fields=True):
    namespace: str | None = None
    scope: str | None = None


class GraphsQuery(PageQuery, kw_only=True):
    search: str = ""


class GraphRow(Struct):
    id: str
    namespace: str
    scope: Scope


class GraphTotals(Struct):
    entities: int
    relations: int
    episodes: int
    communities: int
    graphs: list[GraphStats]


class Knowledge(Struct):
    overview: Overview
    """With only the first few graphs."""
    graphs: int
    issued_at: datetime | None
    caught_up: bool


class _Summary(NamedTuple):
    at: datetime
    stats: GraphStats
    episodes: list[Highlight]


class BriefingRoutes:
    def __init__(self, live: Live, workspace: Workspace) -> None:
        self._live, self._workspace = live, workspace
        self._lock = threading.Lock()
        self._summaries: dict[tuple[str, Scope], _Summary] = {}
        self._due: set[tuple[str, Scope]] = set()
        self._searched: set[str] = set()
        self._running: dict[str, threading.Lock] = defaultdict(threading.Lock)
        self._done: list[tuple[str, str]] = []

    def read_briefing(self, query: BriefingQuery) -> Briefing:
        """Read what needs a person now, with the violations of the last `hours`."""
        workspace, hours = self._workspace, query.hours
        if not 0 < hours <= RECENT / timedelta(hours=1):
            return briefing.compose(workspace, hours)
        known = self.read_overview()
        since, approvals = known.at - timedelta(hours=hours), workspace.approvals()
        records = [each.record for each in self._live.disputes()]
        records.sort(key=lambda record: record.head.written_at)
        across = [each.placed for each in self._live.contradictions()]
        across.sort(key=lambda each: each.contradiction.later.by.written_at)
        recent = [n for n, each in self._live.sightings().items() if each.violation.at >= since]
        return briefing.assemble(
            workspace,
            known,
            hours,
            approvals,
            [current_entry(record) for record in records[:MAX_LISTED]],
            list(filter(None, map(workspace.violation, recent[::-1][:MAX_LISTED]))),
            Totals(len(approvals), len(records) + len(across), len(recent)),
            across,
        )

    def read_overview(self) -> Overview:
        """Read the briefing's greeting, episodes and graphs, without its lists of open items."""
        while not self._live.catch_up():
            pass
        return self._overview(inf)[0]

    def read_knowledge(self) -> Knowledge:
        """Read the overview as the console shows it. While `caught_up` is false, ask again."""
        followed = self._live.catch_up()
        known, caught_up = self._overview(deadline())
        issued = briefing.last_issued(self._workspace)
        shown = replace(known, graphs=known.graphs[:_MOST_GRAPHS])
        issued_at = issued.at if issued else None
        return Knowledge(shown, len(known.graphs), issued_at, followed and caught_up)

    def list_graphs(self, query: GraphsQuery) -> Slice[GraphRow]:
        """List the scopes that have a graph, in every namespace."""
        followed = self._live.catch_up()
        known, caught_up = self._overview(deadline())
        if not (followed and caught_up):
            return Slice([], len(known.graphs), caught_up=False)
        search, ranked = Search(query.search), {}
        for each in known.graphs:
            if rank := search.rank(names_of(each.scope, each.namespace) if query.search else ""):
                ranked[f"{rank}{each.namespace} {each.scope}"] = each.namespace, each.scope
        return replace(query.page(ranked, lambda at: GraphRow(digest(*at), *at)), shown=None)

    def read_graph_stats(self, call: Call, query: StatsQuery) -> GraphTotals:
        """Count the entities, relations, episodes and communities of each graph, and in total."""
        if query.namespace is not None:
            call.workspace.config.rule(query.namespace)
        while not self._live.catch_up():
            pass
        # Every graph that was written to is counted again, and those that only aged as time allows.
        while not (known := self._overview(deadline()))[1]:
            pass
        found = [
            graph
            for graph in known[0].graphs
            if query.namespace in (None, graph.namespace) and query.scope in (None, graph.scope)
        ]
        return GraphTotals(
            sum(each.entities for each in found),
            sum(each.relations for each in found),
            sum(each.episodes for each in found),
            sum(each.communities for each in found),
            found,
        )

    def _overview(self, until: float) -> tuple[Overview, bool]:
        """Summarise again the graphs that have changed, and say whether there was time for all."""
        workspace = self._workspace
        now, declared = workspace.now(), workspace.config.namespaces
        with self._lock:
            self._due |= self._live.take_touched_graphs()
            for name in declared.keys() - self._searched:
                self._due.update((name, scope) for scope in workspace.scopes(name, layout.ROOT))
                self._searched.add(name)
            aged = [place for place, each in self._summaries.items() if now - each.at > _KEPT]
            for place in [*self._due, *aged]:
                self._summarise(*place, now)
                self._due.discard(place)
                if monotonic() > until:
                    break
            order = {name: at for at, name in enumerate(declared)}
            places = sorted((order[n], scope, n) for n, scope in self._summaries if n in order)
            found = [self._summaries[name, scope] for _, scope, name in places]
            episodes = [episode for each in found for episode in each.episodes]
            known = briefing.overview_of(workspace, [each.stats for each in found], episodes)
            return known, not self._due

    def _summarise(self, namespace: str, scope: Scope, now: datetime) -> None:
        operator = self._workspace.operator(briefing.BRIEFER, scope)
        is_declared = namespace in self._workspace.config.namespaces
        if is_declared and operator.entries(namespace, layout.ROOT, limit=1, peek=True).entries:
            graph = stats.Graph(operator, namespace, scope)
            episodes = briefing.highlights(graph, now - RECENT)
            self._summaries[namespace, scope] = _Summary(now, stats.stats(graph), episodes)
        else:
            self._summaries.pop((namespace, scope), None)

    def run_job(self, call: Call, job: str) -> None:
        """Run the `sleep` cycle or issue the `briefing`. A repeated `Idempotency-Key` does not."""
        if job not in _JOBS:
            raise NotFound(f"the jobs are {' and '.join(_JOBS)}")
        run = job, call.request.headers.get(IDEMPOTENCY_KEY) or new_id()
        with self._running[job]:
            if run not in self._done:
                _JOBS[job](self._workspace)
                self._done = [*self._done[-_MOST_RUNS_KEPT:], run]
