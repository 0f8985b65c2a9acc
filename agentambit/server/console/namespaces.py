"""Namespaces with their policy and their violations over time."""

from __future__ import annotations

from collections import Counter
from datetime import datetime, timedelta
from typing import Annotated, Literal

from msgspec import Meta, Struct

from agentambit.model.config import Dimension, Rule
from agentambit.query import parse_time
from agentambit.server.console.live import Live
from agentambit.server.endpoints import Call

_HOURS_PER_BAR = {"24h": 1, "7d": 6, "30d": 24}
Used = Literal["in this period", "earlier", "never"]


class ChartQuery(Struct, forbid_unknown_fields=True):
    period: Literal["24h", "7d", "30d"] = "7d"
    name: str | None = None
    utc_offset_min: Annotated[int, Meta(ge=-1440, le=1440)] = 0
    """Bars start on the viewer's hours and days."""


class NamespaceInfo(Struct):
    name: str
    rule: Rule
    divided_by: tuple[Dimension, ...]
    disputes: int
    bars: list[dict[str, int]]
    """Violations by type, and the events that are only `logged` or `repeated`."""
    used: Used


class NamespaceList(Struct):
    start: datetime
    """Of the first bar, which counts only what is within the period."""
    hours_per_bar: int
    namespaces: list[NamespaceInfo]
    counted: bool
    """False while the workspace is still being read, when the bars mean nothing."""


class NamespaceRoutes(Struct):
    live: Live

    def list_namespaces(self, call: Call, query: ChartQuery) -> NamespaceList:
        """List the namespaces, each with its violations counted by time and type."""
        live, now, rules = self.live, call.workspace.now(), call.workspace.config.namespaces
        if query.name is not None:
            rules = {query.name: call.workspace.config.rule(query.name)}
        counted = live.catch_up()
        with live.index.lock:
            counted &= live.index.catch_up(0)
            broken: list[tuple[str, datetime, str]] = [*live.index.unrecorded.values()]
            last_used = live.index.last_used.copy()
        violations = (each.violation for each in live.sightings().values())
        broken += ((each.namespace, each.at, each.type) for each in violations)

        since, step = parse_time(query.period, now), timedelta(hours=_HOURS_PER_BAR[query.period])
        local = since + timedelta(minutes=query.utc_offset_min)
        start = since - (local - local.replace(hour=0, minute=0, second=0, microsecond=0)) % step
        last = (now - start) // step
        disputes = Counter(each.record.address.namespace for each in live.disputes())
        disputes.update(each.placed.namespace for each in live.contradictions())
        infos = {}
        for name, rule in rules.items():
            at = last_used.get(name)
            used: Used = "never" if at is None else "earlier" if at < since else "in this period"
            bars: list[dict[str, int]] = [Counter() for _ in range(last + 1)]
            infos[name] = NamespaceInfo(name, rule, rule.dimensions, disputes[name], bars, used)
        for name, at, kind in broken:
            if name in infos and at >= since:
                infos[name].bars[min(last, (at - start) // step)][kind] += 1
        return NamespaceList(start, _HOURS_PER_BAR[query.period], list(infos.values()), counted)
