"""The store answers as the harness's own SQLite store does."""

import asyncio
import random
from dataclasses import replace

import pytest
from pydantic_ai_harness import memory as harness
from pydantic_ai_harness.memory import MemoryOperation, SqliteMemoryStore

from agentambit import Workspace, acting_as
from agentambit.documents import Documents
from agentambit_pydantic_ai import AmbitMemoryStore

PATHS = [
    "main/MEMORY.md",
    "main/a.md",
    "main/A.md",
    "main/deep/a.md",
    "mainly/a.md",
    "main",
    "../x",
]
TEXTS = ["", "tea\n", "Tea and coffee\r\nmore tea", "é☕\x00 tea", "coffee " * 40]
PREFIXES = ["", "main", "main/", "main/a", "main/deep/", "none/", "/main"]


class Player:
    """Makes one seeded series of calls. Versions are opaque, so it numbers them as they come."""

    def __init__(self, store, seed):
        self.store, self.chance, self.versions = store, random.Random(seed), {}

    def numbered(self, path, answer):
        if getattr(answer, "version", None) is None:
            return answer
        known = self.versions.setdefault(path, [])
        known += [answer.version] * (answer.version not in known)
        return replace(answer, version=known.index(answer.version))

    async def step(self):
        store, pick = self.store, self.chance.choice
        at, number = self.chance.randrange(len(PATHS)), self.chance.randrange(12)
        path, known = PATHS[at], self.versions.get(PATHS[at]) or ["0"]
        named = MemoryOperation(f"{at} {number}", pick("aaaab"))
        change = {
            "expected_version": pick([None, None, known[-1], known[-1], known[0], "other", ""]),
            "operation": pick([None, named]),
        }
        metadata = pick([None, {}, {"by": "ann"}, {"by": "bob"}, {"by": 1}])
        sizes = {name: pick([0, 2, 30, 30, 99, 99]) for name in ("max_chars", "max_file_chars")}
        sizes |= {"limit": pick([1, 9]), "max_files": pick([1, 9])}
        call = pick(
            [
                lambda: store.read(path, max_chars=pick([0, 1, 4, 999])),
                lambda: store.write(path, pick(TEXTS), **change),
                lambda: store.write_with_metadata(path, pick(TEXTS), metadata=metadata, **change),
                lambda: store.delete(path, **change),
                lambda: store.get_operation(named),
                lambda: store.list_paths(pick(PREFIXES), limit=pick([0, 2, 9])),
                lambda: store.list_child_paths(pick(PREFIXES), limit=pick([0, 2, 9])),
                lambda: store.search(pick(PREFIXES), pick(["TEA", "coffee a.md", " "]), **sizes),
            ]
        )
        try:
            return self.numbered(path, await call())
        except ValueError:
            return ValueError
        except (TypeError, RuntimeError) as error:
            return type(error)


async def test_random_calls_get_the_same_answers(ws, tmp_path):
    seed = str(ws.config.storage.backend)
    ours = Player(AmbitMemoryStore(ws), seed)
    theirs = Player(SqliteMemoryStore(database=tmp_path / "stock.db"), seed)
    answers = []
    for _ in range(500):
        answers.append(await theirs.step())
        assert await ours.step() == answers[-1]
    assert {harness.MemoryConflictError, harness.MemoryOperationConflictError} <= {
        each for each in answers if isinstance(each, type)
    }
    assert any(getattr(each, "replayed", False) for each in answers)
    assert any(getattr(each, "matches", False) for each in answers)
    assert ws.violations() == []


def test_it_has_every_optional_protocol(store):
    for name in ("", "Metadata", "ChildListing", "Searchable"):
        assert isinstance(store, getattr(harness, f"{name}MemoryStore"))


async def test_of_writers_that_race_one_wins_and_an_operation_lands_once(store):
    def write(text, operation=None):
        return store.write(
            f"main/{bool(operation)}", text, expected_version=None, operation=operation
        )

    results = await asyncio.gather(*map(write, "abcdef"), return_exceptions=True)
    assert sum(isinstance(each, harness.MemoryConflictError) for each in results) == 5
    results = await asyncio.gather(*(write("a", MemoryOperation("id", "a")) for _ in range(6)))
    assert (
        sorted((each.replayed, each.version) for each in results)
        == [(False, "1")] + [(True, "1")] * 5
    )


async def test_an_operation_outlasts_the_process_and_stays_in_its_scope(store, file_ws):
    operation = MemoryOperation("id", "print")
    with acting_as(project_id="alpha"):
        first = await store.write("main/a.md", "tea", expected_version=None, operation=operation)
    with Workspace.open(file_ws.location) as again:
        for project, known in [("alpha", replace(first, replayed=True)), ("beta", None)]:
            assert await AmbitMemoryStore(again, project).get_operation(operation) == known


async def test_its_files_are_documents_whose_metadata_ends_with_the_version(store, file_ws):
    await store.write_with_metadata(
        "main/a.md", "tea\n", expected_version=None, metadata={"a": "b"}
    )
    documents = Documents(file_ws.agent("ops"), "pydantic-ai")
    documents.append("main/a.md", "coffee\n")
    documents.write("main/no such name.md", "coffee")
    documents.write("main/b.md", b"\xff")
    file = await store.read("main/a.md", max_chars=99)
    assert (file.content, file.metadata) == ("tea\ncoffee\n", None)
    assert await store.list_paths(limit=9) == ["main/a.md", "main/b.md"]
    assert (await store.read("main/b.md", max_chars=9)).content == "\ufffd"


async def test_what_is_not_text_is_refused_and_deletes_nothing(store):
    version = (await store.write("main/a.md", "tea", expected_version=None)).version
    with pytest.raises(ValueError, match="holds text"):
        await store.write("main/a.md", None, expected_version=version)
    assert (await store.read("main/a.md", max_chars=9)).content == "tea"


async def test_a_large_folder_follows_other_writers_and_stays_in_its_scope(store, file_ws):
    documents = Documents(file_ws.agent("ops", project_id="alpha"), "pydantic-ai")
    paths = [f"main/{number:02}.md" for number in range(70)]
    for path in paths:
        documents.write(path, "tea")
    with acting_as(project_id="alpha"):
        for _ in range(3):
            assert await store.list_child_paths("main/", limit=99) == paths
            documents.delete(paths.pop(0))
    with acting_as(project_id="beta"):
        assert await store.list_child_paths("main/", limit=99) == []
