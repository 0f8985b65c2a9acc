"""Reading the labelled notes, and judging them as a workspace would."""

import json
from pathlib import Path
from typing import NamedTuple

from agentambit.meaning import Pair, Relation
from agentambit.meaning.candidates import Candidates
from agentambit.model.statements import statements
from agentambit.model.values import encode


class Case(NamedTuple):
    section: str
    earlier: str
    label: str
    new: str


def cases(name):
    for line in Path(__file__).with_name(f"{name}.txt").read_text("utf-8").splitlines():
        if line.startswith("== "):
            section = line[3:]
        elif line.startswith("  "):
            yield Case(section, earlier, line[2], line[4:])  # noqa: F821
        elif line and not line.startswith("; "):
            earlier = line  # noqa: F841


def entry(note):
    """A note's key and value. It is written `key :: value`, or is the value alone."""
    key, _, text = note.rpartition(" :: ")
    return key, json.loads(text) if text.startswith("{") else text.replace("\\n", "\n")


def pairs(judge, earlier, new):
    """What is put to the judge in a scope that holds these two notes alone."""
    (old_key, old), (new_key, value) = entry(earlier), entry(new)
    index, stored = Candidates(), statements(encode(old))
    for fingerprint, each in stored.items():
        index.put((old_key, fingerprint), each, judge.embed([each.text])[0])
    for each in statements(encode(value)).values():
        vector = judge.embed([each.text])[0]
        for near in index.nearest(each, vector, judge.candidates, lambda _: True):
            yield Pair(stored[near.place[1]], each, (old_key, new_key), *near[1:])


def is_alarm(judge, earlier, new):
    worth = list(filter(judge.is_worth_judging, pairs(judge, earlier, new)))
    return Relation.CONTRADICTS in judge.relate(worth)
