"""What mem0 keeps apart or hides is not quoted by a notice."""

from datetime import UTC, datetime, timedelta

import pytest
from mem0.memory import main

from agentambit import acting_as
from agentambit_mem0 import groups
from tests.adapters.mem0.scripted import contents, texts

TEA, COFFEE = "I drink only tea", "I drink only coffee"
ANN = {"user_id": "ann"}


def about_drinks(earlier, new):
    return "drink" in earlier and "drink" in new


@pytest.mark.parametrize(
    ("settings", "first", "second", "is_told"),
    [
        ({}, {"run_id": "r1"}, {"run_id": "r2"}, False),
        ({"user_id": "service"}, ANN, {"user_id": "bob"}, False),
        ({}, {"run_id": "r1", "agent_id": "pia"}, {"run_id": "r1", "agent_id": "rex"}, True),
        ({}, {"agent_id": "pia"}, {"agent_id": "rex"}, True),
        ({}, {"run_id": "r1", **ANN}, {"run_id": "r2", **ANN}, True),
        (ANN, {"run_id": "r1"}, {"agent_id": "rex", **ANN}, True),
    ],
)
def test_a_memory_is_compared_with_its_users_or_else_its_runs(
    wrap, settings, first, second, is_told
):
    memory = wrap(judge=about_drinks, **settings)
    memory.add(TEA, **first, infer=False)
    memory.add(COFFEE, **second, infer=False)
    [found] = texts(memory.get_all(filters=second))
    assert (TEA in found) is is_told


@pytest.mark.parametrize("is_read_first", [False, True])
def test_a_memory_stops_contradicting_when_it_expires(wrap, file_ws, monkeypatch, is_read_first):
    memory, today = wrap(judge=about_drinks), datetime.now(UTC)
    memory.add(TEA, **ANN, agent_id="pia", infer=False, expiration_date=today + timedelta(days=1))
    if is_read_first:
        memory.add(COFFEE, **ANN, agent_id="pia", infer=False)
        assert TEA in texts(memory.get_all(filters=ANN))[0]

    class Later(datetime):
        @classmethod
        def now(cls, zone=None):
            return today + timedelta(days=3)

    for module in (main, groups):
        monkeypatch.setattr(module, "datetime", Later)
    if not is_read_first:
        memory.add(COFFEE, **ANN, agent_id="rex", infer=False)
    assert texts(memory.get_all(filters=ANN)) == [COFFEE]
    assert texts(memory.get_all(filters=ANN, show_expired=True)) == [COFFEE, TEA]
    assert file_ws.violations() == []


def test_a_memory_that_is_given_back_its_life_is_compared_again(wrap):
    memory = wrap(judge=about_drinks)
    [tea] = memory.add(TEA, **ANN, infer=False, expiration_date="2001-01-01")["results"]
    [coffee] = memory.add(COFFEE, **ANN, infer=False)["results"]
    assert memory.get(coffee["id"])["memory"] == COFFEE
    memory.update(tea["id"], None, None, None)
    assert TEA in memory.get(coffee["id"])["memory"]


def test_a_reset_that_names_no_user_empties_the_project_and_no_other(wrap, bare, native):
    bare.add("{older tea}", user_id="cy")
    beta = wrap(project_id="beta")
    beta.add("{kept tea}", **ANN)
    memory = wrap()
    for user in ("ann", "bob"):
        memory.add("{tea}", user_id=user)
    memory.add("nothing to keep", user_id="di")
    memory.add("{tea}", agent_id="pia")
    with acting_as(user_id="bob"):
        wrap().reset()
    assert texts(memory.get_all(filters=ANN)) == ["tea"]
    memory.reset()
    memories, _, _, messages = contents(native)
    assert texts(beta.get_all(filters=ANN)) == ["kept tea"]
    assert len(memories) == len(messages) == 1
