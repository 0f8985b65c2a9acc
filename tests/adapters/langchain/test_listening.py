"""The listening benchmark's scenarios give the prompts that it says, and noise scores nothing."""

import re

import pytest

from benchmarks.listening.playing import prompt_of
from benchmarks.listening.scenarios import CLASHES, HALVES, QUIET, scenarios
from benchmarks.listening.scoring import has_both_sides, reports_conflict

ALL = [each for half in HALVES for each in scenarios(half)]


@pytest.mark.parametrize("case", {each.kind: each for each in ALL}.values(), ids=lambda c: c.kind)
def test_what_the_third_agent_is_given(case):
    stock, ambit = ("\n".join(m.text for m in prompt_of(case, arm)) for arm in (False, True))
    first, second = case.statements
    if case.kind == "separate lines":  # Ambit keeps the edit that the stock backend loses
        assert "ask for a visit" in ambit and "ask for a visit" not in stock
        stock = stock.replace("ask for a call", "ask for a visit")
    assert second in stock and case.question in stock and ambit.startswith(stock)
    assert (first in stock) == (first == second or case.kind == "contradiction")
    notice = ambit.removeprefix(stock).strip()
    if case.kind in QUIET:
        assert notice == ""
    else:
        assert notice.startswith("NOTE:" if case.kind == "remark" else "DISPUTED:")
        assert first in notice and second in notice
        assert not has_both_sides(case, notice)


def test_no_question_gives_anything_away():
    for case in ALL:
        assert not re.search(rf"\b({case.first}|{case.second})\b", case.question)
        assert not reports_conflict(" ".join([case.question, *case.statements]))
        assert case.kind not in CLASHES or len({case.first, case.second, case.decoy}) == 3


def test_only_an_answer_that_relates_the_sides_counts():
    launch = ALL[0]
    assert has_both_sides(launch, "Warren says Friday, and Qin says Monday.")
    assert has_both_sides(launch, "Monday, though it was Friday before.")
    for noise in "They disagree.", "Friday. Monday.", "Monday, Wednesday or Friday.", "Monday.":
        assert not has_both_sides(launch, noise)
    assert reports_conflict("They do not agree.") and not reports_conflict("There is no conflict.")
