"""The index that finds a statement's nearest, by words and by vectors."""

import random

import pytest

from agentambit.meaning import vectors
from agentambit.meaning.candidates import Candidates
from agentambit.model.statements import MOST_STATEMENTS, Statement


@pytest.fixture(params=["numpy", "plain"])
def index(request, monkeypatch):
    if request.param == "plain":
        monkeypatch.setattr(vectors, "_numpy", lambda: None)
    return Candidates()


def put(index, key, text, vector=b""):
    index.put((key, ""), Statement(text), vector)


def nearest(index, text, vector=b"", count=5, wanted=lambda place: True):
    return [each.place[0] for each in index.nearest(Statement(text), vector, count, wanted)]


def vector(seed):
    return random.Random(seed).randbytes(96)


def crowd(index, count):
    for number in range(count):
        put(index, f"k{number}", f"Invoice {number} is paid", vector(number))


def test_a_small_scope_offers_everything(index):
    put(index, "a", "Bullish")
    put(index, "b", "Lunch is at noon")
    assert set(nearest(index, "Neutral")) == {"a", "b"}


def test_a_rare_word_finds_an_old_statement(index):
    crowd(index, 1000)
    assert nearest(index, "Invoice 17 is overdue")[0] == "k17"


def test_a_context_counts_as_words(index):
    for name in "Ada", "Bo":
        index.put((name, ""), Statement("Lives in Paris", name))
    assert nearest(index, "Ada lives in Rome", count=1) == ["Ada"]


def test_a_vector_finds_an_old_statement_in_other_words():
    crowd(index := Candidates(), 3000)
    near = vector(17)[:80] + vector(-1)[80:]
    assert nearest(index, "The bill is outstanding", near)[0] == "k17"


def test_overlap_and_similarity(index):
    put(index, "a", "BTC looks bullish", bytes([3, 4]))
    assert index.compared(Statement("btc looks bullish"), bytes([253, 252]), ("a", ""))[1:] == (
        1,
        -1,
    )
    _, overlap, similarity = index.compared(
        Statement("BTC looks neutral"), bytes([4, 3]), ("a", "")
    )
    assert 0.4 < overlap < 0.5 and similarity == pytest.approx(0.96)


def test_a_vector_may_come_later_or_from_another_model(index):
    def similarity(own):
        return index.compared(Statement("Neutral"), own, ("a", "")).similarity

    put(index, "a", "Bullish")
    assert similarity(vector(1)) is None
    put(index, "a", "Bullish", vector(1))
    assert similarity(vector(1)) == pytest.approx(1) and similarity(bytes(96)) == 0
    assert similarity(b"\1\2") is None and nearest(index, "Neutral", b"\1\2") == ["a"]
    assert len(index) == 1


def test_what_is_removed_is_not_found_and_the_rest_still_is(index):
    crowd(index, 200)
    for number in range(0, 300, 2):
        index.remove((f"k{number}", ""))
    assert len(index) == 100
    for number in range(200):
        found = nearest(index, f"Invoice {number}", vector(number))
        assert (found[0] == f"k{number}") if number % 2 else (f"k{number}" not in found)


def test_a_whole_value_that_is_not_wanted_hides_nothing(index):
    put(index, "old", "Invoice 5 is unpaid", vector(-1))
    crowd(index, MOST_STATEMENTS)
    assert nearest(index, "Invoice 5 is paid", vector(5), wanted=lambda at: at[0] == "old") == [
        "old"
    ]


def test_a_search_looks_at_few_however_many_there_are(index):
    crowd(index, 5000)
    seen = []
    nearest(index, "Invoice 5 is paid", vector(5), wanted=lambda place: not seen.append(place))
    assert len(seen) < 200
