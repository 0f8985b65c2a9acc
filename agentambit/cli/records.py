"""`ambit audit`, `violations`, `query` and `watch`."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable, Iterable, Iterator
from itertools import islice, repeat, starmap
from operator import attrgetter, itemgetter
from typing import Any

import click
from msgspec.structs import asdict

from agentambit import Event, InvalidInput, Violation, Workspace
from agentambit.audit.follow import follow
from agentambit.cli.exits import Exit, fail
from agentambit.cli.filters import IDS, operations, period, places_and_ids, query_of, types
from agentambit.cli.options import (
    comma_separated,
    json_option,
    open_workspace,
    together,
    workspace_options,
)
from agentambit.cli.output import (
    blocks,
    csv_table,
    json_array,
    json_text,
    progress,
    say,
    table,
    tell,
)
from agentambit.model import describe
from agentambit.query import Field, Query, count_by, fields

_POLL_SEC = 0.2
_EVENT_COLUMNS = (
    "at", "op", "outcome", "namespace", "key", "version", *IDS, "told", "violation", "trace_id",
)  # fmt: skip
_VIOLATION_COLUMNS = ("at", "type", "reason", "action", "policy", "namespace", "key", "id")
_REPEAT_COLUMNS = ("repeats", "repeat_projects", "last_repeat_at")


_period_and_format = together(
    period,
    click.option("--limit", type=click.IntRange(0, 2**62), metavar="N", help="The first N rows."),
    json_option,
    click.option("--csv", "as_csv", is_flag=True, help="Print CSV."),
    click.option("--federated", is_flag=True, help="Also ask the workspaces under `federation`."),
    workspace_options,
)


@click.command()
@places_and_ids
@operations
@types
@_period_and_format
def violations(**options: Any) -> None:
    """Show violations, oldest first. An id matches any party to one."""
    _answer(violations=True, **options)


@click.command()
@places_and_ids
@operations
@_period_and_format
def audit(**options: Any) -> None:
    """List every read and write, oldest first. The audit holds no values."""
    _answer(**options)


@click.command()
@click.option("--violations", is_flag=True, help="Ask about violations instead of events.")
@click.option(
    "--group-by",
    multiple=True,
    metavar="A,B",
    callback=comma_separated,
    help="Count by agent, project, session, user, namespace, key, op, outcome, policy, day or "
    "hour; violations also by type and reason.",
)
@places_and_ids
@operations
@types
@_period_and_format
def query(**options: Any) -> None:
    """Filter the audit or the violations, and count them.

    \b
    Who wrote to market-state most often in the last 30 days without contention?
      ambit query --namespace market-state --op write --outcome ok --since 30d --group-by agent
    """
    _answer(**options)


@click.command()
@places_and_ids
@operations
@types
@click.option("--json", "as_json", is_flag=True, help="Print a JSON object per line.")
@workspace_options
def watch(as_json: bool, **filters: Any) -> None:
    """Show violations as they happen, in any process, until Ctrl-C."""
    question = query_of(violations=True, **filters)
    ws = open_workspace()
    for namespace in question.matching.namespaces or ():
        ws.known(namespace)
    cursor: str | None = ws.audit_end()
    tell(f"Watching {ws.location} for violations. Ctrl-C stops.")
    previous = None
    while True:
        for event, violation in follow(ws, cursor):
            cursor = event.cursor
            if violation is None or violation.id == previous:  # one commit, several events
                continue
            previous = violation.id
            if question.admits(violation):
                say(*([json_text(violation)] if as_json else [*describe.block(violation), ""]))
                sys.stdout.flush()
        time.sleep(_POLL_SEC)


Rows = Iterable[tuple[str, Any]]
"""Events or violations, each with its workspace's label."""


def _answer(
    as_json: bool,
    as_csv: bool,
    limit: int | None,
    federated: bool,
    group_by: tuple[str, ...] = (),
    **filters: Any,
) -> None:
    """Run the query that the options describe, and print it in the chosen format."""
    if as_json and as_csv:
        raise InvalidInput("use --json or --csv, not both")
    question = query_of(**filters)
    ws = open_workspace()
    namespace, slash, rest = (question.matching.key or "").partition("/")
    if slash and not question.matching.namespaces and namespace in ws.config.namespaces:
        tell(f"--key is not a path: did you mean --namespace {namespace} --key {rest}?")
    for name in IDS:
        if "," in (filters[name] or ""):
            tell(f"--{name.removesuffix('_id')} takes one id, so its comma is part of that id.")
    members = {"": ws}
    silent: dict[str, str] = {}
    rows: Rows
    if federated:
        from agentambit.query.federation import Federation

        federation = click.get_current_context().with_resource(Federation(ws))
        rows, members, silent = federation.run(question), federation.members, federation.silent
    else:
        rows = zip(repeat(""), question.run(ws))
    # A spinner would get between rows on a screen, so it is for counts and for files.
    if group_by or (not sys.stdout.isatty() and sys.stdout.seekable()):
        rows = progress(rows, "Reading")
    label = ("workspace",) if federated else ()
    if group_by:
        answering = {name: member for name, member in members.items() if name not in silent}
        groups = _counted(group_by, label, answering, question, rows)[:limit]
        _print_groups(groups, tuple(dict.fromkeys((*label, *group_by, "count"))), as_json, as_csv)
    elif question.violations:
        _print_violations(islice(rows, limit), label, as_json, as_csv)
    else:
        _print_events(islice(rows, limit), label, as_json, as_csv)
    if silent:
        fail(Exit.UNAVAILABLE, "; ".join(f"{n} did not answer: {why}" for n, why in silent.items()))


def _counted(
    group_by: tuple[str, ...],
    label: tuple[str, ...],
    members: dict[str, Workspace],
    question: Query,
    rows: Rows,
) -> list[dict[str, object]]:
    # A namespace's policy is looked up in the workspace that the row came from.
    theirs = {name: fields(member, question) for name, member in members.items()}

    def field(name: str) -> Field:
        return lambda row: theirs[row[0]][name](row[1])

    known = {name: field(name) for each in theirs.values() for name in each}
    known |= dict.fromkeys(label, itemgetter(0))
    return count_by(tuple(dict.fromkeys((*label, *group_by))), known, rows)


def _print_groups(
    groups: list[dict[str, object]], headers: tuple[str, ...], as_json: bool, as_csv: bool
) -> None:
    rows = (list(group.values()) for group in groups)
    if as_json:
        json_array(groups)
    elif as_csv:
        csv_table(headers, rows)
    else:
        table(headers, rows, "Nothing matches.")


def _objects(rows: Rows) -> Iterator[dict[str, Any]]:
    return ({"workspace": name, **asdict(item)} if name else asdict(item) for name, item in rows)


def _cells(rows: Rows, cells: Callable[[Any], tuple[Any, ...]]) -> Iterator[tuple[Any, ...]]:
    return ((name, *cells(item)) if name else cells(item) for name, item in rows)


def _print_events(rows: Rows, label: tuple[str, ...], as_json: bool, as_csv: bool) -> None:
    if as_json:
        json_array(_objects(rows))
    elif as_csv:
        csv_table((*label, *_EVENT_COLUMNS), _cells(rows, attrgetter(*_EVENT_COLUMNS)))
    else:
        named = *IDS, "trace_id"
        cells = _cells(rows, lambda e: (e.at, e.op, e.outcome, _path(e), e.version, *_who(e)))
        headers = (*label, "time (utc)", "op", "outcome", "path", "version")
        table((*headers, *(name.removesuffix("_id") for name in named)), cells, "No events.")


def _who(event: Event) -> tuple[str | None, ...]:
    name = f"{event.agent_id} (operator)" if event.by_operator else event.agent_id
    return name, event.project_id, event.user_id, event.session_id, event.trace_id


def _path(event: Event) -> str:
    return event.namespace if event.key is None else f"{event.namespace}/{event.key}"


def _print_violations(rows: Rows, label: tuple[str, ...], as_json: bool, as_csv: bool) -> None:
    hints: dict[str | None, None] = {}
    own, ids = attrgetter(*_VIOLATION_COLUMNS), attrgetter(*IDS)

    def block(name: str, violation: Violation) -> list[str]:
        hints[describe.hint(violation)] = None
        return describe.block(violation) + ([f"  workspace: {name}"] if name else [])

    def cells(v: Violation) -> tuple[Any, ...]:
        others, again = ", ".join(party.agent_id for party in v.parties[:-1]), v.repeats
        repeats = (again.count, again.projects, again.latest_at) if again else (0, 0, None)
        return (*own(v), *ids(v.actor), others, *repeats, v.shadow)

    if as_json:
        json_array(_objects(rows))
    elif as_csv:
        headers = (*label, *_VIOLATION_COLUMNS, *IDS, "other_agents", *_REPEAT_COLUMNS, "shadow")
        csv_table(headers, _cells(rows, cells))
    else:
        blocks(starmap(block, rows), "No violations.")
        for hint in filter(None, hints):
            tell("", hint)
