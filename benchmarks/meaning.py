"""What `compare: meaning` costs with the local judge. It needs the `meaning` extra."""

from __future__ import annotations

import random
import resource
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from importlib.util import find_spec
from time import perf_counter

from agentambit import Workspace
from agentambit.meaning import LocalJudge
from agentambit.meaning.candidates import Candidates
from agentambit.model.statements import Statement
from benchmarks.harness import Bench, Row
from tests.models.labelled import TEAM, cases

_HAS_MODELS = bool(find_spec("torch") and find_spec("transformers"))


def _notes(bench: Bench) -> list[str]:
    """A hard stream: three notes in four restate, contradict or sit close to an earlier one."""
    team = (case for case in cases("held_out") if case.section == TEAM)
    notes = list(dict.fromkeys(note for case in team for note in (case.earlier, case.new)))
    return notes[: bench.scaled(len(notes))]


def _workspace(bench: Bench, judge: LocalJudge) -> Workspace:
    Workspace.init(folder := bench.folder(), "sqlite").close()
    ws = bench.enter_context(Workspace.open(folder, judge=judge))
    ws.declare("notes", policy="shared", compare="meaning")
    return ws


def _writer(ws: Workspace, notes: Sequence[str]) -> Callable[[int], object]:
    return lambda at: ws.agent(f"agent-{at % 4}").set(f"notes/n{at}", notes[at])


def _means(contenders: Mapping[str, Callable[[int], object]], count: int) -> dict[str, float]:
    """Seconds per call, in turns. A median would hide the writes that run the model."""
    spent = dict.fromkeys(contenders, 0.0)
    for at in range(count):
        for name in sorted(contenders, reverse=at % 2 == 1):
            started = perf_counter()
            contenders[name](at)
            spent[name] += (perf_counter() - started) / count
    return spent


def judging(bench: Bench) -> Iterator[Row]:
    """A whole write, beside only running the same model, as it ships, on the five nearest notes."""
    if not _HAS_MODELS:
        return
    import torch
    from transformers import AutoModelForSequenceClassification, AutoTokenizer

    judge, notes, index, nearest = LocalJudge(), _notes(bench), Candidates(), []
    for note, vector in zip(notes, judge.embed(notes), strict=True):
        found = index.nearest(Statement(note), vector, 5, lambda _: True)
        nearest.append([each.place[0] for each in found] or [note])
        index.put((note, ""), Statement(note), vector)
    tokenizer = AutoTokenizer.from_pretrained(judge.model)
    network = AutoModelForSequenceClassification.from_pretrained(judge.model, dtype=torch.float32)

    def infer(firsts: list[str], seconds: list[str]) -> None:
        with torch.inference_mode():
            network(**tokenizer(firsts, seconds, padding=True, return_tensors="pt"))

    def both_ways(at: int) -> None:
        own = [notes[at]] * len(nearest[at])
        infer(nearest[at] + own, own + nearest[at])

    contenders = {
        "ours": _writer(_workspace(bench, judge), notes),
        "one way": lambda at: infer(nearest[at], [notes[at]] * len(nearest[at])),
        "both ways": both_ways,
    }
    times = _means(contenders, len(notes))
    for way, floor in ("both ways", 5), ("one way", None):
        beside = f"The model on its five nearest, {way}"
        yield Row("Write a note", beside, times["ours"], times[way], floor)


class _Filling(LocalJudge):
    """While it `fills` a workspace, it judges nothing, and mixes vectors that it has already."""

    def __init__(self, notes: Sequence[str]) -> None:
        super().__init__()
        self._vectors, self._chance = super().embed(notes), random.Random(0)
        self.fills(True)

    def fills(self, is_filling: bool) -> None:
        self.candidates = 0 if is_filling else LocalJudge.candidates

    def embed(self, texts: Sequence[str]) -> list[bytes]:
        if self.candidates:
            return super().embed(texts)
        starts = range(0, len(self._vectors[0]), 48)
        return [
            b"".join(self._chance.choice(self._vectors)[at : at + 48] for at in starts)
            for _ in texts
        ]


def crowding(bench: Bench) -> Iterator[Row]:
    """The same writes among many notes and among few. The others use the same words."""
    if not _HAS_MODELS:
        return
    notes, chance = _notes(bench), random.Random(0)
    judge, words = _Filling(notes), " ".join(notes).replace(".", "").split()
    sizes, writers = (bench.scaled(1000), bench.scaled(100_000)), {}
    for size in sizes:
        ws = _workspace(bench, judge)
        agent = ws.agent("filler")
        for first in range(0, size, 500):
            numbers = range(first, min(size, first + 500))
            texts = {n: f"Item {n} {' '.join(chance.choices(words, k=8))}." for n in numbers}
            ws.commit([agent.stage(f"notes/f{n}", text) for n, text in texts.items()])
        writers[str(size)] = _writer(ws, notes)
    judge.fills(False)
    small, large = _means(writers, len(notes)).values()
    yield Row(f"Write among {sizes[1]:,} notes", f"Among {sizes[0]:,}", large, small, 0.5)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    print(
        f"Peak memory: {peak / (1e6 if sys.platform == 'darwin' else 1e3):,.0f} MB", file=sys.stderr
    )
