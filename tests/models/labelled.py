"""Plays labelled notes through a workspace. Run it as a module to print the figures."""

import json
import logging
import tempfile
from collections import Counter
from pathlib import Path
from typing import NamedTuple
from uuid import UUID

from agentambit import Workspace
from agentambit.meaning import LocalJudge

TEAM = "A team's notes"
"""The section whose notes share one scope. Every other pair has a scope to itself."""


class Case(NamedTuple):
    section: str
    earlier: str
    label: str
    new: str


def cases(name):
    section = earlier = ""
    for line in Path(__file__).with_name(f"{name}.txt").read_text("utf-8").splitlines():
        if line.startswith("== "):
            section = line[3:]
        elif line.startswith("  "):
            yield Case(section, earlier, line[2], line[4:])
        elif line and not line.startswith("; "):
            earlier = line


def entry(note):
    """A note's key and value. It is written `key :: value`, or is the value alone."""
    key, _, text = note.rpartition(" :: ")
    return key, json.loads(text) if text.startswith("{") else text.replace("\\n", "\n")


def alarms(folder, played):
    """Whether each case's new note raised an alarm."""
    with Workspace.init(folder, "sqlite") as ws:
        ws.declare("notes", policy="isolated", scope_by="project", compare="meaning")
        written = {}

        def write(project, note):
            """Write a note once. Return its path, and its notice if it raised an alarm."""
            if (project, note) not in written:
                number, (key, value) = len(written), entry(note)
                path = f"notes/{key or UUID(int=number)}"
                agent = ws.agent(f"agent-{number}", project_id=project)
                violation = agent.set(path, value).violation
                written[project, note] = path, agent.read(path).notice if violation else ""
            return written[project, note]

        found, topics = {}, {}
        for number, case in enumerate(sorted(played, key=lambda case: case.label == "x")):
            project = "team" if case.section == TEAM else f"pair-{number}"
            path, notice = write(project, case.earlier)
            topic = topics.setdefault((project, case.earlier), [path])
            if case.section == TEAM:
                found[Case(TEAM, "", ".", case.earlier)] = bool(notice)
            path, notice = write(project, case.new)
            # A contradiction has to be found against its own note, or a restatement of that.
            found[case] = (
                any(each in notice for each in topic) if case.label == "x" else bool(notice)
            )
            if case.label == "=":
                topic.append(path)
        return found


def tally(found):
    """How many contradictions were found, of how many, and likewise for false alarms."""
    counts = Counter((case.label == "x", is_alarm) for case, is_alarm in found.items())
    hits, false = counts[True, True], counts[False, True]
    return hits, hits + counts[True, False], false, false + counts[False, False]


if __name__ == "__main__":
    logging.getLogger("agentambit").setLevel(logging.ERROR)
    LocalJudge().load()
    for name in ("tuning", "held_out"):
        with tempfile.TemporaryDirectory() as folder:
            found = alarms(folder, cases(name))
        print("{}: found {} of {}, false alarms {} of {}".format(name, *tally(found)))
        for case, is_alarm in found.items():
            if is_alarm != (case.label == "x"):
                print(f"  {'false' if is_alarm else 'missed'}: {case.earlier} | {case.new}")
