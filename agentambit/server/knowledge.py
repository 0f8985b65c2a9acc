"""The briefing, the sleep cycle and the graph explorer, for operators."""

from __future__ import annotations

from typing import Annotated

from msgspec import Meta, Struct

from agentambit.knowledge import Consolidated, Recalled, briefing, consolidate, search, stats
from agentambit.knowledge.briefing import Briefing, Issued
from agentambit.knowledge.stats import GraphStats
from agentambit.server.endpoints import Call
from agentambit.server.failures import NotFound
from agentambit.server.routing import Server


def add_to(server: Server) -> None:
    server.route("GET", "/briefing/issued", read_issued_briefing)
    server.route("POST", "/briefing/trigger", trigger_briefing)
    server.route("POST", "/consolidation/trigger", trigger_consolidation)
    server.route("GET", "/graph/stats", read_graph_stats)
    server.route("GET", "/graph/neighbourhood", read_neighbourhood)


class ConsolidationQuery(Struct, forbid_unknown_fields=True):
    namespace: str | None = None
    dry_run: bool = False


class StatsQuery(Struct, forbid_unknown_fields=True):
    namespace: str | None = None
    scope: str | None = None


class NeighbourhoodQuery(Struct, forbid_unknown_fields=True):
    namespace: str
    scope: str = ""
    q: str = ""
    limit: Annotated[int, Meta(ge=1, le=200)] = 40


class GraphTotals(Struct):
    entities: int
    relations: int
    episodes: int
    communities: int
    graphs: list[GraphStats]


def read_issued_briefing(call: Call) -> Issued:
    """Read the text of the briefing that was last issued, by the scheduler or by a trigger."""
    issued = briefing.last_issued(call.workspace)
    if issued is None:
        raise NotFound("no briefing has been issued in the last two days")
    return issued


def trigger_briefing(call: Call) -> Briefing:
    """Issue a briefing now."""
    return briefing.issue(call.workspace)


def trigger_consolidation(call: Call, query: ConsolidationQuery) -> list[Consolidated]:
    """Run the sleep cycle now, and answer when it is done."""
    return consolidate(call.workspace, query.namespace, dry_run=query.dry_run)


def read_graph_stats(call: Call, query: StatsQuery) -> GraphTotals:
    """Count the entities, relations, episodes and communities of each graph, and in total."""
    graphs = stats.graphs(call.workspace, call.bearer.token.name, query.namespace)
    found = [stats.stats(graph) for graph in graphs if query.scope in (None, graph.scope)]
    return GraphTotals(
        sum(each.entities for each in found),
        sum(each.relations for each in found),
        sum(each.episodes for each in found),
        sum(each.communities for each in found),
        found,
    )


def read_neighbourhood(call: Call, query: NeighbourhoodQuery) -> Recalled:
    """List up to `limit` entities of a scope, around those that `q` finds or the most important."""
    call.workspace.config.rule(query.namespace)
    viewer = call.workspace.operator(call.bearer.token.name, query.scope)
    return search.neighbourhood(viewer, query.namespace, query.q, query.limit)
