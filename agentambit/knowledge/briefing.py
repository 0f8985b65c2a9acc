"""The daily briefing for a workspace's owner. It needs no graph and no extra."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import msgspec
from msgspec import Struct

from agentambit.client.entry import Entry
from agentambit.client.workspace import Workspace
from agentambit.errors import InvalidInput
from agentambit.knowledge import sleep, stats
from agentambit.knowledge.exploring import title_of
from agentambit.knowledge.facts import Episode
from agentambit.knowledge.stats import GraphStats
from agentambit.model import Approval, Filter, Violation, describe
from agentambit.model.describe import counted
from agentambit.model.names import DERIVED, Scope
from agentambit.model.requests import Placed
from agentambit.model.values import printable, quote

MAX_LISTED = 50
MAX_HOURS = 24 * 366
_EPISODES = 10
RECENT = timedelta(days=7)
BRIEFER = "briefing"
_ISSUED = f"{DERIVED}-briefings"
_ISSUE_KEPT = timedelta(hours=48)


class Totals(Struct, frozen=True):
    approvals: int
    disputes: int
    violations: int


class Highlight(Struct, frozen=True):
    namespace: str
    scope: Scope
    episode: Episode


class Overview(Struct, frozen=True):
    """The part of a briefing that lists no approval, dispute or violation."""

    at: datetime
    owner: str | None
    timezone: str
    greeting: str
    episodes: list[Highlight]
    """The strongest of the last seven days, or of a briefing's hours if those are longer."""
    graphs: list[GraphStats]
    slept_at: datetime | None


class Briefing(Overview, frozen=True):
    """An overview with the approvals, disputes and violations.

    Each list is cut at 50, and `totals` counts them in full.
    """

    since: datetime
    headline: str
    approvals: list[Approval]
    disputes: list[Entry]
    violations: list[Violation]
    """Newest first."""
    totals: Totals
    issued_at: datetime | None
    contradictions: list[Placed] = []
    """The open ones, which `totals` counts among the disputes."""


class Issued(Struct, frozen=True):
    """A briefing's text, as it stood when the scheduler or a trigger issued it."""

    at: datetime
    lines: list[str]


def compose(ws: Workspace, hours: float = 24) -> Briefing:
    """Build a briefing on the workspace as it stands, with the violations of the last `hours`."""
    if not 0 < hours <= MAX_HOURS:
        raise InvalidInput(f"hours must be above 0 and at most {MAX_HOURS:,}, not {hours!r:.40}")
    known = overview(ws, hours)
    since = known.at - timedelta(hours=hours)
    approvals, disputes = ws.approvals(), ws.disputes()
    newest = deque(enumerate(ws.iter_violations(Filter(since=since)), 1), MAX_LISTED)
    across = [
        each
        for name, rule in ws.config.namespaces.items()
        for each in (ws.contradictions(name) if rule.compares_meaning else ())
        if each.contradiction.disputed
    ]
    totals = Totals(len(approvals), len(disputes) + len(across), newest[-1][0] if newest else 0)
    violations = [violation for _, violation in reversed(newest)]
    return assemble(ws, known, hours, approvals, disputes, violations, totals, across)


def assemble(
    ws: Workspace,
    known: Overview,
    hours: float,
    approvals: list[Approval],
    disputes: list[Entry],
    violations: list[Violation],
    totals: Totals,
    across: Sequence[Placed] = (),
) -> Briefing:
    """Make a briefing from an overview and the start of each list."""
    issued = last_issued(ws)
    return Briefing(
        **msgspec.structs.asdict(known),
        since=known.at - timedelta(hours=hours),
        headline=_headline(totals, hours),
        approvals=approvals[:MAX_LISTED],
        disputes=disputes[:MAX_LISTED],
        violations=violations,
        totals=totals,
        issued_at=issued.at if issued else None,
        contradictions=list(across[:MAX_LISTED]),
    )


def overview(ws: Workspace, hours: float = 24) -> Overview:
    graphs = list(stats.graphs(ws, BRIEFER))
    since = ws.now() - max(timedelta(hours=hours), RECENT)
    episodes = [each for graph in graphs for each in highlights(graph, since)]
    return overview_of(ws, [stats.stats(graph) for graph in graphs], episodes)


def highlights(graph: stats.Graph, since: datetime) -> list[Highlight]:
    strongest = stats.strongest_episodes(graph, since, _EPISODES)
    return [Highlight(graph.namespace, graph.scope, episode) for episode in strongest]


def overview_of(ws: Workspace, graphs: list[GraphStats], episodes: list[Highlight]) -> Overview:
    now, schedule = ws.now(), ws.config.schedule
    return Overview(
        now,
        schedule.owner,
        schedule.timezone,
        _greeting(now.astimezone(ZoneInfo(schedule.timezone)).hour, schedule.owner),
        sorted(episodes, key=lambda each: (-each.episode.strength, each.episode.id))[:_EPISODES],
        graphs,
        sleep.last_slept(ws),
    )


def issue(ws: Workspace) -> Briefing:
    """Compose a briefing, and keep its text for two days."""
    briefing = compose(ws)
    briefing = msgspec.structs.replace(briefing, issued_at=briefing.at)
    text = msgspec.to_builtins(Issued(briefing.at, list(lines(briefing))))
    # A key for each, since a key's older versions would outlive its lifetime.
    path = f"{_ISSUED}/{briefing.at.isoformat()}"
    ws.operator(BRIEFER).set(path, text, ttl_sec=_ISSUE_KEPT.total_seconds())
    return briefing


def last_issued(ws: Workspace) -> Issued | None:
    newest = ws.operator(BRIEFER).entries(_ISSUED, newest_first=True, limit=1)
    return next((msgspec.convert(entry.value, Issued) for entry in newest), None)


def _greeting(hour: int, owner: str | None) -> str:
    part = "morning" if hour < 12 else "afternoon" if hour < 18 else "evening"
    return f"Good {part}, {owner}." if owner else f"Good {part}."


def _headline(totals: Totals, hours: float) -> str:
    waiting = [
        *([counted(totals.approvals, "approval")] if totals.approvals else []),
        *([counted(totals.disputes, "dispute")] if totals.disputes else []),
    ]
    first = f"Waiting for you: {' and '.join(waiting)}." if waiting else "Nothing needs you."
    count = counted(totals.violations, "violation") if totals.violations else "No violations"
    return f"{first} {count} in the last {'hour' if hours == 1 else f'{hours:g} hours'}."


def lines(briefing: Briefing) -> Iterator[str]:
    """The briefing as text, in the owner's time zone. Stored text cannot add a line."""
    return map(printable, _lines(briefing))


def _lines(briefing: Briefing) -> Iterator[str]:
    def when(time: datetime) -> str:
        return f"{time.astimezone(ZoneInfo(briefing.timezone)):%a %d %b %H:%M}"

    totals = briefing.totals
    yield f"{briefing.greeting} It is {when(briefing.at)} ({briefing.timezone})."
    yield briefing.headline
    yield from _section(
        "Pending approvals",
        [
            f"{each.id}  {each.agent_id}, {when(each.requested_at)}: {quote(each.text, 500)}"
            for each in briefing.approvals
        ],
        totals.approvals,
        "Decide with `ambit approvals approve ID` or `ambit approvals reject ID`.",
    )
    disputes = [*map(_dispute, briefing.disputes), *map(_contradiction, briefing.contradictions)]
    yield from _section("Open disputes", disputes, totals.disputes)
    violations = [f"{when(each.at)}  {describe.line(each)}" for each in briefing.violations]
    yield from _section("Violations", violations, totals.violations)
    episodes = [
        f"{when(each.episode.timestamp)}  {quote(each.episode.text, 500)} "
        f"({each.episode.agent_id}, in {stats.place(each.namespace, each.scope)})"
        for each in briefing.episodes
    ]
    yield from _section("Important recent episodes", episodes, len(episodes))
    slept = f"Last sleep cycle: {when(briefing.slept_at) if briefing.slept_at else 'none yet'}."
    graphs = [str(each) for each in briefing.graphs[:MAX_LISTED]]
    yield from _section("Graphs", graphs, len(briefing.graphs), slept)


def _section(title: str, items: Sequence[str], total: int, footer: str = "") -> Iterator[str]:
    if items:
        more = f"and {total - len(items):,} more" if total > len(items) else ""
        yield from ("", f"{title} ({total:,})")
        yield from (f"  {line}" for line in (*items, more, footer) if line)


def _contradiction(placed: Placed) -> str:
    return "; ".join(
        f"{side.by.agent_id} says {quote(side.text, 500)} "
        f"in {stats.place(f'{placed.namespace}/{side.key}', placed.scope)}"
        for side in (placed.contradiction.earlier, placed.contradiction.later)
    )


def _dispute(entry: Entry) -> str:
    said = (
        [*zip(entry.dispute.claims, entry.dispute.excerpts(), strict=True)] if entry.dispute else []
    )
    sides = "; ".join(f"{claim.agent_id} says {text}" for claim, text in said[-5:])
    about = f"{quote(title, 240)} in " if (title := title_of(entry)) else ""
    return f"{about}{stats.place(entry.path, entry.scope)}: {sides}"
