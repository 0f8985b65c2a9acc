"""Deep agents with scripted models, whose turns can wait for each other."""

import threading

from deepagents import create_deep_agent

from agentambit import acting_as
from tests.adapters.langchain.support import GO, Scripted

FILE = "/AGENTS.md"
ENTRY = "deepagents/AGENTS.md"
RULES = "# Rules\nDatabase: undecided\n\nReview every change.\n\nLanguage: undecided\n"


class Model(Scripted):
    """A turn can be a function, which runs while the model thinks and may return the real turn."""

    def _generate(self, messages, *rest, **options):
        while self.turns and callable(self.turns[0]):
            if (turn := self.turns.pop(0)()) is not None:
                self.turns.insert(0, turn)
        return super()._generate(messages, *rest, **options)


def reads(path=FILE, **window):
    return "read_file", {"file_path": path, **window}


def writes(text, path=FILE):
    return "write_file", {"file_path": path, "content": text}


def edits(old, new, path=FILE):
    return "edit_file", {"file_path": path, "old_string": old, "new_string": new}


def delegates(*names):
    return [("task", {"description": "Do it.", "subagent_type": name}) for name in names]


def run(backend, name, *turns, **options):
    """Run an agent to its end, and return its model."""
    model = Model(turns=list(turns))
    create_deep_agent(model, backend=backend, name=name, **options).invoke(GO)
    return model


def team(**scripts):
    return [
        {"name": name, "description": name, "system_prompt": name, "model": Model(turns=turns)}
        for name, turns in scripts.items()
    ]


def meeting(count=2):
    """A turn that ends once that many models have reached it."""
    barrier = threading.Barrier(count, timeout=30)

    def wait():
        barrier.wait()

    return wait


def plant(backend, text, by=None, path=FILE):
    with acting_as(agent_id=by):
        assert backend.write(path, text).error is None


def meanwhile(backend, name, old, new, path=FILE):
    """A turn during which an agent of another run reads the file and edits it."""

    def edit():
        with acting_as(agent_id=name):
            backend.read(path)
            results.append(backend.edit(path, old, new).error)

    def turn():
        (thread := threading.Thread(target=edit)).start()
        thread.join()
        assert results == [None]

    results = []
    return turn


def text_of(backend, path=FILE):
    return backend.download_files([path])[0].content.decode()
