"""Edits in place: their errors, and their races."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from agentambit import InvalidInput, VersionConflict
from agentambit.documents import Documents


@pytest.mark.parametrize(
    ("text", "old", "advice"),
    [
        ("a\nb\n", "c", "read it again"),
        ("a\nb\n", "", "empty"),
        ("a\nb\na\n", "a", "2 times, at line 1, 3"),
        ("aaa", "aa", "2 times, at line 1"),
        ("a\r\nb\r\n", "a\nb", "end in CRLF"),
        ("a\nb\n", "a\r\nb", "end in LF"),
        ("if a:\n\tb\n", "if a:\n    b", "other spacing"),
        ("a\n", None, "takes text"),
    ],
)
def test_a_failed_edit_says_what_to_do(trio, text, old, advice):
    docs = trio[0]
    docs.write("f", text)
    with pytest.raises(InvalidInput, match=advice):
        docs.edit("f", old, "x")
    assert (docs.read("f").value, docs.read("f").version) == (text, 1)


def test_an_edit_changes_nothing_else(trio):
    docs = trio[0]
    docs.write("f", "\ufeffa\r\nb\na\r\nend")
    docs.edit("f", "a", "\\1", replace_all=True)
    assert docs.read("f").value == "\ufeff\\1\r\nb\n\\1\r\nend"


@pytest.mark.parametrize("options", [None, {"policy": "shared", "on_contention": "block"}])
def test_racing_edits_all_land(ws, options):
    if options:
        ws.declare("docs", **options)
    team = [Documents(ws.agent(f"agent{n}")) for n in range(3)]
    team[0].write("tasks", "".join(f"task {n}.{i} open\n" for n in range(3) for i in range(4)))

    def work(n):
        team[n].read("tasks")
        for i in range(4):
            team[n].append("log", "done\n")
            team[n].edit("tasks", f"task {n}.{i} open", f"task {n}.{i} shut")

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(work, range(3)))
    assert team[0].read("log").value == "done\n" * 12
    assert team[0].read("tasks").value.count("shut") == 12
    assert ws.violations() == []


def test_a_lost_race_is_not_a_read(team):
    warren, qin, _ = team
    races = [lambda: warren.append("f", "warren\n")]

    def change(text):
        while races:
            races.pop()()
        return f"{text or ''}qin\n"

    assert not qin.update("f", change).violation
    assert warren.read("f").value == "warren\nqin\n"
    assert qin.agent.seen("docs/f") is None


def test_replacing_a_quoted_line_is_a_remark(ws, team):
    warren, qin, tony = team
    warren.write("f", "view: bullish\nrisk: low\n")
    qin.edit("f", "bullish", "bearish")
    assert "view: bullish" in tony.read("f").notice
    assert ws.violations() == []


def test_quoting_a_line_does_not_satisfy_require_read(file_ws, trio):
    warren, qin, _ = trio
    file_ws.declare("docs", require_read=True)
    warren.write("f", "a\nb\n")
    assert qin.edit("f", "a", "A").violation.reason == "unread"


def test_editing_a_line_that_changed_since_the_read_is_stale(team):
    warren, qin, tony = team
    warren.write("f", "price: 10\nsize: 1\n")
    qin.read("f")
    warren.edit("f", "price: 10", "price: 100")
    assert qin.edit("f", "price: 10", "price: 12").violation.reason == "stale"
    assert "price: 100" in tony.read("f").notice


@pytest.mark.parametrize("is_disputed", [False, True])
def test_quoting_all_of_a_line_that_changed_since_the_read_is_a_remark(team, is_disputed):
    warren, qin, tony = team
    warren.write("f", "price: 10\nsize: 1\n")
    qin.read("f"), tony.read("f")
    if is_disputed:  # which qin has not heard of
        tony.edit("f", "price: 10", "price: 101")
    warren.edit("f", "price: 10", "price: 99")
    line = qin.grep("price")[0].text
    assert bool(qin.edit("f", line, "price: 12").violation) == is_disputed
    assert line in tony.read("f").notice


def test_edits_elsewhere_leave_a_dispute_open(ws, team):
    warren, qin, tony = team
    warren.write("f", "# Plan\nbuy\n")
    qin.write("f", "# Plan\nsell\n")
    tony.append("f", "later\n")
    tony.edit("f", "later", "sooner")
    tony.edit("f", "# Plan", "# The plan")
    assert tony.read("f").dispute.parts == ["line 2"]
    assert len(ws.violations()) == 1
    assert Documents(ws.agent("pia")).edit("f", "sell", "hold").violation  # never told of it


def test_an_update_that_always_loses_its_race_gives_up(file_ws, monkeypatch):
    monkeypatch.setattr("agentambit.documents.documents._MOST_RACES", 2)
    docs = Documents(file_ws.agent("qin"))
    with pytest.raises(VersionConflict):
        docs.update("f", lambda _: docs.append("f", "x") and "lost")
    assert docs.read("f").value == "xxx"
