"""`ambit plan` and `ambit suggest`."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from datetime import datetime

import click

from agentambit import rollout
from agentambit.cli.exits import Exit, fail
from agentambit.cli.options import json_option, open_workspace, time_option, workspace_options
from agentambit.cli.output import counted, json_array, say, tell, working
from agentambit.rollout import Change, Effect, Plan
from agentambit.rollout.suggestions import ENOUGH

_HEADINGS = {
    Effect.REFUSED: "Newly refused",
    Effect.HELD: "Newly held",
    Effect.REPORTED: "Newly reported",
    Effect.QUIET: "Would go quiet",
    Effect.OTHER: "Quiet, with another outcome",
    Effect.UNKNOWN: "Unknown",
}
_CAVEAT = (
    "Each operation is judged against history as it happened: a write that would have been",
    "refused is still there for the operations after it, and no agent reacts or tries again.",
)
_MOST_NAMES = 5


@click.command()
@click.argument("file", required=False)
@click.option(
    "--set",
    "settings",
    multiple=True,
    metavar="NAMESPACE.OPTION=VALUE",
    help="Change one option. NAMESPACE/PATTERN.OPTION=VALUE is for some keys. Repeatable.",
)
@time_option()
@json_option
@click.option(
    "--check",
    is_flag=True,
    help="Exit 3 if anything would newly be refused or held, and 1 if there is no evidence.",
)
@workspace_options
def plan(
    file: str | None, settings: tuple[str, ...], since: datetime | None, as_json: bool, check: bool
) -> None:
    """Replay the audit under another policy, and show what would have gone otherwise.

    The policy is FILE, or the one in force with --set, or else the workspace's ambit.yaml. It is
    compared with how each operation really ended. Nothing is changed.

    \b
      ambit plan --set market.on_contention=block --since 7d
    """
    ws, made = open_workspace(), list[Plan]()
    with _reading() as progress:
        if as_json:
            done = made.append if check else None
            json_array(
                rollout.changes(
                    ws, file, settings=settings, since=since, progress=progress, done=done
                )
            )
        else:
            made.append(rollout.plan(ws, file, settings=settings, since=since, progress=progress))
    if not as_json:
        say(*_report(made[0]))
    if check:
        _check(made[0])


def _check(found: Plan) -> None:
    if stopped := found.count(Effect.REFUSED, Effect.HELD):
        fail(Exit.REFUSED, f"{counted(stopped, 'operation')} would newly be refused or held")
    if not found.operations:
        fail(Exit.NOT_FOUND, "no evidence: the audit has no operation in this period")
    if names := ", ".join(found.unjudged):
        fail(Exit.NOT_FOUND, f"no evidence: the outcome of every operation in {names} is unknown")


@click.command()
@time_option()
@click.option("--write", metavar="FILE", help="Make the changes in FILE, keeping its comments.")
@json_option
@workspace_options
def suggest(since: datetime | None, write: str | None, as_json: bool) -> None:
    """Propose changes to the policy, each with its evidence and its plan.

    A new FILE starts as a copy of ambit.yaml. Without --write nothing is changed.
    """
    with _reading() as progress:
        advice = rollout.suggest(open_workspace(), since=since, write=write, progress=progress)
    if as_json:
        json_array(advice.suggestions)
    for each in () if as_json else advice.suggestions:
        say(
            f"{each.namespace}: {each.title}",
            *_labelled("set", map(str, each.settings)),
            *_labelled("evidence", each.evidence),
            *_labelled("plan", [_summary(each.plan)]),
            "",
        )
    note = tell if as_json else say
    if advice.too_old:
        note(f"Left out: {counted(advice.too_old, 'operation')} that an older release recorded.")
    if advice.too_little or not advice.operations:
        counts = ", ".join(f"{name} has {count:,}" for name, count in advice.too_little.items())
        note(f"Too little traffic, under {ENOUGH} operations: {counts or 'no namespace has any'}.")
    if advice.suggestions and not as_json:
        say(*_CAVEAT)
    elif not advice.suggestions:
        note("Nothing to suggest.")
    if write is not None:
        note(f"{write} has {counted(len(advice.suggestions), 'suggestion')} applied.")
    elif advice.suggestions and not as_json:
        say("Nothing was changed. To make these changes in a file, add --write FILE.")


@contextmanager
def _reading() -> Iterator[Callable[[int], object]]:
    with working("Reading the audit") as update:
        yield lambda count: update(counted(count, "event"))


def _report(found: Plan) -> Iterator[str]:
    period = f"since {found.since:%Y-%m-%d %H:%M} UTC" if found.since else "in the whole audit"
    yield f"Proposed: {found.policy}"
    yield f"Compared with: how {counted(found.operations, 'operation')} {period} really ended"
    for group in found.groups:
        yield ""
        yield f"{_HEADINGS[group.effect]} in {group.namespace}: {group.count:,}"
        for label, counts in (
            ("keys", group.keys),
            ("agents", group.agents),
            ("why", group.reasons),
        ):
            yield from _labelled(label, [_commonest(counts)] if counts else ())
        yield from _labelled("such as", map(_example, group.examples))
    yield from ("", f"{_summary(found)}.", *found.notes, *_CAVEAT)


def _summary(found: Plan) -> str:
    counts = [(found.count(effect), heading.lower()) for effect, heading in _HEADINGS.items()]
    listed = "; ".join(f"{count:,} {heading}" for count, heading in counts if count)
    return listed or "Nothing would change"


def _commonest(counts: Mapping[str, int]) -> str:
    shown = [f"{name} ({count:,})" for name, count in counts.items()]
    return ", ".join(shown[:_MOST_NAMES] + ["..."] * (len(shown) > _MOST_NAMES))


def _example(change: Change) -> str:
    what = " ".join(filter(None, (change.agent_id, change.op, change.key)))
    return f"{change.at:%Y-%m-%d %H:%M:%S}  {what}: {change.was} -> {change.would_be}"


def _labelled(label: str, lines: Iterable[str]) -> Iterator[str]:
    for line in lines:
        yield f"  {label:<9} {line}"
        label = ""
