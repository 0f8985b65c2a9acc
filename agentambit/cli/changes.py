"""`ambit blame` and `ambit diff`."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple, NoReturn

import click

from agentambit import Agent, Entry
from agentambit.cli.entries import nothing_at, tell_notice
from agentambit.cli.exits import Exit, fail
from agentambit.cli.options import (
    acting_agent,
    given,
    identity_options,
    json_option,
    open_workspace,
    workspace_options,
)
from agentambit.cli.output import json_array, say, table, tell
from agentambit.documents import blame as blaming
from agentambit.documents.lines import as_lines
from agentambit.model import ERASED
from agentambit.model.matching import Hunk, changed_lines
from agentambit.model.names import split_path

_CONTEXT = 3
_UNENDED = "\n"
"""Marks a last line that has no line end. No line holds this otherwise."""


class _Side(NamedTuple):
    label: str
    lines: list[str]


@click.command()
@click.argument("path")
@json_option
@identity_options
@workspace_options
def blame(path: str, as_json: bool) -> None:
    """Show who wrote each line of the text, or each field of the object, at PATH."""
    agent = _reader(path)
    if (entry := agent.read(path)) is None:
        _not_found(nothing_at(path), as_json)
    lines = blaming.blame(agent, entry)
    if as_json:
        json_array(line._asdict() for line in lines)
    else:
        rows = (
            (
                line.number,
                line.version if line.path == entry.key else f"{line.path}@{line.version}",
                line.written_at,
                line.agent_id or "?",
                line.session_id,
                line.text.expandtabs(),
            )
            for line in lines
        )
        table(
            ("line", "version", "written (utc)", "agent", "session", "text"), rows, "It is empty."
        )
    if any(line.agent_id is None for line in lines):
        tell("Some history is erased or trimmed: a line with no agent may be older than shown.")
    tell_notice(entry)


@click.command()
@click.argument("path")
@click.argument("v1", type=click.IntRange(0), required=False)
@click.argument("v2", type=click.IntRange(0), required=False)
@json_option
@identity_options
@workspace_options
def diff(path: str, v1: int | None, v2: int | None, as_json: bool) -> None:
    """Show what changed at PATH from version V1 to V2.

    V2 is the newest by default, and V1 the one before it. Version 0 is empty.
    """
    agent = _reader(path)
    if (newest := agent.read(path) or _last_version(agent, path)) is None:
        _not_found(nothing_at(path), as_json)
    v2 = newest.version if v2 is None else v2
    if v1 is None:
        v1 = 0 if v2 == newest.created_version else v2 - 1
    old, new = (_side(agent, path, number, as_json) for number in (v1, v2))
    found = changed_lines(old.lines, new.lines)
    if as_json:
        json_array(_records(old, new, found))
    elif found:
        say(f"--- {old.label}", f"+++ {new.label}")
        for group in _groups(found):
            say(*_unified(old.lines, new.lines, group))
    else:
        tell("No differences.")
    tell_notice(newest)


def _reader(path: str) -> Agent:
    """The agent that the options name or, with none, the person as an operator."""
    return acting_agent(open_workspace(), split_path(path)[0], operator=not given("agent"))


def _not_found(message: str, as_json: bool) -> NoReturn:
    if as_json:
        json_array(())
    fail(Exit.NOT_FOUND, message)


def _last_version(agent: Agent, path: str) -> Entry | None:
    """The delete that a key's history ends with, if there is one."""
    found = agent.history(path, after=max(0, (agent.seen(path) or 0) - 1), own_scope_only=True)
    return found[0] if found else None


def _side(agent: Agent, path: str, number: int, as_json: bool) -> _Side:
    if number == 0:
        return _Side(f"{path} (nothing)", [])
    found = agent.history(path, after=number - 1, upto=number, own_scope_only=True)
    if not found:
        _not_found(f"version {number} is not stored: see `ambit history`", as_json)
    version = found[0]
    if version.reason == ERASED and version.value is None:
        _not_found(f"version {number} was erased", as_json)
    lines = [] if version.deleted else as_lines(version.value)
    if lines and isinstance(version.value, str) and not version.value.endswith("\n"):
        lines[-1] += _UNENDED
    did = "deleted" if version.deleted else "written"
    when = f"{version.written_at:%Y-%m-%d %H:%M:%S} UTC"
    return _Side(f"{path} (version {number}, {did} by {version.agent_id} at {when})", lines)


def _records(old: _Side, new: _Side, found: list[Hunk]) -> Iterator[dict[str, Any]]:
    for hunk in found:
        was, now = range(hunk.start, hunk.end), range(hunk.new_start, hunk.new_end)
        for change, side, stretch in ("removed", old, was), ("added", new, now):
            for at in stretch:
                text = side.lines[at].removesuffix(_UNENDED)
                yield {"change": change, "line": at + 1, "text": text}


def _groups(found: list[Hunk]) -> list[list[Hunk]]:
    """Group the hunks whose context would touch."""
    groups: list[list[Hunk]] = []
    for hunk in found:
        if not groups or hunk.start - groups[-1][-1].end > 2 * _CONTEXT:
            groups.append([])
        groups[-1].append(hunk)
    return groups


def _unified(old: list[str], new: list[str], group: list[Hunk]) -> Iterator[str]:
    first, last = group[0], group[-1]
    before, after = min(_CONTEXT, first.start), min(_CONTEXT, len(old) - last.end)
    was = range(first.start - before, last.end + after)
    now = range(first.new_start - before, last.new_end + after)
    yield f"@@ -{was.start + bool(was)},{len(was)} +{now.start + bool(now)},{len(now)} @@"
    at = was.start
    for hunk in group:
        yield from _marked(" ", old[at : hunk.start])
        yield from _marked("-", old[hunk.start : hunk.end])
        yield from _marked("+", new[hunk.new_start : hunk.new_end])
        at = hunk.end
    yield from _marked(" ", old[at : was.stop])


def _marked(mark: str, lines: list[str]) -> Iterator[str]:
    for line in lines:
        yield mark + line.removesuffix(_UNENDED)
        if line.endswith(_UNENDED):
            yield "\\ No newline at end of file"
