"""In shadow, Ambit records what it would have when enforcing."""

import pytest

from agentambit import acting_as
from tests.adapters.mem0.scripted import texts
from tests.adapters.mem0.test_apart import ANN, COFFEE, TEA, about_drinks


@pytest.mark.parametrize(
    ("settings", "first", "second", "found"),
    [
        (ANN, {"run_id": "r1"}, {"run_id": "r2"}, ["meaning"]),
        ({}, {"run_id": "r1"}, {"run_id": "r2"}, []),
        ({}, {"expiration_date": "2001-01-01", **ANN}, ANN, []),
    ],
    ids=["one user", "two runs", "expired"],
)
def test_it_compares_the_same_memories(wrap, file_ws, settings, first, second, found):
    memory = wrap(judge=about_drinks, shadow=True, **settings)
    memory.add(TEA, **first, agent_id="pia", infer=False)
    memory.add(COFFEE, **second, agent_id="rex", infer=False)
    assert texts(memory.get_all(filters=second)) == [COFFEE]
    assert [each.reason for each in file_ws.violations()] == found
    assert all(each.shadow for each in (*file_ws.violations(), *file_ws.audit("mem0")))


def test_a_reset_ends_each_users_copies(wrap, file_ws):
    memory, ann = wrap(shadow=True), file_ws.agent("pia", **ANN)
    memory.add(TEA, **ANN, infer=False)
    assert [each.value for each in ann.entries("mem0")] == [TEA]
    memory.reset()
    assert ann.keys("mem0") == []


def held(memory, project, key):
    """What a project is given by a listing, and by id."""
    with acting_as(project_id=project):
        listed, found = texts(memory.get_all(filters=ANN)), memory.get(key)
    assert listed == ([found["memory"]] if found else [])
    return listed


@pytest.mark.parametrize("order", [("alpha", "beta"), ("beta", "alpha")], ids="-".join)
@pytest.mark.parametrize("then", ["nothing", "observed", "adopted", "edited", "deleted"])
def test_a_memory_that_another_project_updated_stays_its_owners(wrap, bare, caplog, order, then):
    memory = wrap(shadow=True)
    with acting_as(project_id="alpha"):
        key = memory.add(TEA, **ANN, infer=False)["results"][0]["id"]
    with acting_as(project_id="beta"):
        memory.update(key, COFFEE)
    if then == "observed":
        assert [*memory.adopt(observed=True).shared] == [f"mem0/{key}"]
    elif then == "adopted":
        memory.adopt("alpha")
    elif then == "edited":
        bare.update(key, "Likes water")
    elif then == "deleted":
        bare.delete(key)

    stored, enforcing = texts(bare.get_all(filters=ANN)), wrap()
    assert {each: held(enforcing, each, key) for each in order} == {"alpha": stored, "beta": []}
    assert texts(bare.get_all(filters=ANN)) == stored
    assert "wrapped store failed" not in caplog.text


def test_an_old_memory_that_one_project_read_and_another_updated_waits_for_adopt(wrap, bare):
    key, memory = bare.add(TEA, **ANN, infer=False)["results"][0]["id"], wrap(shadow=True)
    with acting_as(project_id="alpha"):
        memory.get(key)
    with acting_as(project_id="beta"):
        memory.update(key, COFFEE)

    enforcing = wrap()
    assert held(enforcing, "beta", key) == held(enforcing, "alpha", key) == []
    assert enforcing.adopt("alpha").adopted == [f"mem0/{key}"]
    assert (held(enforcing, "alpha", key), held(enforcing, "beta", key)) == ([COFFEE], [])
