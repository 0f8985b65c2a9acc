"""`ambit disputes` and `ambit agreed`: list disputes, and test that a value has none."""

from __future__ import annotations

import shlex
from collections.abc import Iterator
from typing import Any

import click

from agentambit import Entry
from agentambit.cli import contradictions, filters
from agentambit.cli.entries import tell_notice
from agentambit.cli.exits import Exit, fail
from agentambit.cli.options import (
    acting_agent,
    comma_separated,
    given,
    identity_options,
    json_option,
    open_workspace,
    workspace_options,
)
from agentambit.cli.output import blocks, json_array, say_value, tell
from agentambit.model.describe import LOST_INCREMENT
from agentambit.model.excerpts import MOST_PARTS
from agentambit.model.names import scope_ids, split_path
from agentambit.model.values import quote


@click.command()
@filters.places_and_ids
@filters.period
@click.option("--limit", type=click.IntRange(0), metavar="N", help="The first N of each.")
@json_option
@workspace_options
def disputes(as_json: bool, limit: int | None, **options: Any) -> None:
    """Show every open dispute, with each agent's claim, and every open contradiction.

    An id matches any claim, and the period the newest. --json lists the disputes.
    `ambit scan --json` lists the contradictions.
    """
    ws, query = open_workspace(), filters.query_of(**options)
    entries = query.disputes(ws)[:limit]
    if as_json:
        json_array(entries)
        return
    matching = query.narrowed(ws)
    compared = [name for name, rule in ws.config.namespaces.items() if rule.compares_meaning]
    placed = (each for name in compared for each in ws.contradictions(name))
    across = [each for each in placed if each.contradiction.disputed and each.matches(matching)][
        :limit
    ]
    blocks([*map(contradictions.block, across), *map(_block, entries)], "No open disputes.")
    if across:
        tell("", *contradictions.dismissing(across))
    if entries:
        tell("", f"To settle the last one: {_settling(entries[-1])}")
        tell("For another value, give that in place of --claim. --json shows each claim whole.")


def _settling(entry: Entry) -> str:
    """Return the command that resolves a dispute, with the ids that select its scope."""
    words = ["ambit", "resolve", entry.path, "--claim", "VERSION", "--operator"]
    for by, name in scope_ids(entry.scope).items():
        words += [f"--{by}", name] if name else []
    return shlex.join([*words, "--expected-version", str(entry.version), "--reason", "WHY"])


def _block(entry: Entry) -> Iterator[str]:
    yield f"DISPUTE {entry.path}" + (f" ({entry.scope})" if entry.scope else "")
    if entry.dispute:
        for claim, text in zip(entry.dispute.claims, entry.dispute.excerpts(), strict=True):
            when = f"{claim.written_at:%Y-%m-%d %H:%M:%S}"
            yield f"  {claim.agent_id} @ {when} (version {claim.version}) → {text}"
        if not entry.dispute.parts:
            yield f"  equal: {LOST_INCREMENT}"
        elif places := [place for place in entry.dispute.parts if place]:
            rest = " and more" if len(places) > MOST_PARTS else ""
            yield f"  in dispute: {'; '.join(places[:MOST_PARTS])}{rest}"


@click.command()
@click.argument("path")
@click.option(
    "--agents",
    multiple=True,
    metavar="A,B",
    callback=comma_separated,
    help="Each of these must have the value as its latest write.",
)
@identity_options
@workspace_options
def agreed(path: str, agents: tuple[str, ...]) -> None:
    """Print the value at PATH and exit 0, only if there is one and nobody disputes it.

    Otherwise say why and exit 1. Without --agent, this reads as an operator.
    """
    namespace, _ = split_path(path)
    reader = acting_agent(open_workspace(), namespace, operator=given("agent") is None)
    entry = reader.read(path, own_scope_only=True)
    if entry is None:
        fail(Exit.NOT_FOUND, f"not agreed: there is no value at {quote(path)}")
    tell_notice(entry)
    if entry.dispute or any(each.disputed for each in entry.contradictions):
        fail(Exit.NOT_FOUND, f"not agreed: {quote(path)} is disputed")
    if entry.pending:
        fail(Exit.NOT_FOUND, f"not agreed: a change to {quote(path)} is waiting for approval")
    if silent := [quote(name) for name in agents if name not in entry.claimed_by]:
        fail(Exit.NOT_FOUND, f"not agreed: no claim to this value from {', '.join(silent)}")
    say_value(entry.value)
