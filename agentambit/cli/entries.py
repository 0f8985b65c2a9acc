"""The commands that read and write as an agent, such as `ambit get` and `ambit set`."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from typing import Any

import click
import msgspec

from agentambit import Agent, Entry, InvalidInput, Receipt
from agentambit.cli.exits import Exit, fail
from agentambit.cli.options import (
    acting_agent,
    identity_options,
    json_option,
    open_workspace,
    together,
    workspace_options,
)
from agentambit.cli.output import json_array, json_text, say, say_value, table, tell
from agentambit.model import describe, values
from agentambit.model.excerpts import excerpts
from agentambit.model.names import split_path
from agentambit.tools import ever_held

_PAGE = 200
# A value may start with a dash, so `-5` and `-hello` must not be taken for options.
_TAKES_A_VALUE = {"ignore_unknown_options": True, "help_option_names": ["--help"]}

_parse_json = click.option("--json", "is_json", is_flag=True, help="Parse VALUE as JSON.")
_expected_version = click.option(
    "--expected-version",
    type=int,
    metavar="N",
    help="Only if the key is at this version (0: does not exist). That is never contention.",
)
_as_an_agent = together(identity_options, workspace_options)


@click.command("set", context_settings=_TAKES_A_VALUE)
@click.argument("path")
@click.argument("value")
@_parse_json
@_expected_version
@click.option("--ttl-sec", type=float, metavar="N", help="Expire after this many seconds.")
@_as_an_agent
def set_(
    path: str, value: str, is_json: bool, expected_version: int | None, ttl_sec: float | None
) -> None:
    """Store VALUE, as a string, at PATH (namespace/key). A VALUE of - reads standard input."""
    receipt = _agent_for(path).set(path, _value(value, is_json), expected_version, ttl_sec)
    _report("Set", path, receipt)


@click.command(context_settings=_TAKES_A_VALUE)
@click.argument("path")
@click.argument("value", required=False)
@click.option("--claim", type=int, metavar="VERSION", help="In place of VALUE: this claim, whole.")
@click.option("--reason", default="", help="Why, for the key's history.")
@click.option("--operator", is_flag=True, help="Act as a person, who need not be a member.")
@_parse_json
@_expected_version
@_as_an_agent
def resolve(
    path: str,
    value: str | None,
    claim: int | None,
    reason: str,
    operator: bool,
    is_json: bool,
    expected_version: int | None,
) -> None:
    """Settle the dispute at PATH with VALUE or a claim. A VALUE of - reads standard input."""
    if (value is None) == (claim is None):
        raise InvalidInput("give either VALUE or --claim")
    agent = _agent_for(path, operator)
    chosen = None if value is None else _value(value, is_json)
    if not ever_held(agent, path):
        fail(Exit.NOT_FOUND, f"{nothing_at(path)}: `ambit disputes` shows each path and scope")
    if claim is None:
        receipt = agent.resolve(path, chosen, reason, expected_version)
    elif (settled := agent.choose(path, claim, reason, expected_version)) is not None:
        receipt = settled
    else:
        fail(Exit.NOT_FOUND, f"no open claim has version {claim}: see `ambit disputes`")
    _report("Resolved", path, receipt)
    if receipt.readers:
        say("These read a losing claim, and may need to be run again:")
        say(*(f"  {reader.agent_id} (session {reader.session_id})" for reader in receipt.readers))


@click.command()
@click.argument("path")
@_expected_version
@_as_an_agent
def delete(path: str, expected_version: int | None) -> None:
    """Remove the value at PATH. Its history stays."""
    _report("Deleted", path, _agent_for(path).delete(path, expected_version))


@click.command()
@click.argument("path")
@click.option("--json", "as_json", is_flag=True, help="Print the whole entry as a JSON object.")
@_as_an_agent
def get(path: str, as_json: bool) -> None:
    """Print the value at PATH: a string as it is, and anything else as JSON.

    If agents disagree about it, a notice goes to standard error.
    """
    entry = _agent_for(path).read(path)
    if entry is None:
        fail(Exit.NOT_FOUND, nothing_at(path))
    if as_json:
        say(json_text(entry))
    else:
        say_value(entry.value)
    tell_notice(entry)


@click.command()
@click.argument("path")
@json_option
@_as_an_agent
def history(path: str, as_json: bool) -> None:
    """List every version of PATH, newest first."""
    agent = _agent_for(path)
    versions = agent.history(path)
    if as_json:
        json_array(versions)
    if not versions:
        erased = f"{values.quote(path)} was erased, with its history"
        fail(Exit.NOT_FOUND, erased if agent.was_erased(path) else nothing_at(path))
    if not as_json:
        rows = (
            (v.version, v.written_at, v.agent_id, _kind(v), _changed(v, earlier), v.reason)
            for v, earlier in zip(versions, [*versions[1:], None], strict=True)
        )
        table(("version", "written (utc)", "agent", "kind", "value", "reason"), rows, "")
    tell_notice(versions[0])


@click.command("list")
@click.argument("namespace")
@click.option("--prefix", default="", help="Only the keys that start with this.")
@json_option
@_as_an_agent
def list_(namespace: str, prefix: str, as_json: bool) -> None:
    """List the entries of NAMESPACE in the agent's own scope."""
    agent = acting_agent(open_workspace(), namespace)
    withheld: list[str] = []
    damaged: list[str] = []

    def entries() -> Iterator[Entry]:
        after = None
        while True:
            page = agent.entries(namespace, prefix, limit=_PAGE, after=after)
            yield from page
            withheld.extend(page.withheld)
            damaged.extend(page.damaged)
            if (after := page.next) is None:
                return

    if as_json:
        json_array(entries())
    else:
        rows = (
            (e.key, e.version, e.written_at, e.agent_id, _state(e), _shortened(e))
            for e in entries()
        )
        table(("key", "version", "written (utc)", "agent", "state", "value"), rows, "No entries.")
    tell(*(f"{values.quote(key)} is disputed, and withheld until resolved." for key in withheld))
    if damaged:
        fail(Exit.UNAVAILABLE, f"damaged, so not listed: {', '.join(map(values.quote, damaged))}")


def tell_notice(entry: Entry) -> None:
    if entry.notice:
        tell(*entry.notice.split("\n"))


def _agent_for(path: str, operator: bool = False) -> Agent:
    namespace, _ = split_path(path)
    return acting_agent(open_workspace(), namespace, operator=operator)


def _value(argument: str, is_json: bool) -> Any:
    text = _standard_input() if argument == "-" else argument
    try:
        return values.decode(text) if is_json else text
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise InvalidInput(f"the value cannot be read as JSON: {error}") from None


def _standard_input() -> str:
    """Read standard input without its last line break, which `echo` adds and `get` puts back."""
    if sys.__stdin__ is None:
        raise InvalidInput("standard input is closed, so there is no value to read")
    data = sys.stdin.buffer.read(values.MAX_BYTES + 1)
    if len(data) > values.MAX_BYTES:
        raise InvalidInput("standard input is larger than the limit of 16 MiB")
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise InvalidInput(f"standard input is not UTF-8 text, at byte {error.start}") from None
    return text[:-2] if text.endswith("\r\n") else text.removesuffix("\n")


def _report(verb: str, path: str, receipt: Receipt) -> None:
    if receipt.violation:
        tell(*describe.block(receipt.violation))
    if receipt.approval_id:
        tell(f"To see the decision: ambit approvals show {receipt.approval_id}")
        fail(Exit.REFUSED, f"held until a person decides approval {receipt.approval_id}")
    if not receipt:
        fail(Exit.NOT_FOUND, nothing_at(path))
    say(f"{verb} {path} (version {receipt.version})")


def nothing_at(path: str) -> str:
    # The same words for a miss and a bleed: the reader must not learn what other scopes hold.
    return f"no value at {values.quote(path)} for this agent"


def _kind(entry: Entry) -> str:
    kind = "erased" if entry.erased else entry.kind
    return f"{kind} (retracted)" if entry.retracted else kind


def _shortened(entry: Entry) -> str | None:
    return None if entry.deleted or entry.erased else values.quote(values.encode(entry.value), 60)


def _changed(entry: Entry, earlier: Entry | None) -> str | None:
    """A version's value, or what it changed if its start alone would not show that."""
    start = _shortened(entry)
    if earlier is None or start is None or start != _shortened(earlier):
        return start
    return excerpts([values.encode(earlier.value), values.encode(entry.value)])[-1]


def _state(entry: Entry) -> str | None:
    if entry.dispute or any(each.disputed for each in entry.contradictions):
        return "DISPUTED"
    if entry.suspicions:
        return "SUSPECT"
    return "PENDING" if entry.pending else "REMARK" if entry.notice else None
