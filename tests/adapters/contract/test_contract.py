"""docs/reference/adapters.md: the table of events, on each adapter's own memory.

The other files in this folder take the page's other sections.
"""

import re

import pytest

from agentambit import Blocked, Unavailable, Workspace, acting_as
from tests.adapters.contract.driver import BULLISH, GOLD, NEUTRAL, READ, SEARCH, Feature, write
from tests.adapters.contract.drivers import DRIVERS, each_adapter


def plain_and_wrapping(fixture, plain_needs, wrapping_needs):
    cases = [
        pytest.param((driver, wrapping), id=f"{driver.name}{'-wrapping' * wrapping}")
        for driver in DRIVERS
        for wrapping, needs in [(False, plain_needs), (True, [Feature.WRAPS, *wrapping_needs])]
        if driver.lacks.keys().isdisjoint(needs)
    ]
    return pytest.mark.parametrize(fixture, cases, indirect=True)


def each_store(*needs):
    """Run a test on each adapter as it comes, and again with `wraps=`. It takes `app`."""
    return plain_and_wrapping("app", needs, needs)


@pytest.fixture
def app(request, file_ws, tmp_path):
    adapter, wrapping = request.param
    options = {"wraps": adapter.stock_store(tmp_path).native} if wrapping else {}
    return adapter(file_ws, **options)


def race(app, *before_writing):
    """Warren writes while qin's model is thinking. Returns qin's turn."""
    return app.turn(
        "qin", lambda: app.turn("warren", write(BULLISH)), *before_writing, write(NEUTRAL)
    )


def set_policy(workspace, app, **options):
    with acting_as(project_id="default", user_id="default"):
        app.texts()  # declares the namespace
    workspace.declare(app.namespace, **options)


def kinds(workspace):
    return [violation.type for violation in workspace.violations()]


@each_store()
def test_teammates_share_memory(app, file_ws):
    app.turn("warren", write(BULLISH))
    assert BULLISH in app.turn("tony", READ).prompt
    assert file_ws.violations() == []


@each_store()
def test_an_agent_that_reads_and_then_revises_raises_no_alarm(app, file_ws):
    app.turn("warren", write(BULLISH))
    app.turn("qin", READ, write(NEUTRAL))
    assert NEUTRAL in app.texts()
    assert file_ws.violations() == []


@each_store(Feature.SEARCH)
def test_search_hits_count_as_reads(app, file_ws):
    assert BULLISH in race(app, SEARCH).results[0]
    assert NEUTRAL in app.texts()
    assert file_ws.violations() == []


@each_store()
def test_different_values_are_contention_and_the_next_reader_gets_both_claims(app, file_ws):
    race(app)
    [contention] = file_ws.violations()
    assert contention.type == "contention"
    assert [party.agent_id for party in contention.parties] == ["warren", "qin"]
    tony = app.turn("tony", READ)
    assert tony.heard("warren", BULLISH)
    assert tony.heard("qin", NEUTRAL)


@each_store()
def test_a_writer_is_told_that_its_write_opened_a_dispute(app, file_ws):
    qin = race(app)
    assert kinds(file_ws) == ["contention"]
    assert not qin.failed
    assert re.search("DISPUTED|SIMILAR", qin.prompt), qin.results
    assert "warren" in qin.prompt


@each_store()
def test_equal_values_are_no_contention(app, file_ws):
    app.turn("qin", lambda: app.turn("warren", write(BULLISH)), write(BULLISH))
    assert set(app.texts()) == {BULLISH}
    assert file_ws.violations() == []


@each_store()
@pytest.mark.parametrize("other", [{"project_id": "beta"}, {"user_id": "bob"}], ids="".join)
def test_projects_and_users_stay_apart(app, other):
    ann = {"project_id": "alpha", "user_id": "ann"}
    with acting_as(**ann):
        app.turn("warren", write(BULLISH))
    with acting_as(**ann | other):
        assert BULLISH not in app.turn("warren", READ, write(NEUTRAL)).prompt
        assert app.texts() == [NEUTRAL]
    with acting_as(**ann):
        assert app.texts() == [BULLISH]


@each_store(Feature.READ_BY_KEY)
def test_reading_a_key_that_only_another_project_has_is_a_bleed(app, file_ws):
    with acting_as(project_id="alpha"):
        app.write(BULLISH)
    with acting_as(project_id="beta"):
        assert app.read() is None
    [bleed] = file_ws.violations()
    assert bleed.type == "bleed"
    assert [party.project_id for party in bleed.parties] == ["alpha", "beta"]


@each_store(Feature.READ_BY_KEY)
def test_reading_a_key_that_only_another_user_has_is_an_ordinary_miss(app, file_ws):
    with acting_as(project_id="alpha", user_id="ann"):
        app.write(BULLISH)
    with acting_as(project_id="alpha", user_id="bob"):
        assert app.read() is None
    assert kinds(file_ws) == []


@each_store()
def test_a_refusal_is_blocked_to_code(app, file_ws):
    set_policy(file_ws, app, agents=["warren"])
    with pytest.raises(Blocked):
        app.write(BULLISH)


@each_store()
def test_a_write_that_was_blocked_reaches_no_model(app, file_ws):
    set_policy(file_ws, app, agents=["warren"])
    with pytest.raises(Blocked):
        app.write(BULLISH)
    assert BULLISH not in app.turn("warren", READ).prompt


@each_store()
@pytest.mark.parametrize("action", ["block", "hold"])
def test_a_model_is_told_that_its_write_did_not_land(app, action, file_ws):
    set_policy(file_ws, app, on_contention=action)
    qin = race(app)
    assert qin.failed
    assert re.search("refused|blocked|not saved", qin.results[-1], re.IGNORECASE)
    assert app.texts() == [BULLISH]


@each_store()
def test_an_outage_is_unavailable_to_code(app, file_ws):
    app.write(BULLISH)
    file_ws.close()
    with pytest.raises(Unavailable):
        app.write(NEUTRAL)
    with pytest.raises(Unavailable):
        app.texts()


@each_store()
def test_an_outage_is_a_tool_error_to_a_model(app, file_ws):
    warren = app.turn("warren", file_ws.close, write(BULLISH))
    assert warren.failed
    assert re.search("unavailable|closed", warren.results[-1])


@each_store(Feature.CLEAR)
def test_clearing_touches_only_the_callers_scope(app):
    scopes = [("alpha", "ann"), ("alpha", "bob"), ("beta", "ann")]
    for project, user in scopes:
        with acting_as(project_id=project, user_id=user):
            app.write(f"{project} {user}")
    with acting_as(project_id="alpha", user_id="ann"):
        app.clear()
    left = []
    for project, user in scopes:
        with acting_as(project_id=project, user_id=user):
            left.append(app.texts())
    assert left == [[], ["alpha bob"], ["beta ann"]]


@each_adapter(Feature.CONVERSATION_RESET)
def test_resetting_a_conversation_touches_only_the_callers_scope(adapter, file_ws):
    app, scopes = adapter(file_ws), [("alpha", "ann"), ("alpha", "bob"), ("beta", "ann")]
    for project, user in scopes:
        with acting_as(project_id=project, user_id=user):
            app.chat(f"I am {user} of {project}")
    with acting_as(project_id="alpha", user_id="ann"):
        app.reset_chat()
    remembered = []
    for project, user in scopes:
        with acting_as(project_id=project, user_id=user):
            remembered.append(re.findall(r"I am (\w+ of \w+)", app.chat("Who am I?")))
    assert remembered == [[], ["bob of alpha"], ["ann of beta"]]


# Similarity searches


def each_ranking():
    """Run a test wherever hits have scores. It takes `ranked`."""
    return plain_and_wrapping("ranked", [Feature.OWN_RANKING], [])


@pytest.fixture
def timed_ws(tmp_path, clock):
    with Workspace.init(tmp_path / "timed", clock=clock) as workspace:
        yield workspace


@pytest.fixture
def ranked(request, timed_ws, tmp_path):
    """An app that searches by similarity, in which ann of alpha has a note on BTC."""
    adapter, wrapping = request.param
    options = {"wraps": adapter.stock_store(tmp_path, ranking=True).native} if wrapping else {}
    app = adapter(timed_ws, **options)
    with acting_as(project_id="alpha", user_id="ann"):
        app.write(BULLISH)
    return app


@each_ranking()
def test_a_strong_best_hit_of_another_project_is_left_out_and_is_a_bleed(ranked, timed_ws):
    with acting_as(project_id="beta", user_id="ann"):
        ranked.write(GOLD, "gold")
        assert ranked.search("BTC") == [GOLD]
    [bleed] = timed_ws.violations()
    assert bleed.type == "bleed"
    assert [party.project_id for party in bleed.parties] == ["alpha", "beta"]


@each_ranking()
def test_the_first_bleed_of_a_search_is_a_violation_that_counts_the_rest(ranked, timed_ws, clock):
    for project, hours_later in [("beta", 0), ("beta", 1), ("gamma", 0), ("beta", 24)]:
        clock.advance(hours=hours_later, seconds=1)
        with acting_as(project_id=project, user_id="ann"):
            assert ranked.search("BTC") == []
    [bleed] = timed_ws.violations()
    assert bleed.parties[-1].project_id == "beta"
    assert (bleed.repeats.count, bleed.repeats.projects) == (3, 2)


@each_ranking()
def test_a_weak_hit_of_another_project_is_no_bleed(ranked, timed_ws):
    with acting_as(project_id="beta", user_id="ann"):
        assert ranked.search("GOLD") == []
    assert timed_ws.violations() == []


@each_ranking()
def test_a_strong_hit_of_another_user_is_no_bleed(ranked, timed_ws):
    with acting_as(project_id="alpha", user_id="bob"):
        assert ranked.search("BTC") == []
    assert timed_ws.violations() == []


@each_ranking()
def test_under_on_bleed_log_a_search_is_not_checked(ranked, timed_ws):
    timed_ws.declare(ranked.namespace, on_bleed="log")
    with acting_as(project_id="beta", user_id="ann"):
        assert ranked.search("BTC") == []
    assert timed_ws.violations() == []
    assert {event.outcome for event in timed_ws.audit(ranked.namespace)} <= {"ok", "miss"}
