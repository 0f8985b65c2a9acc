"""A drop-in: mem0's own answers and costs, with each change attributed."""

import asyncio
import re
import subprocess
import sys
import threading
from collections import Counter
from datetime import date

import pytest
from mem0 import AsyncMemory

from agentambit import Blocked, InvalidInput, acting_as
from agentambit_mem0 import AmbitMem0, AsyncAmbitMem0
from tests.adapters.mem0.conftest import Awaited
from tests.adapters.mem0.scripted import config, contents, embedded, prompts, stock, texts

ANN = {"user_id": "ann"}


def first_id(answer):
    return answer["results"][0]["id"]


def tour(memory):
    """Every call, as mem0's tutorial makes it."""
    said = [
        {"role": "user", "content": "{tea with @Bo} {Oslo}"},
        {"role": "assistant", "content": "Ok"},
    ]
    added = memory.add(said, user_id="ann", metadata={"topic": "food"})
    tea, oslo = (each["id"] for each in added["results"])
    return [
        added,
        memory.add("{tea with @Bo} {coffee with @Bo}", user_id="ann"),
        memory.add("gold", user_id=7, agent_id="pia", run_id="r1", infer=False),
        memory.add("BTC", user_id="cy", infer=False, expiration_date=date(2001, 1, 1)),
        memory.add("steps", agent_id="pia", memory_type="procedural_memory"),
        memory.search("tea @Bo", filters=ANN, top_k=2, explain=True),
        memory.search("tea", filters=ANN | {"topic": {"in": ["food"]}}),
        memory.get_all(filters={"user_id": 7}),
        memory.get_all(filters={"user_id": "cy"}),
        memory.get_all(filters={"user_id": "cy"}, show_expired=True),
        memory.update(oslo, "Oslo with @Cy"),
        memory.update(memory_id=oslo, text="Oslo and gold with @Cy"),
        memory.update(oslo, metadata={"topic": "home"}),
        memory.search("gold @Cy", filters=ANN, top_k=1),
        memory.get(oslo),
        memory.delete(tea),
        memory.get(tea),
        [
            [(h["event"], h["old_memory"], h["new_memory"]) for h in memory.history(i)]
            for i in (tea, oslo)
        ],
        memory.delete_all(user_id="ann"),
        memory.get_all(filters=ANN),
    ]


def timeless(value):
    return re.sub(r"[0-9a-f-]{36}|\d{4}-\d\d-\d\dT[\d:.+]+", "", repr(value))


def test_it_answers_as_mem0_does_and_adds_no_model_or_embedding_call(memory, native, file_ws):
    twin = stock(kind=type(native))
    assert timeless(tour(memory)) == timeless(tour(Awaited(twin)))
    assert timeless(prompts(native)) == timeless(prompts(twin)) and len(prompts(native)) == 3
    ours, theirs = Counter(embedded(native)), Counter(embedded(twin))
    # By itself, mem0 also embeds an entity again when it takes a memory off it.
    assert ours <= theirs and (theirs - ours).keys() == {"Bo"}
    assert file_ws.violations() == []


def test_each_change_is_an_attributed_version(memory, file_ws):
    key = first_id(memory.add("{tea}", user_id="ann", agent_id="pia", run_id="monday"))
    with acting_as(agent_id="rex", session_id="tuesday"):
        memory.get(key)
        memory.update(key, "coffee")
    memory.delete(key)
    deleted, *versions = file_ws.agent("tony", **ANN).history(f"mem0/{key}")
    assert (deleted.agent_id, deleted.deleted) == ("app", True)
    assert [(v.agent_id, v.session_id, v.value) for v in versions] == [
        ("rex", "tuesday", "coffee"),
        ("pia", "monday", "tea"),
    ]


def test_agents_share_a_users_memories_and_mem0s_ids_still_filter(memory):
    memory.add("{tea}", user_id="ann", agent_id="pia")
    memory.add("{Oslo}", user_id="ann", agent_id="rex")
    assert texts(memory.search("tea", filters=ANN)) == ["Oslo", "tea"]
    with acting_as(agent_id="rex"):
        assert texts(memory.search("tea", filters=ANN | {"agent_id": "pia"})) == ["tea"]
    assert texts(memory.search("tea", filters={"agent_id": "pia", "AND": [ANN]})) == ["tea"]


def test_acting_as_wins_over_mem0s_ids_which_stay_as_labels(memory, file_ws):
    with acting_as(user_id="ann", agent_id="pia", session_id="s"):
        key = first_id(memory.add("{tea}", user_id="bob", agent_id="rex", run_id="r"))
        assert texts(memory.get_all(filters={"user_id": "bob"})) == ["tea"]
    entry = file_ws.agent("tony", **ANN).read(f"mem0/{key}")
    assert (entry.agent_id, entry.session_id) == ("pia", "s")
    assert texts(memory.get_all(filters={"user_id": "bob"})) == []


def test_ambits_user_stands_in_where_mem0_wants_an_id(memory):
    with pytest.raises(ValueError, match="at least one"):
        memory.search("tea")
    with acting_as(**ANN):
        memory.add("{tea}")
        assert texts(memory.search("tea")) == ["tea"]
        with pytest.raises(ValueError, match="At least one"):
            memory.delete_all()
    assert texts(memory.get_all(filters=ANN)) == ["tea"]


@pytest.mark.parametrize("action", ["block", "hold"])
def test_a_write_that_does_not_land_leaves_mem0_as_it_was(memory, native, file_ws, action):
    memory.add("{Oslo}", user_id="ann", agent_id="rex")
    key = first_id(memory.add("{tea with @Bo}", user_id="ann", agent_id="pia"))
    file_ws.declare("mem0", on_contention=action)
    before = contents(native)
    for agent, attempt in [
        ("sam", lambda: memory.update(key, "coffee with @Cy")),
        ("tim", lambda: memory.delete(key)),
        ("rex", lambda: memory.delete_all(**ANN)),
    ]:
        with acting_as(agent_id=agent), pytest.raises(Blocked):
            attempt()
    assert contents(native) == before


def test_an_add_that_is_refused_after_extraction_leaves_mem0_as_it_was(memory, native, file_ws):
    memory.add("{Oslo}", **ANN)
    before, ask = contents(native), native.llm.generate_response

    def revoking(**options):
        file_ws.declare("mem0", agents=["rex"])
        return ask(**options)

    native.llm.generate_response = revoking
    for _ in range(2):
        with pytest.raises(Blocked):
            memory.add("{tea with @Bo} {coffee}", user_id="ann", agent_id="pia")
    assert contents(native) == before
    assert len(prompts(native)) == 2  # the second was refused before the model was asked


def test_a_dispute_that_is_resolved_in_ambit_reaches_mem0(memory, bare, native, file_ws):
    key = first_id(memory.add("{tea with @Bo}", user_id="ann", metadata={"topic": "food"}))
    file_ws.agent("ops", **ANN).resolve(f"mem0/{key}", "coffee")
    [found] = memory.search("coffee", filters=ANN, threshold=0.9)["results"]
    assert (found["memory"], found["metadata"]) == ("coffee", {"topic": "food"})
    assert [each["new_memory"] for each in bare.history(key)] == ["tea with @Bo", "coffee"]
    assert contents(native)[1] == []


def test_bad_input_gets_a_clear_error(memory, native, file_ws):
    for unknown in ("", "nope", "a/../b", 7, None, "0" * 8 + "-0000" * 3 + "-" + "0" * 12):
        assert (memory.get(unknown), memory.history(unknown)) == (None, [])
        with pytest.raises(ValueError, match="not found"):
            memory.delete(unknown)
    with pytest.raises(ValueError, match="whitespace"):
        memory.add("{tea}", user_id="ann b")
    with pytest.raises(ValueError, match="Top-level"):
        memory.search("tea", user_id="ann")
    other = AmbitMem0 if isinstance(native, AsyncMemory) else AsyncAmbitMem0
    with pytest.raises(InvalidInput, match="wraps mem0's"):
        other(native, file_ws)


def test_it_has_mem0s_settings_and_none_of_its_stores(file_ws):
    with AmbitMem0.from_config(config(), workspace=file_ws) as memory:
        assert memory.config.vector_store.provider == "qdrant" and prompts(memory) == []
        assert not any(hasattr(memory, name) for name in ("vector_store", "entity_store", "db"))
        memory.custom_instructions = "Keep only drinks"
        memory.add("{tea}", **ANN)
        assert "Keep only drinks" in prompts(memory)[0]
    assert file_ws.erase(**ANN).unreadable == []


async def test_async_calls_run_side_by_side_and_off_the_loop(file_ws, monkeypatch):
    native, threads, run = stock(kind=AsyncMemory), set(), type(file_ws.runner).run
    memory = AsyncAmbitMem0(native, file_ws)

    def watched(*arguments):
        threads.add(threading.current_thread())
        return run(*arguments)

    monkeypatch.setattr(type(file_ws.runner), "run", watched)

    async def visit(number):
        with acting_as(project_id=f"p{number % 4}"):
            key = first_id(await memory.add(f"{{tea {number} @Bo}}", **ANN))
            await memory.update(key, f"tea {number}")
            return texts(await memory.search("tea", filters=ANN))

    for number, found in enumerate(await asyncio.gather(*map(visit, range(40)))):
        assert f"tea {number}" in found
        assert {int(text.split()[1]) % 4 for text in found} == {number % 4}
    assert threads and threading.current_thread() not in threads
    assert sum(text.startswith("tea ") for text in embedded(native)) == 80


def test_without_mem0_the_import_names_the_extra():
    code = "import sys; sys.modules['mem0'] = None; import agentambit_mem0"
    failed = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "agentambit[mem0]" in failed.stderr.splitlines()[-1]
