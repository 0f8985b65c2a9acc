"""The local judge on model-labelled notes."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agentambit.meaning import Pair, Relation
from agentambit.model.statements import Statement
from tests.models.labelled import TEAM, alarms, cases, tally


def test_new_notes_of_a_team_meet_the_floors(judge, tmp_path):
    team = [case for case in cases("held_out") if case.section == TEAM]
    hits, contradictions, false, others = tally(alarms(tmp_path / "ws", team))
    assert hits >= 0.85 * contradictions > 0 and false <= 0.03 * others


def test_each_kind_of_pair_that_the_rules_know(judge, tmp_path):
    found = alarms(tmp_path / "ws", [case for case in cases("tuning") if case.section != TEAM])
    wrong = [case for case, is_alarm in found.items() if is_alarm != (case.label == "x")]
    # Another CPU rounds differently, so one that is near a threshold may fall the other way.
    assert len(wrong) <= 2 and not any(case.section == "The manual's pairs" for case in wrong)


def is_same(judge, earlier, new):
    pair = Pair(Statement(earlier), Statement(new), replaces=True)
    return judge.is_worth_judging(pair) and judge.relate([pair]) == [Relation.SAME]


def test_only_a_restatement_is_the_same(judge):
    same = [case for case in cases("held_out") if is_same(judge, case.earlier, case.new)]
    assert len(same) >= 20 and {case.label for case in same} == {"="}


@pytest.mark.parametrize(
    ("keys", "is_compared"),
    [
        (("views/warren", "views/qin"), True),
        (("a", "b"), True),
        (("a/b", "a/c"), True),
        (("views/btc", "views/eth"), False),
    ],
)
def test_a_key_is_a_subject_unless_it_is_an_author_or_a_label(file_ws, keys, is_compared):
    file_ws.declare("notes", policy="shared", compare="meaning")
    file_ws.agent("warren").set(f"notes/{keys[0]}", "Bullish")
    assert bool(file_ws.agent("qin").set(f"notes/{keys[1]}", "Bearish").violation) == is_compared


@pytest.mark.parametrize(
    ("earlier", "new"),
    [
        ("The fee is $1,200.", "The fee is $1,201."),
        ("The fee is $12.", "The fee is €12."),
        ("The walk is 60 minutes.", "The walk is 61 minutes."),
        ("The parcel weighs 1 kg.", "The parcel weighs 1010 g."),
        ("The balance is 40.", "The balance is -40."),
        ("Use Python 3.1.", "Use Python 3.10."),
        ("Send it to Ann.", "Send it to Anne."),
        ("Send it to Jon.", "Send it to John."),
        ("Send it to jon@example.com.", "Send it to john@example.com."),
        ("The file is in /srv/app.", "The file is in /srv/apps."),
        ("Call get_user first.", "Call get_users first."),
        ("The password is Tulip.", "The password is tulips."),
        ("Move 5 from A to B.", "Move 5 from B to A."),
        ("The range is 5 to 10.", "The range is 10 to 5."),
        ("Admins must use a key.", "Admins should use a key."),
        ("The tests pass.", "The tests pass?"),
        ("The tests pass.", "The tests pass, and the docs are built."),
        ("Der Server läuft.", "Der Server steht."),
        ("Bullish", "Very bullish"),
    ],
)
def test_a_small_change_is_not_the_same(judge, earlier, new):
    assert not is_same(judge, earlier, new) and not is_same(judge, new, earlier)


PIECES = (
    "Ada is the a not has 1 one's May 3pm 2026 $5 k % : — , . ? # - ٣ ² İ 9e999 She leads lives"
)
TEXTS = st.lists(st.sampled_from(PIECES.split()), max_size=7).map(" ".join) | st.text(max_size=20)


@settings(max_examples=60)
@given(TEXTS, TEXTS, TEXTS, TEXTS, st.booleans())
def test_any_text_gets_an_answer(judge, earlier, new, context, key, replaces):
    pair = Pair(Statement(earlier, context), Statement(new), (key, "a/b"), replaces=replaces)
    (relation,) = judge.relate([pair])
    assert judge.is_worth_judging(pair) or relation is Relation.OTHER
