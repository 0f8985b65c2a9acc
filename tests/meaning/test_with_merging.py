"""`compare: meaning` and `merge: true` on one key."""

import pytest

from agentambit import Blocked
from tests.meaning.test_rule import FRIDAY, MONDAY, OTHER


def test_two_rewordings_of_a_line_that_say_the_same_do_not_clash(ws, team):
    ws.declare("notes", merge=True, trust_informed_writes=True)
    warren, qin, tony = team
    warren.set("notes/plan", "The market is unknown.\nend\n")
    qin.read("notes/plan")
    warren.set("notes/plan", "The market is big.\nend\nby warren\n")
    receipt = qin.set("notes/plan", "The market is large.\nend\n")
    assert (receipt.merged, receipt.violation) == (True, None)
    entry = tony.read("notes/plan")
    assert (entry.value, entry.dispute) == ("The market is large.\nend\nby warren\n", None)


def test_a_stale_line_that_the_merge_drops_is_not_refused(ws, team):
    ws.declare("notes", merge=True, on_contention="block", trust_informed_writes=True)
    warren, qin, tony = team
    warren.set("notes/plan", f"{FRIDAY}\nend\n")
    qin.read("notes/plan")
    warren.set("notes/plan", f"{MONDAY}\nend\n")
    warren.set("notes/memo", MONDAY)
    receipt = qin.set("notes/plan", f"{FRIDAY}\nend\n{OTHER}\n")
    assert (receipt.merged, ws.violations()) == (True, [])
    assert tony.get("notes/plan") == f"{MONDAY}\nend\n{OTHER}\n"


def test_a_new_line_is_refused_for_a_line_that_the_merge_keeps(ws, team):
    ws.declare("notes", merge=True, on_contention="block")
    warren, qin, _ = team
    warren.set("notes/plan", "start\nend\n")
    qin.read("notes/plan")
    warren.set("notes/plan", f"{FRIDAY}\nstart\nend\n")
    with pytest.raises(Blocked) as refusal:
        qin.set("notes/plan", f"start\nend\n{MONDAY}\n")
    assert refusal.value.violation.reason == "meaning"
