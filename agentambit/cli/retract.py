"""`ambit retract`: take back what an agent, a session or one version wrote."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import click
from msgspec.structs import asdict

from agentambit import InvalidInput
from agentambit.cli.exits import Exit, fail
from agentambit.cli.options import open_workspace, os_user, time_option, workspace_options
from agentambit.cli.output import counted, json_array, json_text, say, table, tell, working
from agentambit.knowledge import layout
from agentambit.model import Address, Identity
from agentambit.model.retractions import Action, ChangedEntry, Retracted, Selection

_MOST_LISTED = 50
_since: Callable[[Any], Any] = time_option()
_ACTIONS = {
    Action.DELETED: "deleted, with no earlier value to go back to",
    Action.CLEANED: "the retracted parts come out, and others' edits stay",
    Action.FLAGGED: "retracted parts stay among others' edits, so readers are warned",
    Action.ITEMS: "its other items stay",
    Action.KEPT: "its value is a later one, and stays",
}


@click.command()
@click.argument("path", required=False)
@click.option("--version", type=int, metavar="N", help="With PATH: the version to take back.")
@click.option("--agent", "agent_id", metavar="ID", help="What this agent wrote.")
@click.option("--session", "session_id", metavar="ID", help="What was written in this session.")
@_since
@click.option("--project", "project_id", metavar="ID", help="Only for this project.")
@click.option("--user", "user_id", metavar="ID", help="Only for this user.")
@click.option("--reason", metavar="TEXT", help="Why. Agents in any scope may be shown it.")
@click.option("--undo", metavar="ID", help="Undo a retraction, sparing what was written since.")
@click.option("--clear", metavar="PATH|ID", help="End the notice on a key, or a retraction's all.")
@click.option("--list", "listing", is_flag=True, help="List the retractions.")
@click.option("--by", metavar="NAME", help="Who is retracting.  [the system's user]")
@click.option("--dry-run", is_flag=True, help="Only show what would happen.")
@click.option("--yes", is_flag=True, help="Do not ask.")
@click.option("--json", "as_json", is_flag=True, help="Print the outcome as JSON.")
@workspace_options
def retract(
    reason: str | None,
    undo: str | None,
    clear: str | None,
    listing: bool,
    by: str | None,
    dry_run: bool,
    yes: bool,
    as_json: bool,
    **selected: Any,
) -> None:
    """Take back what an agent or a session wrote, or one version of PATH.

    Each entry returns to its last sound value, and readers of what was written after reading a
    retracted version are told. It shows what it would do, and asks first.

    \b
      ambit retract --agent scout --since 2h --reason "read a poisoned page"
      ambit retract desk/price --version 7 --reason "wrong currency"
    """
    ids = {name: selected[name] for name in ("project_id", "user_id")}
    named = {name for name, value in selected.items() if value is not None}
    is_new = reason is not None or bool(named - (ids.keys() if clear is not None else set()))
    if is_new + (undo is not None) + (clear is not None) + listing > 1:
        raise InvalidInput("--undo, --clear and --list each stand alone")
    ws, by = open_workspace(), by or os_user()
    if listing:
        found = ws.retractions()
        rows = ((r.id, r.at, r.by, r.stage, _named(r.selection), r.reason) for r in found)
        if as_json:
            json_array(found)
        else:
            table(("id", "time (utc)", "by", "stage", "what", "reason"), rows, "No retractions.")
    elif clear is not None:
        if dry_run:
            raise InvalidInput("--clear has no dry run")
        if not (cleared := ws.clear_suspicion(clear, by=by, **ids)):
            fail(Exit.NOT_FOUND, "there is no such notice to clear")
        say(*([json_text(cleared)] if as_json else (f"Cleared {_place(at)}" for at in cleared)))
    elif undo is not None:
        _run(partial(ws.undo_retraction, undo, by=by), dry_run, yes, as_json, undoing=True)
    else:
        selection = Selection(**selected)
        if reason is None:
            raise InvalidInput("say why with --reason: readers are shown it")
        done = _run(partial(ws.retract, reason=reason, by=by, **selected), dry_run, yes, as_json)
        if not (done or done.id or any(selection.repeats(r.selection) for r in ws.retractions())):
            fail(Exit.NOT_FOUND, "check the spelling: no such write was ever retracted either")


def _run(
    run: Callable[..., Retracted], dry_run: bool, yes: bool, as_json: bool, undoing: bool = False
) -> Retracted:
    nothing = "it is undone already" if undoing else "no write matches that is not retracted yet"
    if dry_run or not yes:
        with working("Looking"):
            result = run(dry_run=True)
        if dry_run and as_json:
            say(json_text(result))
        elif result or result.id or result.unreadable:
            (tell if as_json else say)(*_lines(result, undoing, planned=True))
        if not (result or result.id):
            fail(Exit.UNAVAILABLE if result.unreadable else Exit.NOT_FOUND, nothing)
        if dry_run:
            return result
        if not sys.stdin.isatty():
            raise InvalidInput("nothing was changed: there is no terminal to ask on, so add --yes")
        tell("Go ahead? [y/N]")
        if sys.stdin.readline().strip().lower() not in ("y", "yes"):
            fail(Exit.NOT_FOUND, "nothing was changed")
    with working("Undoing" if undoing else "Retracting"):
        result = run()
    if as_json:
        say(json_text(result))
    elif result or result.id or result.unreadable:
        say(*_lines(result, undoing, planned=False))
    else:
        say(f"Nothing was changed: {nothing}.")
    if result.id and not undoing:
        tell(f"To undo it: ambit retract --undo {result.id}")
    if result.unreadable:
        fail(Exit.UNAVAILABLE, "some data was not reached: run this again once it is repaired")
    return result


def _lines(result: Retracted, undoing: bool, planned: bool) -> Iterator[str]:
    verbs = ("Put back", "Would put back") if undoing else ("Retracted", "Would retract")
    versions = counted(sum(len(each.versions) for each in result.entries), "version")
    yield f"{verbs[planned]} {versions} of {counted(len(result.entries), 'entry', 'entries')}"
    yield from _listed([_entry(each) for each in result.entries if _is_listed(each.address)])
    if suspects := [_place(each) for each in result.suspects if _is_listed(each)]:
        told = "Written after reading one, so their readers are told:"
        yield "Their readers are no longer told:" if undoing else told
        yield from _listed(suspects)
    if result.rejected:
        yield "Held writes that are rejected:"
        yield from _listed(result.rejected)
    if result.sessions:
        yield "These sessions read one, or what was built on one, and may need to be run again:"
        yield from _listed([_session(each) for each in result.sessions])
    if result.audit_pruned:
        yield "The audit does not go back to the first of them, so earlier readers are missing."
    yield from (f"NOT REACHED: {where}" for where in result.unreadable)


def _is_listed(address: Address) -> bool:
    """A graph has a pointer for every word, and those would hide its facts."""
    return not address.key.startswith(layout.INDEX)


def _session(reader: Identity) -> str:
    ids = {"session": reader.session_id, "project": reader.project_id, "user": reader.user_id}
    return f"{reader.agent_id} ({', '.join(f'{by} {n}' for by, n in ids.items() if n)})"


def _listed(lines: Sequence[str]) -> Iterator[str]:
    yield from (f"  {line}" for line in lines[:_MOST_LISTED])
    if len(lines) > _MOST_LISTED:
        yield f"  and {len(lines) - _MOST_LISTED:,} more: --json lists them all"


def _entry(entry: ChangedEntry) -> str:
    first, *rest = entry.versions
    versions = f"v{first}" + (f" and {len(rest):,} more" if rest else "")
    action = _ACTIONS.get(entry.action, f"back to the value of v{entry.restored_from}")
    return f"{_place(entry.address)} {versions}: {action}"


def _place(address: Address) -> str:
    return address.path + (f" [{address.scope}]" if address.scope else "")


def _named(selection: Selection) -> str:
    given = asdict(selection) | {"since": selection.since and f"{selection.since:%Y-%m-%d %H:%M}"}
    return ", ".join(f"{by.removesuffix('_id')} {name}" for by, name in given.items() if name)
