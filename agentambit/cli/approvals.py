"""`ambit approvals`: list, approve and reject held writes and questions."""

from __future__ import annotations

import shlex
from collections.abc import Iterator

import click

from agentambit import Approval, InvalidInput, Status
from agentambit.cli.exits import Exit, fail
from agentambit.cli.options import (
    acting_agent,
    given,
    identity_options,
    json_option,
    open_workspace,
    os_user,
    together,
    workspace_options,
)
from agentambit.cli.output import blocks, json_array, json_text, say, tell
from agentambit.model import Kind, Version
from agentambit.model.excerpts import excerpts
from agentambit.model.values import Json, quote

_listing = together(
    click.option("--all", "decided_too", is_flag=True, help="Include those already decided."),
    json_option,
    identity_options,
    workspace_options,
)
_decision = together(
    click.argument("approval_id", metavar="ID"),
    click.option("--note", help="Kept with the decision, and shown to the agent."),
    click.option("--by", metavar="NAME", help="Who decides.  [default: your user name]"),
    workspace_options,
)


@click.group(invoke_without_command=True)
@_listing
@click.pass_context
def approvals(ctx: click.Context, decided_too: bool, as_json: bool) -> None:
    """List the held writes and questions that wait for a person, or decide one."""
    if ctx.invoked_subcommand is None:
        ctx.forward(list_)
    elif ctx.invoked_subcommand == "list":
        ctx.default_map = {"list": ctx.params}
    elif decided_too or as_json:
        raise InvalidInput("--all and --json are for listing")


@approvals.command("list")
@_listing
def list_(decided_too: bool, as_json: bool) -> None:
    """List approvals, oldest first. This is the default.

    With --agent, list that agent's own requests, decided or not.
    """
    # AMBIT_AGENT alone hides nothing from a person, and serves only with an agent's token.
    ws, own = open_workspace(), "ambit.agent" in click.get_current_context().meta
    try:
        found = [] if own else ws.approvals(None if decided_too else Status.PENDING)
    except InvalidInput:
        if not (own := given("agent") is not None):
            raise
    if own:
        found = acting_agent(ws).approvals()
    if as_json:
        json_array(found)
        return
    blocks(map(_block, found), "Nothing is waiting for approval.")
    if not own and any(approval.status is Status.PENDING for approval in found):
        tell("", "Decide with `ambit approvals approve ID` or `ambit approvals reject ID`.")


@approvals.command()
@click.argument("approval_id", metavar="ID")
@click.option(
    "--wait", type=click.IntRange(0, 10**7), default=0, metavar="SEC", help="Wait for the decision."
)
@click.option("--json", "as_json", is_flag=True, help="Print it as a JSON object.")
@identity_options
@workspace_options
def show(approval_id: str, wait: int, as_json: bool) -> None:
    """Show one request, and any decision on it. With --agent, it must be that agent's own."""
    reader = acting_agent(open_workspace(), operator=given("agent") is None)
    approval = reader.approval(approval_id, wait)
    say(*([json_text(approval)] if as_json else _block(approval)))


def _versions(_: click.Context, __: click.Parameter, typed: tuple[str, ...]) -> dict[str, int]:
    try:
        return {path: int(n) for path, n in (each.rsplit("@", 1) for each in typed)}
    except ValueError:
        raise click.BadParameter("write it as namespace/key@version") from None


@approvals.command()
@click.option(
    "--over",
    multiple=True,
    metavar="PATH@VERSION",
    callback=_versions,
    help="Accept overwriting this version of a key that changed while the write was held.",
)
@_decision
def approve(approval_id: str, note: str | None, by: str | None, over: dict[str, int]) -> None:
    """Approve a request. If a held key has changed meanwhile, show that and write nothing."""
    ws = open_workspace()
    approval = ws.decide(approval_id, approve=True, by=by or os_user(), note=note, over=over)
    if approval.status is Status.PENDING:
        tell(*_block(approval))
        accepting = " ".join(
            f"--over {shlex.quote(f'{write.address.path}@{write.current.version}')}"
            for write in approval.writes
            if write.overtaken and write.current
        )
        fail(Exit.REFUSED, f"not approved: it changed meanwhile. To overwrite, add {accepting}")
    say(f"Approved {approval.id} as {approval.decided_by}")


@approvals.command()
@_decision
def reject(approval_id: str, note: str | None, by: str | None) -> None:
    """Reject a request. A held write is dropped."""
    approval = open_workspace().decide(approval_id, approve=False, by=by or os_user(), note=note)
    say(f"Rejected {approval.id} as {approval.decided_by}")


def _block(approval: Approval) -> Iterator[str]:
    yield f"APPROVAL {approval.id} [{approval.status}]"
    yield f"  asked by: {approval.agent_id} @ {approval.requested_at:%Y-%m-%d %H:%M:%S}"
    yield f"  request: {approval.text}"
    for write in approval.writes:
        scope = write.address.scope
        yield f"  {write.address.path}" + (f" ({scope})" if scope else "")
        if (now := write.current) and write.ended:
            yield f"    now: nothing ← {now.reason}"
        elif now:
            changed = " ← changed since the request" if write.overtaken else ""
            yield f"    now: {_value(now)} by {now.agent_id} (version {now.version}){changed}"
        yield f"    proposed: {_value(write.attempt)}"
        if now and write.attempt.kind is not Kind.APPEND:
            yield from _change(now.value, write.attempt.value)
    if approval.decided_by:
        yield f"  decided by: {approval.decided_by} @ {approval.decided_at:%Y-%m-%d %H:%M:%S}"
    if approval.note:
        yield f"  note: {approval.note}"


def _value(version: Version) -> str:
    if version.erased:
        return "(erased)"
    return quote(version.value, 2000) if version.value else "(deleted)"


def _change(now: Json, proposed: Json) -> Iterator[str]:
    """The parts that would change, unless both values are short enough to compare by eye."""
    if now and proposed and (parts := excerpts([now, proposed])) != [quote(now), quote(proposed)]:
        yield f"    changes: {parts[0]}"
        yield f"    to: {parts[1]}"
