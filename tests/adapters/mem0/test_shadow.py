"""In shadow, Ambit records what it would have when enforcing."""

import pytest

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


def test_a_reset_ends_each_users_copies(wrap, file_ws):
    memory, ann = wrap(shadow=True), file_ws.agent("pia", **ANN)
    memory.add(TEA, **ANN, infer=False)
    assert [each.value for each in ann.entries("mem0")] == [TEA]
    memory.reset()
    assert ann.keys("mem0") == []
