"""`ambit trace`, `seal`, `verify` and `erase`."""

from __future__ import annotations

import sys
from functools import partial

import click

from agentambit import InvalidInput
from agentambit.cli.exits import Exit, fail
from agentambit.cli.options import open_workspace, os_user, workspace_options
from agentambit.cli.output import counted, json_text, say, tell, working
from agentambit.model.requests import Erased

_MOST_LISTED = 20


@click.command()
@click.argument("target", metavar="VIOLATION_ID|PATH")
@click.option("--json", "as_json", is_flag=True, help="Print the tree as one JSON object.")
@workspace_options
def trace(target: str, as_json: bool) -> None:
    """Show who read a value, whether they were told, and what they wrote after reading it.

    The chain is inferred from the order of events in each session, so it shows what may have been
    built on the value, and not what caused what.
    """
    ws = open_workspace()
    with working("Tracing"):
        found = ws.trace(target)
    say(*([json_text(found)] if as_json else found.lines()))
    if not found.writes and found.violation is None:
        fail(Exit.NOT_FOUND, f"nothing has been written to {target}")


@click.command()
@workspace_options
def seal() -> None:
    """Close the audit so far into a hash chain, and print a digest to keep somewhere else."""
    ws = open_workspace()
    with working("Sealing"):
        newest = ws.seal()
    if newest is None:
        fail(Exit.NOT_FOUND, "the audit is empty, so there is nothing to seal")
    say(newest.digest)
    tell(f"Sealed {counted(newest.last, 'event')}. Keep this for `ambit verify --against`.")


@click.command()
@click.option("--against", metavar="DIGEST", help="One that `ambit seal` printed earlier.")
@workspace_options
def verify(against: str | None) -> None:
    """Check the audit against its seals. Exits 4, naming the first range that was altered.

    Whoever can rewrite the audit can rewrite the seals too: --against catches that.
    """
    ws = open_workspace()
    with working("Verifying"):
        verified = ws.verify(against)
    if verified.problem:
        fail(Exit.UNAVAILABLE, verified.problem)
    if verified.digest is None:
        say("Nothing is sealed yet: run `ambit seal`")
    else:
        say(f"OK: {counted(verified.events, 'sealed event')} unchanged, up to {verified.digest}")


@click.command()
@click.argument("path", required=False)
@click.option("--user", metavar="ID", help="What is stored or was written for this user.")
@click.option("--project", metavar="ID", help="What is stored or was written for this project.")
@click.option("--by", metavar="NAME", help="Who is erasing.  [the system's user]")
@click.option("--yes", is_flag=True, help="Do not ask.")
@workspace_options
def erase(
    path: str | None, user: str | None, project: str | None, by: str | None, yes: bool
) -> None:
    """Remove a user's, a project's or a key's values for good. Given together, all must match.

    Keys and ids stay in the audit, with a record of the erasure.
    """
    if path is user is project is None:
        raise InvalidInput("name what to erase: --user, --project or a path")
    run = partial(
        open_workspace().erase, path, user_id=user, project_id=project, by=by or os_user()
    )
    if not yes:
        with working("Looking"):
            planned = run(dry_run=True)
        _show(planned, "Would erase")
        if not (planned or planned.unreadable):
            fail(Exit.NOT_FOUND, "there is nothing to erase")
        tell("This cannot be undone. Erase them? [y/N]")
        if sys.stdin.readline().strip().lower() not in ("y", "yes"):
            fail(Exit.NOT_FOUND, "nothing was erased; --yes skips the question")
    with working("Erasing"):
        erased = run()
    _show(erased, "Erased")
    if erased.unreadable:
        fail(
            Exit.UNAVAILABLE,
            "some data could not be examined: repair or remove it, then erase again",
        )


def _show(erased: Erased, verb: str) -> None:
    counts = (
        counted(len(erased.entries), "entry", "entries"),
        counted(erased.archived, "archived entry", "archived entries"),
        counted(erased.violations, "violation"),
        counted(erased.approvals, "approval"),
        counted(erased.spooled, "spooled commit"),
    )
    say(f"{verb} values from {', '.join(counts[:-1])} and {counts[-1]}")
    for entry in erased.entries[:_MOST_LISTED]:
        scope = f" [{entry.address.scope}]" if entry.address.scope else ""
        rest = "" if entry.whole else "; others' versions stay"
        say(f"  {entry.address.path}{scope}: {counted(entry.versions, 'version')}{rest}")
    if len(erased.entries) > _MOST_LISTED:
        say(f"  and {len(erased.entries) - _MOST_LISTED:,} more")
    if erased.retractions:
        say(f"  and the reason of {counted(erased.retractions, 'retraction')}")
    if erased.old_stores:
        say(f"  and from {counted(erased.old_stores, 'store')} that a migration left")
    say(*(f"NOT EXAMINED: {where}" for where in erased.unreadable))
