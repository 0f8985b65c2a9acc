"""Having seen a value is not agreeing with it, so the next reader hears what was replaced."""

import pytest

from agentambit.model import Position

BULLISH = "Bullish: momentum confirmed"


@pytest.fixture
def team(ws):
    ws.declare("desk", policy="shared", trust_informed_writes=True)
    return [ws.agent(name) for name in ("warren", "qin", "tony")]


def revise(agent, value, path="desk/btc"):
    agent.read(path)
    return agent.set(path, value)


def test_the_next_reader_hears_what_was_replaced_and_nobody_is_called(ws, team, clock):
    warren, qin, tony = team
    warren.set("desk/btc", BULLISH)
    clock.at(51)
    revise(qin, "Neutral")
    entry = tony.read("desk/btc")
    assert entry.notice.splitlines() == [
        'NOTE: "qin" replaced what "warren" wrote 51 seconds earlier, after seeing it.',
        f'- was: "{BULLISH}"',
        '- now: "Neutral"',
        '- in: "desk/btc"',
        "In any answer about this, say both what it is now and what it was before.",
    ]
    assert [each.notice for each in warren.entries("desk")] == [entry.notice]
    assert (entry.dispute, qin.read("desk/btc").notice) == (None, None)
    assert (ws.violations(), ws.disputes()) == ([], [])


def test_it_lasts_for_the_run_or_the_window_whichever_is_longer(team, clock):
    warren, qin, tony = team
    warren.at(Position("run")).set("desk/btc", BULLISH)
    revise(qin.at(Position("run")), "Neutral")
    readers = tony, tony.at(Position("other")), tony.at(Position("run"))
    clock.at(300)
    assert [bool(reader.read("desk/btc").notice) for reader in readers] == [True, True, True]
    clock.at(301)
    assert [bool(reader.read("desk/btc").notice) for reader in readers] == [False, False, True]


def test_it_lasts_until_its_own_part_is_written_again(team):
    warren, qin, tony = team
    warren.set("desk/btc", {"view": BULLISH, "size": 1})
    revise(qin, {"view": "Neutral", "size": 1})
    revise(qin, {"view": "Neutral", "size": 1, "why": "volume"})
    assert f'was: view: "{BULLISH}"' in tony.read("desk/btc").notice
    revise(qin, {"view": "Bearish", "size": 1, "why": "volume"})
    assert tony.read("desk/btc").notice is None


def test_it_names_whoever_wrote_the_part(team):
    warren, qin, tony = team
    warren.set("desk/btc", "db: Postgres")
    revise(qin, "db: Postgres\ncache: Redis")
    revise(qin, "db: Mongo\ncache: none")
    notice = tony.read("desk/btc").notice
    assert 'what "warren" wrote' in notice and "Postgres" in notice and "Redis" not in notice


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("a", "a\nb"),
        ({"a": 1}, {"a": 1, "b": 2}),
        (["tea"], ["tea", "jam"]),
        ({"a": None}, {"a": 1}),
    ],
)
def test_a_write_that_only_adds_leaves_none(team, first, second):
    warren, qin, tony = team
    warren.set("desk/btc", first)
    revise(qin, second)
    assert tony.read("desk/btc").notice is None


@pytest.mark.parametrize("case", ["own", "app's", "by app", "resolve", "log"])
def test_other_writes_that_leave_none(ws, team, case):
    warren, qin, tony = team
    app = ws.application("s", "main")
    if case == "log":
        ws.declare("desk", on_contention="log")
    {"own": ws.agent("qin"), "app's": app}.get(case, warren).set("desk/btc", BULLISH)
    second = app if case == "by app" else qin
    second.read("desk/btc")
    (second.resolve if case == "resolve" else second.set)("desk/btc", "Neutral")
    assert (tony.read("desk/btc").notice, ws.violations()) == (None, [])


def test_an_erased_value_is_not_quoted(ws, team):
    _, qin, tony = team
    ws.agent("warren", user_id="u7").set("desk/btc", BULLISH)
    revise(qin, "Neutral")
    ws.erase(user_id="u7")
    entry = tony.read("desk/btc")
    assert (entry.value, entry.notice) == ("Neutral", None)


def test_a_withheld_value_is_not_quoted(ws, team):
    warren, qin, tony = team
    ws.declare("desk", on_contested_read="block")
    warren.set("desk/btc", BULLISH)
    qin.set("desk/btc", "Neutral")
    revise(ws.operator("kim"), "Hold")
    assert tony.read("desk/btc").notice is None
