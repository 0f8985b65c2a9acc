"""Teams of plain functions, each as in mem0's tutorial: search, prompt, and add.

mem0 has no runtime, so a shape is only the order in which the app calls them.
"""

import multiprocessing
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import copy_context
from functools import cache

from tests.adapters.mem0.scripted import stock
from tests.adapters.scenarios.team import Team

# isort: split
from agentambit import acting_as
from agentambit_mem0 import AmbitMem0

ANN = {"user_id": "ann"}


@cache
def worker():
    """One other process for all the tests, since importing mem0 takes seconds."""
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))


def opposed(earlier, new):
    return earlier != new and earlier.split()[:2] == new.split()[:2]


def act(memory, agent, steps, thinking=lambda: None):
    """One agent's turn. Returns its prompt."""
    found = memory.search("What do we know?", filters=ANN)["results"]
    prompt = "Memories:\n" + "\n".join(f"- {m['memory']}" for m in found)
    thinking()
    answer = " ".join(f"{{{step.text}}}" for step in steps if step.text)
    said = [{"role": "system", "content": prompt}, {"role": "assistant", "content": answer}]
    memory.add(said, agent_id=agent, **ANN)
    return prompt


class Sequential(Team):
    framework, shape, seed_story = "mem0", "sequential", "remark"

    def run(self, project, warren=(), qin=(), tony=()):
        with self.opened(project) as memory:
            return self.play(memory, {"warren": warren, "qin": qin, "tony": tony})

    @contextmanager
    def opened(self, project):
        native = stock(self.folder)
        with acting_as(project_id=project):
            yield AmbitMem0(native, self.workspace, judge=opposed)
        native.vector_store.client.close()

    def play(self, memory, steps):
        return {agent: act(memory, agent, each) for agent, each in steps.items()}


class Parallel(Sequential):
    shape, seed_story = "parallel", "dispute"

    def play(self, memory, steps):
        both, tony = threading.Barrier(2, timeout=60), steps.pop("tony")
        with ThreadPoolExecutor(2) as pool:
            turns = {
                agent: pool.submit(copy_context().run, act, memory, agent, each, both.wait)
                for agent, each in steps.items()
            }
        prompts = {agent: turn.result() for agent, turn in turns.items()}
        return prompts | {"tony": act(memory, "tony", tony)}


class Handoff(Sequential):
    """Each agent calls the next, inside its own `acting_as`."""

    shape = "handoff"

    def play(self, memory, steps):
        (agent, own), *rest = steps.items()
        with acting_as(agent_id=agent):
            return {agent: act(memory, agent, own)} | (
                self.play(memory, dict(rest)) if rest else {}
            )


class Supervisor(Sequential):
    """Tony has the others work while his model thinks, and then looks again."""

    shape = "supervisor"

    def play(self, memory, steps):
        tony, prompts, delegate = steps.pop("tony"), {}, super().play
        act(memory, "tony", (), lambda: prompts.update(delegate(memory, steps)))
        return prompts | {"tony": act(memory, "tony", tony)}


class Loop(Sequential):
    shape = "loop"

    def play(self, memory, steps):
        super().play(memory, steps)
        return super().play(memory, dict.fromkeys(steps, ()))


class Resumed(Sequential):
    shape = "resumed"

    def run(self, project, warren=(), qin=(), tony=()):
        first = self.part(project, {"warren": warren})
        return first | worker().submit(self.part, project, {"qin": qin, "tony": tony}).result()

    def part(self, project, steps):
        with self.opened(project) as memory:
            return self.play(memory, steps)


TEAMS = [Sequential, Parallel, Handoff, Supervisor, Loop, Resumed]
