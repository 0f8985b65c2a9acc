"""`merge: true`: two changes of one value are combined, and only what clashes is contention."""

import multiprocessing
import random

import pytest
from msgspec.structs import replace

from agentambit import Blocked, VersionConflict, Workspace
from agentambit.adapting import require_landed
from agentambit.documents import Documents
from agentambit.model import Position, Source, Version
from agentambit.model.values import NOTHING, NULL
from agentambit.policy.erasure import blanked

BASE = "one\ntwo\nthree\nfour\nfive\nsix\n"
PATH = "n/notes"


def team(ws, base=BASE, names="ab", **options):
    """Agents that have each read `base`."""
    ws.declare("n", **{"policy": "shared", "merge": True, "trust_informed_writes": True} | options)
    if base is not None:
        ws.application("s", "main").set(PATH, base)
    agents = [ws.agent(name) for name in names]
    for agent in agents:
        agent.read(PATH)
    return agents


def edited(text=BASE, **lines):
    return "".join(f"{lines.get(line, line)}\n" for line in text.splitlines())


def stored(ws):
    return ws.agent("reader").read(PATH)


@pytest.mark.parametrize("on_contention", ["emit", "block", "log", "hold"])
def test_changes_to_different_parts_both_land(ws, on_contention):
    a, b = team(ws, on_contention=on_contention)
    assert not a.set(PATH, edited(two="A")).merged
    receipt = b.set(PATH, edited(three="B"))
    assert (receipt.version, receipt.outcome, receipt.merged) == (3, "ok", True)
    entry = stored(ws)
    assert (entry.value, entry.agent_id, entry.notice) == (edited(two="A", three="B"), "b", None)
    assert ws.violations() == []


def test_a_clash_is_contention_over_that_part_alone(ws):
    a, b = team(ws)
    a.set(PATH, edited(one="first", four="A"))
    receipt = b.set(PATH, edited(four="B", six="last"))
    assert (receipt.merged, receipt.violation.reason) == (True, "stale")
    entry = stored(ws)
    assert entry.value == edited(one="first", four="B", six="last")
    assert entry.dispute.parts == ["line 4"]
    assert '"a" wrote line 4: "A"' in entry.notice and '"b" wrote line 4: "B"' in entry.notice
    assert "first" not in entry.notice and 'last"' not in entry.notice


def test_nothing_of_a_blocked_write_lands(ws):
    a, b = team(ws, on_contention="block")
    a.set(PATH, edited(four="A"))
    with pytest.raises(Blocked):
        b.set(PATH, edited(four="B", six="last"))
    assert stored(ws).value == edited(four="A")


def test_a_writer_goes_on_from_its_own_copy(ws):
    a, b = team(ws)
    a.set(PATH, edited(one="A") + "by a\n")
    b.set(PATH, edited(three="B") + "draft\n")
    assert b.set(PATH, edited(three="B2") + "final\n").merged
    a.set(PATH, BASE + "by a\nmore\n")
    b.set(PATH, edited(three="B3"))
    assert stored(ws).value == edited(three="B3") + "by a\nmore\n"
    assert ws.violations() == []


def test_a_writer_that_never_read_goes_on_from_what_it_wrote(ws):
    team(ws, None, names="")
    creator, other = ws.agent("creator"), ws.agent("other")
    creator.set(PATH, BASE)
    other.set(PATH, edited(other.get(PATH), one="A"))
    assert creator.set(PATH, edited(six="B")).merged
    assert (stored(ws).value, ws.violations()) == (edited(one="A", six="B"), [])


def test_additions_at_one_place_are_kept_in_the_order_of_their_commits(ws):
    a, b = team(ws, {"text": BASE, "tags": ["x"]})
    b.set(PATH, {"text": BASE + "both\nby b\n", "tags": ["x", "both", "b"]})
    a.set(PATH, {"text": BASE + "both\nby a\n", "tags": ["x", "a", "both"]})
    expected = {"text": BASE + "both\nby b\nby a\n", "tags": ["x", "both", "b", "a"]}
    assert (stored(ws).value, ws.violations()) == (expected, [])


def test_the_same_change_agrees(ws):
    a, b = team(ws)
    a.set(PATH, edited(two="same"))
    assert not b.set(PATH, edited(two="same", six="B")).merged
    assert (stored(ws).notice, ws.violations()) == (None, [])


@pytest.mark.parametrize("order", [1, -1])
def test_changing_a_line_that_the_other_removed_is_a_clash(ws, order):
    texts = [edited(two="kept"), BASE.replace("two\n", "")][::order]
    for agent, text in zip(team(ws), texts, strict=True):
        agent.set(PATH, text)
    entry = stored(ws)
    assert (entry.value, entry.dispute.parts) == (texts[1], ["line 2"])
    assert '"kept"' in entry.notice and "(nothing)" in entry.notice


def test_under_log_the_later_side_stands_and_the_rest_merges(ws):
    a, b = team(ws, on_contention="log")
    a.set(PATH, edited(one="first", four="A"))
    receipt, entry = b.set(PATH, edited(four="B")), stored(ws)
    assert (receipt.outcome, receipt.merged, receipt.violation) == ("logged", True, None)
    assert (entry.value, entry.notice) == (edited(one="first", four="B"), None)


@pytest.mark.parametrize("overtaken", [False, True])
def test_an_approved_write_keeps_what_had_merged(ws, overtaken):
    a, b = team(ws, on_contention="hold")
    a.set(PATH, edited(one="first", four="A"))
    held = b.set(PATH, mine := edited(four="B") + "draft\n")
    assert (held.outcome, held.merged) == ("held", False)
    assert stored(ws).value == edited(one="first", four="A")
    later = {"two": "since"} if overtaken else {}
    if overtaken:
        a.set(PATH, edited(one="first", four="A", **later))
    assert b.set(PATH, mine).approval_id == held.approval_id
    ws.decide(held.approval_id, approve=True, by="ops", over={PATH: 3} if overtaken else None)
    assert stored(ws).value == edited(one="first", four="B", **later) + "draft\n"
    assert b.set(PATH, edited(four="B") + "final\n").outcome == "ok"
    assert stored(ws).value == edited(one="first", four="B", **later) + "final\n"


def test_a_writer_that_reads_while_its_write_is_held_does_not_undo_it(ws):
    a, b = team(ws, on_contention="hold")
    a.set(PATH, edited(four="A"))
    held = b.set(PATH, edited(four="B"))
    text = b.get(PATH)
    ws.decide(held.approval_id, approve=True, by="ops")
    b.set(PATH, text + "more\n")
    assert stored(ws).value == edited(four="B") + "more\n"


def test_a_dispute_outlasts_other_edits_and_further_clashes(ws):
    a, b, c, d = team(ws, names="abcd")
    a.set(PATH, edited(two="A"))
    b.set(PATH, edited(two="B"))
    assert c.set(PATH, "top\n" + edited(five="C")).violation is None
    assert a.set(PATH, edited(two="A")).violation is None  # it does not thereby give in
    assert b.set(PATH, edited(two="B")).violation is None
    assert stored(ws).dispute.parts in (["line 2"], ["line 3"])
    violation = d.set(PATH, edited(five="D") + "end\n").violation
    assert [party.agent_id for party in violation.parties] == ["c", "d"]
    entry = stored(ws)
    assert entry.value == "top\n" + edited(two="B", five="D") + "end\n"
    assert entry.dispute.parts == ["line 3", "line 6"]
    for side in ('"a" wrote line 3: "A"', '"c" wrote line 6: "C"', '"B"', '"D"'):
        assert side in entry.notice
    assert len(ws.violations()) == 2

    a.set(PATH, a.get(PATH).replace("D", "settled"))
    assert stored(ws).dispute.parts == ["line 3"]


def test_one_version_can_be_a_side_in_two_clashes(ws):
    a, b, c = team(ws, names="abc")
    a.set(PATH, edited(two="A2", five="A5"))
    b.set(PATH, edited(two="B"))
    c.set(PATH, edited(five="C"))
    entry = stored(ws)
    assert entry.dispute.parts == ["line 2", "line 5"]
    assert entry.dispute.claims[0].value == edited(two="A2", five="A5")


def test_a_writer_gives_in_by_sending_its_rivals_line(ws):
    a, b = team(ws)
    a.set(PATH, edited(two="A"))
    b.set(PATH, edited(two="B", six="last"))
    a.set(PATH, edited(two="B"))
    assert (stored(ws).dispute, len(ws.violations())) == (None, 1)


def test_a_clash_names_who_wrote_the_line_however_long_ago(ws):
    a, b, c = team(ws, names="abc")
    for number in range(30):
        if number == 3:
            a.set(PATH, edited(two="A"))
        c.set(PATH, edited(six=f"C{number}"))
    assert [p.agent_id for p in b.set(PATH, edited(two="B")).violation.parties] == ["a", "b"]


def test_a_line_that_a_teammate_put_back_is_the_teammates(ws):
    a, b = team(ws)
    for text in ("X", "X", "X", "Y"):
        a.set(PATH, edited(two=text))
    b.set(PATH, b.get(PATH).replace("Y", "X"))
    assert a.set(PATH, edited(two="Z")).violation.reason == "stale"


@pytest.mark.parametrize("also_clashes", [False, True])
def test_replacing_a_line_that_it_had_seen_leaves_a_remark(ws, also_clashes):
    a, b, c = team(ws, names="abc")
    a.set(PATH, text := edited(two="bullish"))
    b.read(PATH)
    c.set(PATH, edited(one="first", six="C"))
    assert b.set(PATH, edited(text, bullish="neutral", six="B" if also_clashes else "six")).merged
    entry = stored(ws)
    assert 'NOTE: "b" replaced what "a" wrote' in entry.notice and "bullish" in entry.notice
    assert entry.notice.count("NOTE") == 1 and bool(entry.dispute) == also_clashes


def test_without_trust_only_replacing_a_recent_part_meets_the_window(ws):
    a, b = team(ws, trust_informed_writes=False)
    a.set(PATH, BASE + "by a\n")
    b.set(PATH, edited(two="B"))
    a.set(PATH, a.get(PATH) + "more\n")
    assert ws.violations() == []
    assert a.set(PATH, a.get(PATH).replace("B", "A")).violation.reason == "window"


def test_two_that_found_no_file_both_create_it(ws):
    a, b = team(ws, None)
    a.set(PATH, "# Notes\nby a\n")
    assert b.set(PATH, "# Notes\nby b\n").merged
    a.set(PATH, "# Notes\nby a, again\n")
    assert (stored(ws).value, ws.violations()) == ("# Notes\nby a, again\nby b\n", [])


@pytest.mark.parametrize("ended", ["deleted", "expired"])
def test_a_file_that_had_ended_is_an_empty_base(ws, ended):
    (old,) = team(ws, names="o")
    old.delete(PATH) if ended == "deleted" else old.expire("n", ["notes"])
    a, b = ws.agent("a"), ws.agent("b")
    assert a.read(PATH) is b.read(PATH) is None
    a.set(PATH, "by a\n")
    b.set(PATH, "by b\n")
    assert (stored(ws).value, ws.violations()) == ("by a\nby b\n", [])


def test_with_no_base_a_write_is_judged_whole(ws):
    a, b = team(ws, keep_versions=1)
    a.set(PATH, edited(two="A"))
    ws.sweep()
    trimmed = b.set(PATH, edited(six="B"))
    blind = ws.agent("c").set(PATH, edited(one="C"))
    assert [(r.merged, r.violation.reason) for r in (trimmed, blind)] == [
        (False, "stale"),
        (False, "window"),
    ]


def test_a_delete_on_either_side_is_contention(ws):
    a, b, c = team(ws, names="abc")
    a.set(PATH, edited(two="A"))
    assert b.delete(PATH).violation.reason == "stale"
    assert c.set(PATH, edited(six="C")).violation.reason == "stale"


def test_require_read_and_expected_version(ws):
    a, b = team(ws, require_read=True, on_contention="block")
    a.set(PATH, edited(two="A"))
    assert b.set(PATH, edited(six="B")).merged
    with pytest.raises(Blocked, match="read"):
        ws.agent("c").set(PATH, edited(one="C"))
    assert not a.set(PATH, BASE, expected_version=3).merged
    assert stored(ws).value == BASE
    with pytest.raises(VersionConflict):
        b.set(PATH, edited(five="B"), expected_version=3)


def test_merging_is_off_unless_asked_for(ws):
    a, b = team(ws, keys={"notes": {"merge": False}})
    a.set(PATH, edited(two="A"))
    assert b.set(PATH, edited(six="B")).violation.reason == "stale"


def test_a_commit_merges_each_write_and_a_repeat_gets_the_same_receipts(ws):
    a, b = team(ws)
    writes = [
        a.stage(PATH, edited(two="A")),
        b.stage(PATH, BASE + "draft\n"),
        b.stage(PATH, BASE + "final\n"),
        b.stage("n/other", 1),
    ]
    receipts = a.commit(writes, "once")
    assert [receipt.merged for receipt in receipts] == [False, True, True, False]
    assert a.commit(writes, "once") == receipts
    assert (stored(ws).value, stored(ws).version) == (edited(two="A") + "final\n", 4)


def test_spooled_writes_merge(ws, clock):
    a, b = team(ws)
    spooled = [
        replace(b.stage(PATH, text), spooled_at=ws.now())
        for text in (BASE + "draft\n", BASE + "final\n", edited(two="B") + "final\n")
    ]
    clock.at(60)
    a.set(PATH, edited(one="first", two="A"))
    assert [b.commit([write])[0].outcome for write in spooled] == ["ok", "ok", "emitted"]
    assert stored(ws).value == edited(one="first", two="B") + "final\n"


def test_equal_numbers_may_be_a_lost_update_and_times_never_clash(ws, clock):
    def value(**fields):
        return {"count": 1, "x": 0, "y": 0, "modified_at": ws.now().isoformat()} | fields

    a, b, c = team(ws, value(), "abc")
    clock.at(100)
    a.set(PATH, value(count=2, x=5))
    clock.at(200)
    assert b.set(PATH, value(y=7)).violation is None
    clock.at(300)
    assert c.set(PATH, value(count=2)).violation.reason == "stale"
    entry = stored(ws)
    assert entry.value == value(count=2, x=5, y=7) and "increment may be lost" in entry.notice


def test_numbers_one_apart_still_clash(ws):
    a, b = team(ws, {"n": 5, "x": 0})
    a.set(PATH, {"n": 6, "x": 1})
    b.commit([b.stage(PATH, {"n": 7, "x": 0}, fetched=1)])
    assert stored(ws).dispute.parts == ["n"]


def test_binary_documents_are_never_merged(ws):
    a, b = team(ws, {"base64": "AA=="})
    a.set(PATH, {"base64": "AQ=="})
    receipt = b.set(PATH, {"base64": "AA=="})
    assert (receipt.merged, receipt.violation.reason) == (False, "stale")


def call(agent, turn, name):
    return agent.at(Position("run", None, ((str(turn), name),), Source.TOOL))


def test_calls_of_one_agent_that_run_side_by_side(ws):
    (a,) = team(ws, names="a")
    call(a, 1, "x").set(PATH, edited(one="X"))
    call(a, 1, "y").set(PATH, edited(six="Y"))
    call(a, 2, "x").set(PATH, edited(one="X", six="Y") + "x\n")
    call(a, 2, "y").set(PATH, edited(one="X", six="Y2"))
    assert (stored(ws).value, ws.violations()) == (edited(one="X", six="Y2") + "x\n", [])
    call(a, 3, "x").set(PATH, edited(one="X", three="P", six="Y2"))
    call(a, 3, "y").set(PATH, edited(one="X", three="Q", six="Y2"))
    assert stored(ws).dispute.parts == ["line 3"]


@pytest.mark.parametrize("uses_its_read", [False, True])
def test_a_tool_that_reads_and_then_writes(ws, uses_its_read):
    a, b, c = team(ws, names="abc")
    a.set(PATH, edited(one="A"))
    tool = call(b, 1, "x")
    fetched = tool.get(PATH)
    c.set(PATH, edited(three="C"))
    assert tool.set(PATH, (fetched if uses_its_read else BASE) + "by b\n").merged
    assert (stored(ws).value, ws.violations()) == (edited(one="A", three="C") + "by b\n", [])


def test_a_tool_may_count_on_from_a_number_that_its_model_has_not_seen(ws):
    a, b = team(ws, {"count": 5, "note": "x"})
    a.set(PATH, {"count": 6, "note": "x"})
    tool = call(b, 1, "x")
    value = tool.get(PATH)
    tool.set(PATH, value | {"count": value["count"] + 1})
    assert (stored(ws).value["count"], ws.violations()) == (7, [])


@pytest.mark.parametrize("name", ["b", "has-not-read"])
@pytest.mark.parametrize("line", ["six", "three"])
def test_an_edit_in_place_that_races_a_commit(ws, name, line):
    a, b, c = team(ws, names="abc")
    a.set(PATH, edited(one="A"))
    editor = b if name == "b" else ws.agent(name)
    write = editor.stage(PATH, edited(**{"one": "A", line: "B"}), fetched=2)
    write.in_place = True
    c.set(PATH, edited(three="C"))
    (receipt,) = editor.commit([write])
    assert stored(ws).value == edited(**{"one": "A", "three": "C", line: "B"})
    assert (receipt.violation and receipt.violation.reason) == (
        "stale" if line == "three" else None
    )


def test_a_writers_copy_has_its_edits_in_place_and_nobody_elses(ws):
    a, b = team(ws)
    a.set(PATH, BASE + "by a\n")
    Documents(b, "n").append("notes", "draft\n")
    b.set(PATH, BASE + "final\n")
    assert (stored(ws).value, ws.violations()) == (BASE + "by a\nfinal\n", [])


def test_appends_race_to_create_a_file_that_was_deleted(ws):
    (old,) = team(ws, names="o")
    old.delete(PATH)
    a, b = (Documents(ws.agent(name), "n") for name in "ab")
    b.update("notes", lambda old: f"{old}by b\n" if old else a.append("notes", "by a\n") and "lost")
    assert (stored(ws).value, ws.violations()) == ("by a\nby b\n", [])


def test_the_writers_model_is_told(ws):
    a, b = team(ws)
    a.set(PATH, edited(two="A"))
    writes = [b.stage(PATH, edited(six="B"))]
    (notice,) = require_landed(writes, b.commit(writes))
    assert "version 3" in notice and "MERGED" in notice


def test_a_withheld_line_does_not_reach_a_writer_through_its_violation(ws):
    a, b = team(ws, on_contested_read="block")
    a.set(PATH, edited(one="secret", two="A"))
    assert "secret" not in repr([p.value for p in b.set(PATH, edited(two="B")).violation.parties])


def test_erasure_reaches_a_refused_write_and_a_writers_copy(ws):
    team(ws, names="", on_contention="block")
    a, b = ws.agent("a", user_id="ua"), ws.agent("b", user_id="ub")
    a.read(PATH), b.read(PATH)
    a.set(PATH, edited(two="A"))
    b.set(PATH, edited(six="B"))
    with pytest.raises(Blocked):
        b.set(PATH, edited(one="secret", two="B", six="B"))
    ws.erase(user_id="ub")
    assert "secret" not in repr([p.value for v in ws.violations() for p in v.parties])
    assert blanked(Version("b", version=1, written_at=ws.now(), own_copy=NULL)).own_copy == NOTHING


@pytest.mark.parametrize("seed", range(20))
def test_no_line_is_lost_or_doubled_whenever_writers_read(file_ws, seed):
    """The model: each writer owns its lines, and the file has each writer's latest."""
    chance, names = random.Random(seed), "abcd"
    agents = dict(zip(names, team(file_ws, names=names), strict=True))
    copies = {name: BASE.splitlines(keepends=True) for name in names}
    for step in range(40):
        agent = agents[name := chance.choice(names)]
        copy, new = copies[name], f"{name} {step}\n"
        own = [at for at, line in enumerate(copy) if line.startswith(f"{name} ")]
        roll = chance.random()
        if roll < 0.2:
            copies[name] = agent.get(PATH).splitlines(keepends=True)
            continue
        if roll < 0.35:
            copy.append(new)
            Documents(agent, "n").append("notes", new)
            continue
        if own and roll < 0.65:
            at = chance.choice(own)
            copy[at : at + 1] = [new] if roll < 0.55 else []
        else:
            copy.insert(chance.randint(0, len(copy)), new)
        agent.set(PATH, "".join(copy))
    owned = [line for name in names for line in copies[name] if line.startswith(f"{name} ")]
    entry = stored(file_ws)
    assert sorted(entry.value.splitlines(True)) == sorted(owned + BASE.splitlines(True))
    assert (entry.notice, file_ws.violations()) == (None, [])


@pytest.mark.parametrize("seed", [*range(20), 312, 2020, 2254])
def test_every_written_line_is_in_the_value_or_in_the_notice(file_ws, seed):
    chance, base = random.Random(seed), [f"l{number}.\n" for number in range(8)]
    agents = team(file_ws, "".join(base), "abc")
    copies, standing = {agent: list(base) for agent in agents}, set()
    for step in range(7):
        copy = copies[agent := chance.choice(agents)]
        at, roll = chance.randrange(len(copy)), chance.random()
        new, end = [f"{agent.agent_id}{step}.\n"] if roll < 0.8 else [], at + (roll >= 0.3)
        standing = standing.difference(copy[at:end]).union(new)
        copy[at:end] = new
        agent.set(PATH, "".join(copy))
        entry = stored(file_ws)
        for line in map(str.strip, standing):
            assert entry.value.count(line) == 1 or line in entry.notice


def take_notes(location, name):
    with Workspace.open(location) as ws:
        docs = Documents(ws.agent(name))
        for number in range(100):
            entry = docs.read("notes.md")
            docs.write("notes.md", f"{entry.value if entry else ''}- {name} {number}\n")


def test_eight_processes_rewrite_one_file_and_lose_no_line(local_ws):
    docs, names = Documents(local_ws.agent("reader")), [f"agent{n}" for n in range(8)]
    fork = multiprocessing.get_context("fork")
    children = [fork.Process(target=take_notes, args=(local_ws.location, n)) for n in names]
    for child in children:
        child.start()
    for child in children:
        child.join()
    entry = docs.read("notes.md")
    expected = [f"- {name} {number}" for name in names for number in range(100)]
    assert sorted(entry.value.splitlines()) == sorted(expected)
    assert (entry.notice, local_ws.violations()) == (None, [])
