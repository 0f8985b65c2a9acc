"""The outcomes of `compare: meaning`, on every store and through a server."""

import pytest

from agentambit import Blocked, InvalidInput, Op, Outcome, Reason
from agentambit.documents import Documents
from agentambit.model import Position, Source
from agentambit.model.names import GROUP

FRIDAY, MONDAY = "The deadline is Friday.", "The deadline is Monday."
OTHER = "The budget is small."


def clash(team):
    team[0].set("notes/a", FRIDAY)
    return team[1].set("notes/b", MONDAY)


def test_a_contradiction_is_contention_and_either_entry_tells_of_the_other(ws, team, judge, clock):
    warren, qin, tony = team
    warren.set("notes/a", FRIDAY)
    assert warren.set("notes/other", OTHER).violation is None
    clock.advance(days=400)
    receipt = qin.set("notes/b", {"content": MONDAY})

    violation = receipt.violation
    assert (violation.type, violation.reason) == ("contention", "meaning")
    assert receipt.outcome is violation.action is Outcome.EMITTED
    assert [(p.agent_id, p.path, p.value) for p in violation.parties] == [
        ("warren", "notes/a", FRIDAY),
        ("qin", None, MONDAY),
    ]
    assert ws.violations() == [violation]
    asked = len(judge.calls)
    listed = {entry.key: entry.notice for entry in tony.entries("notes")}
    notice = tony.read("notes/a").notice
    assert notice == tony.read("notes/b").notice == listed["a"] == listed["b"]
    assert notice.splitlines() == [
        "DISPUTED: these two memories contradict each other.",
        f'- older, in "notes/a": "warren" wrote "{FRIDAY}" at 2026-06-26 07:45:12 UTC',
        f'- newer, in "notes/b": "qin" wrote "{MONDAY}" at 2027-07-31 07:45:12 UTC',
        'In any answer about this, say both what "warren" wrote and what "qin" wrote.',
    ]
    assert listed["other"] is None and tony.read("notes/a").dispute is None
    assert len(judge.calls) == asked
    assert [each.contradiction.id for each in ws.contradictions()] == [violation.id]
    assert ws.check().problems == ()


@pytest.mark.parametrize("how", ["read", "listed", "own", "app's", "by app", "by a person"])
def test_a_knowing_contradiction_is_only_a_remark(ws, team, how):
    warren, qin, tony = team
    app = ws.application("s", "main", project_id="alpha")
    {"own": qin, "app's": app}.get(how, warren).set("notes/a", FRIDAY)
    if how == "read":
        qin.read("notes/a")
    if how == "listed":
        qin.entries("notes")
    writer = {"by app": app, "by a person": ws.operator(project_id="alpha")}.get(how, qin)

    assert writer.set("notes/b", MONDAY).violation is None
    assert ws.violations() == []
    for path in "notes/a", "notes/b":
        heading, older, newer = tony.read(path).notice.splitlines()
        assert heading.startswith("NOTE") and FRIDAY in older and MONDAY in newer


def test_only_what_the_model_had_counts_as_seen(ws, team):
    def in_call(agent, turn):
        return agent.at(Position("run", None, ((turn, "call"),), Source.TOOL))

    warren, qin, tony = team
    warren.set("notes/a", FRIDAY)
    qin.entries("notes", peek=True)
    ws.agent("qin", "another session", "alpha").read("notes/a")
    in_call(qin, "1").read("notes/a")
    assert in_call(qin, "1").set("notes/b", MONDAY).violation
    qin.delete("notes/b")
    in_call(tony, "1").read("notes/a")
    assert in_call(tony, "2").set("notes/c", MONDAY).violation is None


def test_a_person_who_changes_their_mind_calls_nobody(ws, team):
    team[0].at(Position("turn 1", "chat")).set("notes/a", FRIDAY)
    assert team[1].at(Position("turn 2", "chat")).set("notes/b", MONDAY).violation is None
    assert team[2].read("notes/a").notice.startswith("NOTE")


def test_a_paraphrase_of_the_replaced_value_agrees(ws, team, judge):
    warren, qin, tony = team
    warren.set("notes/size", {"content": "The market is big."})
    warren.set("notes/other", OTHER)
    judge.calls.clear()
    assert qin.set("notes/size", {"content": "The market is large."}).violation is None
    assert len(judge.calls) == 1
    entry = tony.read("notes/size")
    assert (entry.notice, entry.claimed_by) == (None, ("warren", "qin"))


@pytest.mark.parametrize("text", ["The market is small.", "The office is closed."])
def test_any_other_replacement_is_judged_by_its_key(ws, team, text):
    team[0].set("notes/size", "The market is big.")
    assert team[1].set("notes/size", text).violation.reason is Reason.WINDOW
    assert len(ws.violations()) == 1


@pytest.mark.parametrize("side", ["a", "b"])
@pytest.mark.parametrize("how", ["changed", "deleted", "expired", "erased"])
def test_it_ends_with_either_statement(ws, team, side, how):
    clash(team)
    writer, other = (team[0], "notes/b") if side == "a" else (team[1], "notes/a")
    path = f"notes/{side}"
    {
        "changed": lambda: writer.set(path, OTHER),
        "deleted": lambda: writer.delete(path),
        "expired": lambda: writer.expire("notes", [side]),
        "erased": lambda: ws.erase(path),
    }[how]()
    assert team[2].read(other).notice is None
    assert ws.contradictions() == []


def test_it_outlasts_a_change_to_other_lines_and_keeps_its_author(ws, team):
    warren, qin, tony = team
    ws.declare("notes", trust_informed_writes=True)
    warren.set("notes/a", f"{FRIDAY}\n{OTHER}")
    tony.set("notes/a", f"{tony.get('notes/a')}\nThe office is closed.")
    qin.set("notes/b", MONDAY)
    tony.set("notes/a", f"{tony.get('notes/a')}\nThe lift is broken.")
    assert f'"warren" wrote "{FRIDAY}"' in tony.read("notes/b").notice
    assert len(ws.violations()) == 1


def test_two_lines_of_one_document_can_contradict(ws, team):
    ws.declare("notes", trust_informed_writes=True)
    warren, qin, tony = (Documents(agent, "notes") for agent in team)
    warren.write("plan.md", "The plan is old.\nThe plan is new.\n")  # one write is not compared
    assert tony.read("plan.md").notice is None
    warren.append("plan.md", f"{FRIDAY}\n")
    assert qin.append("plan.md", f"{MONDAY}\n").violation.reason is Reason.MEANING
    assert f'"warren" wrote "{FRIDAY}"' in tony.read("plan.md").notice


def test_a_dismissed_pair_is_never_raised_again(ws, team):
    violation = clash(team).violation
    for _ in range(2):
        ws.dismiss(violation, by="dana")
    assert team[2].read("notes/a").notice is team[2].read("notes/b").notice is None
    assert ws.violation(violation.id).dismissed_by == "dana"
    assert [e.agent_id for e in ws.audit() if e.op is Op.DISMISS] == ["dana"]

    team[1].delete("notes/b")
    assert team[1].set("notes/c", MONDAY).violation is None
    assert ws.contradictions() == []
    others = [ws.agent(name, project_id="beta") for name in ("warren", "qin")]
    assert clash(others).violation


def test_a_remark_can_be_dismissed_and_a_dispute_over_one_key_cannot(ws, team):
    clash([team[0], team[0]])
    ws.dismiss(team[2].read("notes/a").contradictions[0].id)
    assert team[2].read("notes/a").notice is None
    with pytest.raises(InvalidInput, match="resolve"):
        ws.dismiss(team[1].set("notes/a", OTHER).violation)
    with pytest.raises(InvalidInput, match="no violation or contradiction"):
        ws.dismiss("nothing")


def test_block_refuses_it_until_the_writer_has_read_the_other(ws, team, judge):
    ws.declare("notes", on_contention="block")
    for _ in range(2):
        with pytest.raises(Blocked, match=f'"warren" wrote "{FRIDAY}" in "notes/a"'):
            clash(team)
    assert [v.reason for v in ws.violations()] == ["meaning"]
    assert [entry.notice for entry in team[2].entries("notes")] == [None]
    team[1].read("notes/a")
    judge.calls.clear()
    assert team[1].set("notes/b", MONDAY) and len(judge.calls) == 1


def test_dismissing_a_refusal_lets_the_write_through(ws, team):
    ws.declare("notes", on_contention="block")
    with pytest.raises(Blocked) as refusal:
        clash(team)
    ws.dismiss(refusal.value.violation)
    assert team[1].set("notes/b", MONDAY).outcome is Outcome.OK


def test_hold_waits_for_a_person_who_is_then_not_called_again(ws, team):
    ws.declare("notes", on_contention="hold")
    receipt = clash(team)
    assert not receipt and team[2].keys("notes") == ["a"]
    ws.decide(receipt.approval_id, approve=True, by="dana")
    assert team[2].read("notes/a").notice.startswith("NOTE")
    assert len(ws.violations()) == 1


def test_log_leaves_only_an_event(ws, team):
    ws.declare("notes", on_contention="log")
    assert clash(team).violation is None
    assert team[2].read("notes/a").notice is None
    assert [e.outcome for e in ws.audit() if e.op is Op.REPORT] == [Outcome.LOGGED]


def test_a_withheld_value_is_not_quoted(ws, team):
    ws.declare("notes", on_contested_read="block")
    clash(team)
    ws.agent("pia", project_id="alpha").set("notes/a", f"{FRIDAY}\n{OTHER}")
    assert team[2].read("notes/b").notice is None


def test_no_judge_sees_two_scopes(ws, judge):
    alpha, beta = (ws.agent("warren", project_id=name) for name in ("alpha", "beta"))
    alpha.set("notes/first", "The alpha is here.")
    beta.set("notes/second", "The beta is here.")
    ws.commit([alpha.stage("notes/a", FRIDAY), beta.stage("notes/b", MONDAY)])
    assert judge.calls == [[("The alpha is here.", FRIDAY)], [("The beta is here.", MONDAY)]]


def test_what_an_app_keeps_apart_within_a_scope_is_not_compared(ws, team, judge):
    warren, qin, tony = team
    ws.declare("store", policy="shared", kind="store", compare="meaning")
    warren.set("store/alice/1", FRIDAY)
    assert qin.set("store/bob/1", MONDAY).violation is None
    ws.declare("state", policy="shared", kind="state", compare="meaning")
    warren.set("state/chat", FRIDAY)
    warren.commit([warren.stage("state/a", FRIDAY, annotations={GROUP: "team"})])
    qin.commit([qin.stage("state/private", MONDAY, annotations={GROUP: False})])
    assert judge.calls == []

    assert qin.set("store/alice/2", MONDAY).violation
    assert qin.commit([qin.stage("state/b", MONDAY, annotations={GROUP: "team"})])[0].violation
    warren.annotate("state", {"a": {GROUP: False}})
    assert tony.read("state/b").notice is None


def test_keys_can_opt_in_or_out(ws, team):
    ws.declare("notes", keys={"b": {"compare": "value"}})
    assert clash(team).violation is None
    assert team[1].set("notes/c", MONDAY).violation


def test_a_repeated_commit_gets_the_same_violation(ws, team):
    team[0].set("notes/a", FRIDAY)
    write = team[1].stage("notes/b", MONDAY)
    assert team[1].commit([write], "once") == team[1].commit([write], "once")
    assert len(ws.violations()) == 1


def test_copies_of_a_statement_do_not_hide_its_rival(ws, team):
    team[0].set("notes/a", FRIDAY)
    assert all(team[1].set(f"notes/b{n}", MONDAY).violation for n in range(7))


def test_an_old_note_is_found_among_many_with_one_call(ws, team, judge):
    team[0].set("notes/a", FRIDAY)
    team[0].set_many({f"notes/n{n}": f"The shelf {n} is full." for n in range(40)})
    ws.scan()
    judge.calls.clear()
    filler = "\n".join(f"Crate {n} holds spare cables." for n in range(100, 400))
    assert team[1].set("notes/b", f"{filler}\n{MONDAY}").violation.actor.value == MONDAY
    assert [len(call) <= judge.most_pairs for call in judge.calls] == [True]
