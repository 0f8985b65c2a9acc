"""`ambit meaning setup`."""

from __future__ import annotations

import time

import click

from agentambit.cli.exits import Exit, fail
from agentambit.cli.output import say, working
from agentambit.meaning import LocalJudge, Pair, Relation
from agentambit.meaning.local import EMBEDDER, MODEL
from agentambit.model.statements import Statement

_EARLIER = "The launch is on Friday."
_TRIALS = {
    "The launch is on Monday.": Relation.CONTRADICTS,
    "Friday is the day of the launch.": Relation.OTHER,
}


@click.group()
def meaning() -> None:
    """Look after the models that `compare: meaning` runs on this machine."""


@meaning.command()
@click.option("--model", default=MODEL, show_default=True, help="A name on the hub, or a folder.")
@click.option("--embedder", default=EMBEDDER, show_default=True, help="Likewise.")
def setup(model: str, embedder: str) -> None:
    """Fetch the local judge's models, and try them. Afterwards it needs no network.

    The default models take about 450 MB, in the Hugging Face cache.
    """
    judge = LocalJudge(model, embedder)
    with working("Loading") as update:
        judge.load(update)
    say(f"Loaded {judge.embedder} and {judge.model}")
    for text, expected in _TRIALS.items():
        started = time.perf_counter()
        judge.embed([text])
        (found,) = judge.relate([Pair(Statement(_EARLIER), Statement(text))])
        verdict = "contradicts" if found is Relation.CONTRADICTS else "does not contradict"
        say(f'"{text}" {verdict} "{_EARLIER}" ({(time.perf_counter() - started) * 1e3:.0f} ms)')
        if found is not expected:
            fail(Exit.UNAVAILABLE, f"that is wrong, so {judge.model} will not do as a judge")
