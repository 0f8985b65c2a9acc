"""docs/rollout.md: an app in shadow, beside the same app on its bare store."""

import logging
import random
import re

import pytest

from agentambit import Damaged, InvalidInput, Unavailable, Workspace, acting_as
from agentambit._util import patience
from tests.adapters.contract.driver import BULLISH, GOLD, NEUTRAL, READ, SEARCH, Feature, write
from tests.adapters.contract.drivers import each_adapter

WRAPS = Feature.WRAPS
PAGES = "Gold is flat", BULLISH


@pytest.fixture
def stock(adapter, tmp_path):
    return adapter.stock_store(tmp_path)


@pytest.fixture
def app(adapter, file_ws, stock):
    return adapter(file_ws, wraps=stock.native, shadow=True)


def story(app):
    """Two agents disagree, and then a teammate and another project look. Returns what all saw."""
    with acting_as(project_id="alpha"):
        turns = [
            app.turn("qin", lambda: rival(app), write(NEUTRAL)),
            app.turn("tony", READ),
        ]
    with acting_as(project_id="beta"):
        turns.append(app.turn("pia", SEARCH))
    return [(re.sub(r"score=[\d.]+", "", turn.prompt), turn.failed) for turn in turns]


def rival(app):
    with acting_as(project_id="alpha"):
        app.turn("warren", write(BULLISH))


def texts_in(app, project):
    with acting_as(project_id=project):
        return app.texts()


@each_adapter(WRAPS)
def test_prompts_and_stored_data_are_the_bare_stores(adapter, app, stock, file_ws, tmp_path):
    bare_stock = adapter.stock_store(tmp_path / "bare")
    bare = adapter(file_ws, wraps=bare_stock.native, shadow=True)
    bare.use_bare(bare_stock.native)
    bare.write(GOLD, "gold")
    expected = story(bare)
    assert not [event for event in file_ws.audit() if event.op == "write"]
    app.write(GOLD, "gold")
    file_ws.declare(adapter.namespace, on_contention="block", on_bleed="block")

    assert story(app) == expected
    assert "BTC looks" in expected[-1][0], "the leak is still there"
    assert stock.texts() == bare_stock.texts()
    writes = [event for event in file_ws.audit(adapter.namespace) if event.op == "write"]
    assert [(e.agent_id, e.project_id) for e in writes[1:]] == [
        ("warren", "alpha"),
        ("qin", "alpha"),
    ]
    assert all(event.shadow for event in file_ws.audit(adapter.namespace))
    assert writes[2].outcome == "blocked"
    assert {each.shadow for each in file_ws.violations()} == {True}


@each_adapter(WRAPS)
def test_random_calls_cannot_tell_it_from_the_bare_store(
    adapter, app, stock, file_ws, tmp_path, monkeypatch
):
    """Under the strictest policy, and with a workspace that fails now and then."""
    bare_stock = adapter.stock_store(tmp_path / "bare")
    bare = adapter(file_ws, wraps=bare_stock.native, shadow=True)
    bare.use_bare(bare_stock.native)
    for each in app, bare:
        each.write(GOLD, "gold")
    file_ws.declare(adapter.namespace, on_contention="block", on_bleed="block")
    chance, faults, run = random.Random(1), random.Random(2), file_ws.runner.run

    def failing(request):
        if faults.random() < 0.04:
            raise faults.choice([Unavailable, Damaged, KeyError])("down")
        return run(request)

    def outcome(driver, name, *args):
        try:
            answer = getattr(driver, name)(*args)
        except Exception as error:
            return type(error)
        return sorted(answer) if isinstance(answer, list) else answer

    monkeypatch.setattr(file_ws.runner, "run", failing)
    monkeypatch.setattr(patience, "_REST", 0)
    for step in range(40):
        key, text = chance.choice("abc"), f"{chance.choice(PAGES)} {step}"
        calls = [("write", text, key)] * 4 + [("search", text, 50), ("texts",)] * 2
        calls += [("read", key)] * 2 * (Feature.READ_BY_KEY not in adapter.lacks)
        call = ("clear",) if step == 30 else chance.choice(calls)
        with acting_as(agent_id=chance.choice(["warren", "qin"]), project_id=chance.choice("aab")):
            assert outcome(app, *call) == outcome(bare, *call), (step, call)
        if step in (29, 39):
            assert stock.texts() == bare_stock.texts() != []
    monkeypatch.undo()
    assert {event.project_id for event in file_ws.audit(adapter.namespace)} >= {"a", "b"}


@each_adapter(WRAPS)
@pytest.mark.parametrize("fault", ["missing", "bad policy", "closed"])
def test_ambits_failures_cost_one_warning(adapter, stock, tmp_path, caplog, fault):
    workspace = tmp_path / "ambit"
    if fault != "missing":
        opened = Workspace.init(workspace)
        opened.close()
        (workspace / "ambit.yaml").write_text("namespaces: [")
    with caplog.at_level(logging.WARNING, "agentambit"):
        app = adapter(opened if fault == "closed" else workspace, wraps=stock.native, shadow=True)
        for number, text in enumerate(PAGES):
            app.write(text, f"key{number}")
        assert app.texts() == stock.texts() == sorted(PAGES)
    said = [record.getMessage() for record in caplog.records if record.name == "agentambit"]
    assert len(said) == 2 and "nothing is enforced" in said[0] and "cannot record" in said[1]
    assert workspace.exists() == (fault != "missing")


@each_adapter(WRAPS)
def test_adopting_what_was_observed_and_switching_loses_nothing(adapter, app, stock, file_ws):
    stock.put("unused", "nobody asks for this")
    for project, text in ("alpha", BULLISH), ("beta", GOLD):
        with acting_as(project_id=project):
            app.write(text, project)

    with Workspace.open(file_ws.location) as restarted:
        enforcing = adapter(restarted, wraps=stock.native)
        assert len(enforcing.adopt(observed=True, dry_run=True).adopted) == 2
        assert len(enforcing.adopt(observed=True).adopted) == 2
        assert enforcing.adopt(observed=True) == ([], [])
        assert (texts_in(enforcing, "alpha"), texts_in(enforcing, "beta")) == ([BULLISH], [GOLD])
    assert stock.texts() == sorted([BULLISH, GOLD, "nobody asks for this"])
    assert file_ws.violations() == []


@each_adapter(WRAPS)
def test_an_old_record_that_several_scopes_used_is_listed_with_them(app, stock):
    stock.put("old", BULLISH)
    for project in "alpha", "beta":
        assert texts_in(app, project) == [BULLISH]
    done = app.adopt(observed=True)
    assert done.adopted == [] and list(done.shared) == done.skipped
    assert [*done.shared.values()] == [["project=alpha/user=default", "project=beta/user=default"]]
    with pytest.raises(InvalidInput, match="observed=True chooses"):
        app.adopt(observed=True, project_id="alpha")


@each_adapter(WRAPS)
def test_adopting_by_a_function_takes_in_what_was_written_in_shadow(adapter, app, stock, file_ws):
    stock.put("old", GOLD)
    with acting_as(project_id="alpha"):
        app.write(BULLISH)
    assert len(app.adopt(by=lambda record: {"project_id": "alpha"}).adopted) == 2

    enforcing = adapter(file_ws, wraps=stock.native)
    assert (texts_in(enforcing, "alpha"), texts_in(enforcing, "beta")) == ([BULLISH, GOLD], [])
    assert stock.texts() == [BULLISH, GOLD]


@each_adapter(WRAPS, Feature.OUTSIDE_EDITS)
@pytest.mark.parametrize("adopts", [True, False])
def test_a_copy_from_shadow_gives_way_to_the_store(adapter, app, stock, file_ws, adopts):
    with acting_as(project_id="alpha"):
        app.write(BULLISH, "edited")
        app.write(GOLD, "deleted")
    stock.put("edited", NEUTRAL)
    stock.delete("deleted")

    enforcing = adapter(file_ws, wraps=stock.native)
    if adopts:
        enforcing.adopt(observed=True)
    assert texts_in(enforcing, "alpha") == stock.texts() == [NEUTRAL]
    assert file_ws.violations() == []


@each_adapter(WRAPS)
def test_erasure_says_what_it_left_and_removes_only_what_was_adopted(app, stock, file_ws):
    stock.put("unused", "nobody asks for this")
    with acting_as(user_id="u7"):
        app.write(BULLISH)
    assert "adopt(observed=True)" in " ".join(file_ws.erase(user_id="u7").unreadable)
    assert stock.texts() == [BULLISH, "nobody asks for this"]

    app.adopt(observed=True)
    erased = file_ws.erase(user_id="u7")
    assert (erased.unreadable, erased.wrapped) == ([], 1)
    assert stock.texts() == ["nobody asks for this"]


@each_adapter(WRAPS)
def test_the_environment_switches_it_on(adapter, stock, file_ws, monkeypatch):
    monkeypatch.setenv("AMBIT_SHADOW", "1")
    app = adapter(file_ws, wraps=stock.native)
    with acting_as(project_id="alpha"):
        app.write(BULLISH)
    assert texts_in(app, "beta") == [BULLISH]
    assert texts_in(adapter(file_ws, wraps=stock.native, shadow=False), "beta") == []
    for off in "0", "false", "":
        monkeypatch.setenv("AMBIT_SHADOW", off)
        assert texts_in(adapter(file_ws, wraps=stock.native), "beta") == []
    monkeypatch.setenv("AMBIT_SHADOW", "maybe")
    with pytest.raises(InvalidInput, match="AMBIT_SHADOW must be 1 or 0"):
        adapter(file_ws, wraps=stock.native)


@each_adapter()
def test_a_part_with_no_store_to_defer_to_refuses_shadow_and_stays_safe(
    adapter, file_ws, monkeypatch
):
    with pytest.raises(InvalidInput, match="shadow=True needs a store of your own"):
        adapter(file_ws, shadow=True)
    monkeypatch.setenv("AMBIT_SHADOW", "1")
    app = adapter(file_ws, namespace="kept")
    with acting_as(project_id="alpha"):
        app.write(BULLISH)
    assert (texts_in(app, "alpha"), texts_in(app, "beta")) == ([BULLISH], [])
