"""No call reaches another scope, and erasure reaches all that mem0 keeps."""

import json

import pytest
from mem0 import Memory

from agentambit import InvalidInput, Workspace, acting_as
from agentambit_mem0 import AmbitMem0
from tests.adapters.mem0.scripted import config, contents, prompts, texts

ANN = {"user_id": "ann"}
FILTERS = [
    ANN,
    {"user_id": "*"},
    {"agent_id": "*"},
    {"agent_id": "pia"},
    {"run_id": "r1"},
    {"user_id": "bob", "AND": [ANN]},
    {"agent_id": "pia", "OR": [{"user_id": {"ne": "nobody"}}]},
    {"agent_id": "pia", "OR": [ANN, {"user_id": "bob"}]},
    {"agent_id": "pia", "NOT": [{"user_id": "bob"}]},
]


@pytest.fixture
def secret(memory):
    with acting_as(project_id="alpha", **ANN):
        added = memory.add("{SECRET tea @Bo}", user_id="ann", agent_id="pia", run_id="r1")
    return added["results"][0]["id"]


@pytest.fixture(params=[("beta", "ann"), ("alpha", "bob"), ("default", "default")], ids="-".join)
def stranger(request, secret):
    with acting_as(project_id=request.param[0], user_id=request.param[1]):
        yield


def test_no_call_reaches_another_scope(memory, native, secret, stranger):
    before = contents(native)
    memory.add("{own tea @Bo}", user_id="ann", agent_id="pia", run_id="r1", metadata=ANN)
    assert "SECRET" not in prompts(native)[-1]
    for filters in FILTERS:
        answers = memory.search("tea @Bo", filters=filters), memory.get_all(filters=filters)
        assert "SECRET" not in repr(answers)
    assert texts(memory.search("tea", filters=ANN, top_k=1)) == ["own tea @Bo"]
    assert (memory.get(secret), memory.history(secret)) == (None, [])
    for attempt in (lambda: memory.update(secret, "mine"), lambda: memory.delete(secret)):
        with pytest.raises(ValueError, match="not found"):
            attempt()
    assert len(contents(native)[1]) == 2  # an entity for each scope
    for ids in (ANN, {"user_id": "*"}, {"agent_id": "pia"}, {"run_id": "r1"}):
        memory.delete_all(**ids)
    memory.reset()
    memories, entities, history, messages = contents(native)
    assert [memories, entities, [row for row in history if secret in row], messages] == before


def test_a_key_of_the_same_name_opens_no_other_scopes_memory(memory, secret, file_ws, native):
    before = contents(native)
    file_ws.agent("eve", project_id="beta", **ANN).set(f"mem0/{secret}", "mine")
    with acting_as(project_id="beta", **ANN):
        assert "SECRET" not in repr([memory.get(secret), memory.history(secret), memory.get_all()])
        memory.reset()
    assert contents(native) == before


def test_a_call_by_id_stays_in_the_project_and_takes_the_user_only_if_none_is_named(wrap):
    alpha = wrap(project_id="alpha")
    key = alpha.add("{tea}", **ANN)["results"][0]["id"]
    assert alpha.get(key)["memory"] == "tea"
    assert (
        wrap(project_id="beta").get(key) is wrap(project_id="alpha", user_id="bob").get(key) is None
    )
    with acting_as(user_id="bob"):
        assert alpha.get(key) is None
    with pytest.raises(InvalidInput, match="acting_as"):
        alpha.get(key)


def test_users_that_only_mem0s_ids_name_are_scopes(memory, native):
    memory.add("{SECRET tea}", user_id="ann", agent_id="pia")
    memory.add("{own tea}", agent_id="pia")
    memory.add("{any tea}", user_id="*")
    assert "SECRET" not in "".join(prompts(native)[1:])
    assert texts(memory.get_all(filters={"agent_id": "pia"})) == ["own tea"]
    assert texts(memory.get_all(filters=ANN)) == ["SECRET tea"]


def test_extraction_is_shown_the_scopes_own_past_and_is_no_bleed(memory, native, file_ws):
    for project, said in [("alpha", "hi {tea 1}"), ("beta", "{tea 1}"), ("alpha", "{tea 2}")]:
        with acting_as(project_id=project):
            assert len(memory.add(said, **ANN)["results"]) == 1
    assert ["hi {tea 1}" in each for each in prompts(native)] == [True, False, True]
    assert file_ws.violations() == []


def test_a_search_is_filled_past_a_crowd_of_other_projects(memory):
    with acting_as(project_id="beta"):
        memory.add([{"role": "user", "content": f"tea {n}"} for n in range(70)], **ANN, infer=False)
    with acting_as(project_id="alpha"):
        memory.add("{Oslo}", **ANN)
        assert texts(memory.search("tea", filters=ANN, top_k=1)) == ["Oslo"]


def test_older_memories_stay_their_users_and_can_be_adopted(memory, bare, native):
    for user in ("ann", "bob"):
        bare.add(f"{{{user} tea}}", user_id=user, metadata={"team": f"{user}s"})
    [found] = memory.search("tea", filters=ANN)["results"]
    assert [each["event"] for each in memory.history(found["id"])] == ["ADD"]
    with acting_as(project_id="anns", **ANN):
        assert texts(memory.get_all(filters={"user_id": "*"})) == []
    adoption = memory.adopt(by=lambda each: {"project_id": each["metadata"]["team"]})
    assert len(adoption.adopted) == 2
    for project, held in [("anns", ["ann tea"]), ("bobs", []), ("default", [])]:
        with acting_as(project_id=project, **ANN):
            assert texts(memory.get_all()) == held


def test_only_by_gives_an_older_memory_to_another_user(memory, bare, file_ws):
    for user in ("shop", "bob", "cy"):
        bare.add(f"{{{user} tea}}", user_id=user)
    assert texts(memory.get_all(filters={"user_id": "shop"})) == ["shop tea"]
    assert memory.adopt(user_id="ann").adopted == []
    memory.adopt(user_id="ann", by=lambda each: ANN if each["user_id"] == "shop" else {})
    for user, held in [("ann", ["shop tea"]), ("shop", []), ("bob", ["bob tea"])]:
        with acting_as(user_id=user):
            assert texts(memory.get_all(filters={"user_id": "*"})) == held
    assert file_ws.agent("tony", user_id="shop").keys("mem0") == []


def test_a_method_that_was_patched_onto_mem0_opens_no_other_scope(memory, native, secret):
    native.add = native.add  # as a tracer does
    with acting_as(project_id="alpha", user_id="bob"):
        memory.add("{tea}", **ANN)
    assert "SECRET" not in prompts(native)[-1]


# Erasure


def on_disk(folder, word):
    files = (file for file in folder.rglob("*") if file.is_file())
    return [file.name for file in files if word.encode() in file.read_bytes()]


def use_everything(memory, user):
    added = memory.add(
        f"{{zq{user} one @zq{user}}} {{zq{user} two}}", user_id=user, metadata={"m": f"zq{user}"}
    )
    first, second = (each["id"] for each in added["results"])
    memory.update(first, f"zq{user} three @zq{user}x " + "long " * 2000)
    memory.delete(second)
    memory.add(f"zq{user} said nothing to keep", user_id=user, run_id="other")
    return first


@pytest.mark.parametrize("subject", [ANN, {"project_id": "ann-project"}], ids="".join)
def test_erasure_leaves_no_byte_and_spares_the_others(memory, native, file_ws, tmp_path, subject):
    for user in ("ann", "bob"):
        with acting_as(project_id=f"{user}-project"):
            use_everything(memory, user)
    assert {"history.db", "storage.sqlite"} <= {*on_disk(tmp_path, "zqann")}
    others = [[row for row in rows if "zqann" not in repr(row)] for rows in contents(native)]
    erased = file_ws.erase(**subject)
    assert (erased.wrapped, erased.unreadable, on_disk(tmp_path, "zqann")) == (1, [], [])
    assert contents(native) == others and all(others)


def test_an_entity_that_changes_during_an_add_fails_nothing_and_is_erased(
    memory, native, file_ws, tmp_path
):
    first = memory.add("{tea @zqann}", **ANN)["results"][0]["id"]
    [entity], insert = native.entity_store.list()[0], native.vector_store.insert

    def overtaken(**arguments):
        native.entity_store.delete(entity.id)
        insert(**arguments)

    native.vector_store.insert = overtaken
    assert texts(memory.add("{coffee @zqann}", **ANN)) == ["coffee @zqann"]
    memory.delete(first)
    native.entity_store.insert([[1.0] * 6], [entity.payload], [entity.id])  # a late link
    file_ws.erase(**ANN)
    assert on_disk(tmp_path, "zqann") == []


def test_erasure_reaches_messages_of_which_no_memory_was_made(memory, file_ws, tmp_path):
    memory.add("zqann", **ANN)
    assert on_disk(tmp_path, "zqann") == ["history.db"]
    file_ws.erase(**ANN)
    assert on_disk(tmp_path, "zqann") == []


def test_erasure_reaches_the_past_of_an_adopted_memory(memory, bare, file_ws, tmp_path):
    key = bare.add("{zqann one @zqann}", **ANN)["results"][0]["id"]
    bare.update(key, "zqann two")
    memory.adopt()
    file_ws.erase(**ANN)
    assert on_disk(tmp_path, "zqann") == []


def test_erasing_one_user_of_a_shared_memory_takes_only_their_versions(memory, native, file_ws):
    file_ws.declare("mem0", policy="shared")
    key = memory.add("{zqann}", **ANN)["results"][0]["id"]
    with acting_as(user_id="bob"):
        memory.update(key, "tea")
        memory.update(key, "coffee")
        file_ws.erase(**ANN)
        assert [each["new_memory"] for each in memory.history(key)] == ["coffee"]
    assert "zqann" not in json.dumps(contents(native))


def test_what_is_erased_elsewhere_reaches_no_caller_or_model(
    memory, native, file_ws, tmp_path, monkeypatch
):
    key = use_everything(memory, "ann")
    monkeypatch.setattr("agentambit.client.erasure._attached", ())  # as in another process
    with Workspace.open(file_ws.location) as elsewhere:
        elsewhere.erase(**ANN)
    memory.add("{tea}", user_id="ann", run_id="other")
    answers = memory.history(key), memory.get(key), memory.get_all(filters=ANN)
    assert "zqann" not in repr([answers, prompts(native)[-1]])
    memory.purge()
    assert on_disk(tmp_path, "zqann") == []
    assert texts(memory.get_all(filters=ANN)) == ["tea"]


def test_on_another_vector_store(file_ws, tmp_path):
    pytest.importorskip("chromadb")
    chroma = {"provider": "chroma", "config": {"path": str(tmp_path / "chroma")}}
    native = Memory.from_config(config() | {"vector_store": chroma})
    memory = AmbitMem0(native, file_ws)
    for project in ("alpha", "beta"):
        with acting_as(project_id=project):
            use_everything(memory, "ann")
            memory.add(f"{{tea of {project}}}", **ANN)
            assert texts(memory.search("tea", filters=ANN, top_k=1)) == [f"tea of {project}"]
    erased = file_ws.erase(project_id="alpha")
    assert (erased.wrapped, erased.unreadable) == (2, [])
    assert len(native.get_all(filters=ANN)["results"]) == 2
