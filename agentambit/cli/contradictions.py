"""`ambit scan` and `ambit dismiss`: find contradictions, and clear those that are none."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import click

from agentambit import InvalidInput, Workspace
from agentambit.cli.options import (
    json_option,
    judge_option,
    named_judge,
    open_workspace,
    os_user,
    workspace_options,
)
from agentambit.cli.output import blocks, counted, json_array, say, tell, working
from agentambit.model.requests import Placed
from agentambit.model.values import quote

_NOTES = "notes"


@click.command()
@click.argument("namespace", required=False)
@click.option(
    "--from",
    "source",
    type=click.Path(exists=True, path_type=Path),
    metavar="FILE|DIR",
    help="Look at an export (JSON or JSON Lines), or at Markdown. No workspace is used.",
)
@judge_option
@json_option
@workspace_options
def scan(namespace: str | None, source: Path | None, as_json: bool) -> None:
    """Judge what is stored and not yet judged, and list the contradictions that stand.

    It covers NAMESPACE, or all that have `compare: meaning`. If it is interrupted, the next scan
    goes on from there.
    """
    if source is not None:
        if namespace is not None:
            raise InvalidInput("give a namespace or --from, not both")
        return _scan_outside(source, as_json)
    ws = open_workspace()
    if namespace is None and not any(r.compares_meaning for r in ws.config.namespaces.values()):
        raise InvalidInput(
            "no namespace compares meaning: run `ambit namespace set NAME --compare meaning`"
        )
    judged, found = _judge_all(ws, namespace), ws.contradictions(namespace)
    if as_json:
        return json_array(found)
    blocks(map(block, found), "No contradictions.")
    tell("", f"Judged {counted(judged, 'statement')}.", *dismissing(found))


def _judge_all(ws: Workspace, namespace: str | None) -> int:
    with working("Scanning") as update:
        return ws.scan(
            namespace, lambda so_far: update(f"{so_far.judged:,} judged, {so_far.waiting:,} to go")
        )


def block(placed: Placed) -> Iterator[str]:
    """The lines that show one contradiction."""
    found = placed.contradiction
    title = "SIMILAR" if found.unjudged else "CONTRADICTION" if found.disputed else "REMARK"
    yield f"{title} {found.id}" + (f" ({placed.scope})" if placed.scope else "")
    for side in found.earlier, found.later:
        when, path = f"{side.by.written_at:%Y-%m-%d %H:%M:%S}", f"{placed.namespace}/{side.key}"
        yield f"  {side.by.agent_id} @ {when} in {path} → {quote(side.text, 1000)}"


def dismissing(found: Sequence[Placed]) -> list[str]:
    """Advice on the last of some contradictions."""
    advice = (
        "Change or delete the one that is wrong. If the last pair does not conflict: ambit dismiss"
    )
    return [f"{advice} {each.contradiction.id}" for each in found[-1:]]


def _scan_outside(source: Path, as_json: bool) -> None:
    """Scan a copy in a throwaway workspace, so that the very same rules apply."""
    from agentambit.transfer.notes import read_notes

    notes = list(read_notes(source))
    if not notes:
        raise InvalidInput(f"{source} holds no notes")
    with (
        tempfile.TemporaryDirectory() as folder,
        Workspace.init(folder, "sqlite", judge=named_judge()) as ws,
    ):
        ws.declare(_NOTES, policy="isolated", scope_by="project", compare="meaning")
        if problem := ws.lacks_judge(_NOTES):
            raise InvalidInput(problem)
        ws.declare(_NOTES, compare=None)  # loaded first, to be judged with progress
        for start in range(0, len(notes), 500):
            ws.commit(
                [
                    ws.agent("reader", "scan", note.owner).stage(f"{_NOTES}/{at:09}", note.value)
                    for at, note in enumerate(notes[start : start + 500], start)
                ]
            )
        ws.declare(_NOTES, compare="meaning")
        judged, found = _judge_all(ws, _NOTES), ws.contradictions()
    pairs = [
        [
            {"where": note.where, "author": note.author, "text": side.text}
            for side in sorted((each.earlier, each.later), key=lambda side: side.key)
            for note in [notes[int(side.key)]]
        ]
        for each in sorted((placed.contradiction for placed in found), key=lambda c: c.later.key)
    ]
    if as_json:
        return json_array({"earlier": earlier, "later": later} for earlier, later in pairs)
    blocks((["CONTRADICTION", *map(_outside_line, pair)] for pair in pairs), "No contradictions.")
    tell("", f"{counted(len(pairs), 'contradiction')} among {counted(judged, 'statement')}.")


def _outside_line(side: dict[str, str | None]) -> str:
    author = f" by {side['author']}" if side["author"] else ""
    return f"  {side['where']}{author} → {quote(side['text'] or '', 1000)}"


@click.command()
@click.argument("ids", metavar="VIOLATION_ID...", nargs=-1, required=True)
@workspace_options
def dismiss(ids: tuple[str, ...]) -> None:
    """Say that two statements do not conflict. Their notice ends, and is never raised again."""
    ws = open_workspace()
    for each in ids:
        ws.dismiss(each, by=os_user())
        say(f"Dismissed {each}")
