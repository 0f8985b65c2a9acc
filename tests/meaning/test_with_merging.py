"""`compare: meaning` and `merge: true` on one key."""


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
