"""The adapters' pages: `wraps=`, records from before Ambit, and erasure."""

import logging
import subprocess
import sys
from pathlib import Path

import pytest

from agentambit import Blocked, InvalidInput, Unavailable, Workspace, acting_as
from tests.adapters.contract.driver import BULLISH, GOLD, KEY, NEUTRAL, READ, Feature, call
from tests.adapters.contract.drivers import each_adapter

WRAPS = Feature.WRAPS


@pytest.fixture
def stock(adapter, tmp_path):
    return adapter.stock_store(tmp_path)


@pytest.fixture
def app(adapter, file_ws, stock):
    return adapter(file_ws, wraps=stock.native)


def write_in(app, project, text, key=KEY):
    with acting_as(project_id=project):
        app.write(text, key)


def texts_in(app, project, user=None):
    with acting_as(project_id=project, user_id=user):
        return app.texts()


def versions(workspace, app, project):
    """The author of each version, oldest first, and whether it is a deletion."""
    history = workspace.agent("auditor", project_id=project).history(app.path())
    return [(entry.agent_id, entry.deleted) for entry in reversed(history)]


def owners_namespace(workspace):
    [name] = [name for name in workspace.config.namespaces if name.endswith("-row-owners")]
    return name


def disown(workspace):
    operator, owners = workspace.operator(), owners_namespace(workspace)
    for key in operator.keys(owners):
        operator.delete(f"{owners}/{key}")


@each_adapter(WRAPS)
def test_a_write_reaches_ambit_and_the_wrapped_store(app, stock, file_ws):
    write_in(app, "alpha", BULLISH)
    assert versions(file_ws, app, "alpha") == [("app", False)]
    assert stock.texts() == [BULLISH]


@each_adapter(WRAPS)
def test_a_refused_write_never_reaches_the_wrapped_store(app, stock, file_ws):
    app.write(BULLISH)
    file_ws.declare(app.namespace, agents=["warren"])
    with pytest.raises(Blocked):
        app.write(GOLD, "gold")
    assert stock.texts() == [BULLISH]


@each_adapter(WRAPS)
def test_a_copy_that_failed_is_made_at_the_next_access_by_anyone(adapter, app, stock, file_ws):
    stock.refuse_writes(True)
    with pytest.raises(Unavailable):
        write_in(app, "alpha", BULLISH)
    assert versions(file_ws, app, "alpha") == [("app", False)]
    assert stock.texts() == []

    stock.refuse_writes(False)
    with Workspace.open(file_ws.location) as reopened:
        assert texts_in(adapter(reopened, wraps=stock.native), "alpha") == [BULLISH]
    assert stock.texts() == [BULLISH]


@each_adapter(WRAPS, Feature.OUTSIDE_EDITS)
def test_a_direct_change_becomes_a_version_by_external(app, stock, file_ws):
    write_in(app, "alpha", BULLISH)
    stock.put(KEY, NEUTRAL)
    assert texts_in(app, "alpha") == [NEUTRAL]
    assert versions(file_ws, app, "alpha") == [("app", False), ("external", False)]


@each_adapter(WRAPS, Feature.OUTSIDE_EDITS)
def test_a_direct_delete_becomes_a_version_by_external(app, stock, file_ws):
    write_in(app, "alpha", BULLISH)
    stock.delete(KEY)
    with acting_as(project_id="alpha"):
        assert app.read() is None
    assert versions(file_ws, app, "alpha") == [("app", False), ("external", True)]


@each_adapter(WRAPS)
def test_a_record_that_is_added_directly_is_externals(app, stock, file_ws):
    assert app.texts() == []
    stock.put(KEY, BULLISH)
    assert app.texts() == [BULLISH]
    writes = [event for event in file_ws.audit(app.namespace) if event.op == "write"]
    assert [event.agent_id for event in writes] == ["external"]


@each_adapter(WRAPS)
def test_two_scopes_can_use_one_key(app, stock):
    write_in(app, "alpha", BULLISH)
    write_in(app, "beta", NEUTRAL)
    assert stock.texts() == [BULLISH, NEUTRAL]
    assert (texts_in(app, "alpha"), texts_in(app, "beta")) == ([BULLISH], [NEUTRAL])


@each_adapter(WRAPS, Feature.PLAIN_RECORDS)
def test_the_first_scope_keeps_the_plain_record(app, stock):
    write_in(app, "alpha", BULLISH)
    write_in(app, "beta", NEUTRAL)
    assert stock.get(KEY) == BULLISH
    with acting_as(project_id="beta"):
        assert app.read() == NEUTRAL


@each_adapter(WRAPS)
def test_callers_never_see_the_tag_of_a_copy(app):
    write_in(app, "alpha", BULLISH)
    write_in(app, "beta", NEUTRAL)
    with acting_as(project_id="beta"):
        [found] = app.records()
    assert NEUTRAL in repr(found)
    assert "ambit" not in repr(found).lower()


@each_adapter(WRAPS)
def test_the_wrapped_store_ranks_and_a_search_is_filled_past_foreign_hits(
    adapter, file_ws, tmp_path
):
    app = adapter(file_ws, wraps=adapter.stock_store(tmp_path, ranking=True).native)
    for number in range(5):
        write_in(app, "alpha", f"BTC {number}", f"btc-{number}")
    for number, text in enumerate([GOLD, "OIL is up", "TIN is down"]):
        write_in(app, "beta", text, f"note-{number}")
    with acting_as(project_id="beta"):
        hits = app.search("BTC", limit=2)
        assert len(hits) == 2 and not any("BTC" in hit for hit in hits)
        assert app.search("GOLD", limit=1) == [GOLD]


@each_adapter(WRAPS)
def test_an_expired_entrys_record_is_removed_and_never_adopted_again(app, stock, file_ws):
    write_in(app, "alpha", BULLISH)
    namespace, _, key = app.path().partition("/")
    file_ws.agent("app", project_id="alpha").expire(namespace, [key])
    assert app.adopt(project_id="beta").adopted == []
    assert texts_in(app, "default") == texts_in(app, "alpha") == []
    app.purge()
    assert stock.texts() == []


@each_adapter(WRAPS)
def test_the_record_of_owners_holds_only_digests(app, stock, file_ws):
    stock.put("merger", BULLISH)
    app.adopt(project_id="larch", user_id="annika")
    folder = Path(file_ws.location, ".ambit", "namespaces", owners_namespace(file_ws))
    kept = "\n".join(f"{file.name} {file.read_text()}" for file in folder.rglob("*.yaml"))
    assert kept
    assert [word for word in ("merger", BULLISH, "larch", "annika") if word in kept] == []


@each_adapter(WRAPS)
def test_no_models_tool_can_change_an_owner(app, stock, file_ws):
    stock.put(KEY, BULLISH)
    app.adopt(project_id="alpha")
    owners = owners_namespace(file_ws)
    [path] = [f"{owners}/{key}" for key in file_ws.operator().keys(owners)]
    forgeries = [call(tool, path=path, value="beta") for tool in ("ambit_set", "ambit_resolve")]
    with acting_as(project_id="beta"):
        qin = app.turn("qin", *forgeries, READ)
    assert all("closed to these tools" in result for result in qin.results[:2])
    assert BULLISH not in qin.prompt
    assert texts_in(app, "alpha") == [BULLISH]


@each_adapter(WRAPS)
def test_records_whose_owners_an_operator_deletes_are_unassigned(adapter, app, stock, file_ws):
    stock.put(KEY, BULLISH)
    app.adopt(project_id="alpha")
    assert app.adopt(project_id="beta", dry_run=True).adopted == []
    disown(file_ws)
    restarted = adapter(file_ws, wraps=stock.native)
    assert len(restarted.adopt(project_id="beta", dry_run=True).adopted) == 1


# Records from before Ambit


@pytest.fixture
def older(stock):
    stock.put(KEY, BULLISH)
    stock.put("gold", GOLD)
    return [BULLISH, GOLD]


@each_adapter(WRAPS)
def test_older_records_are_read_only_by_the_default_scope(older, app):
    assert app.texts() == older
    assert texts_in(app, "alpha") == texts_in(app, "default", "ann") == []


@each_adapter(WRAPS)
def test_a_caller_from_whom_older_records_are_hidden_is_warned_once(older, app, caplog):
    with caplog.at_level(logging.WARNING):
        assert texts_in(app, "alpha") == texts_in(app, "alpha") == []
    assert sum("adopt" in message for message in caplog.messages) == 1


@pytest.fixture
def named(adapter, file_ws, stock):
    """Makes an adapter with these ids over the one stock store."""
    return lambda **ids: adapter(file_ws, wraps=stock.native, **ids)


@each_adapter(WRAPS)
@pytest.mark.parametrize("ids", [{"project_id": "alpha"}, {"project_id": "alpha", "user_id": "a"}])
def test_an_adapter_with_constant_ids_inherits_older_records(older, named, stock, file_ws, ids):
    assert named(**ids).texts() == named(**ids).texts() == stock.texts() == older
    assert file_ws.violations() == []


@each_adapter(WRAPS)
def test_an_id_function_inherits_nothing(older, named):
    assert named(project_id=lambda: "alpha").texts() == []
    assert named(project_id="alpha", user_id=lambda: "ann").texts() == []


@each_adapter(WRAPS)
@pytest.mark.parametrize("kind", ["project_id", "user_id"])
def test_only_the_first_of_two_constants_inherits_even_what_it_has_not_met(named, stock, kind):
    stock.put(KEY, BULLISH)
    assert named(**{kind: "first"}).texts() == [BULLISH]
    stock.put("gold", GOLD)
    assert named(**{kind: "second"}).texts() == named().texts() == []
    assert named(**{kind: "first"}).texts() == [BULLISH, GOLD]


@each_adapter(WRAPS)
def test_a_call_that_overrides_the_constant_inherits_nothing(older, named):
    app = named(project_id="alpha")
    assert texts_in(app, "beta") == texts_in(app, "default") == texts_in(app, "alpha", "ann") == []
    assert texts_in(named(project_id="alpha"), "alpha") == older


@each_adapter(WRAPS)
def test_a_constant_that_is_added_later_inherits_what_the_default_scope_read(older, named):
    assert named().texts() == older
    assert (named(project_id="alpha").texts(), named().texts()) == (older, [])


@each_adapter(WRAPS)
def test_what_the_heir_has_only_read_can_be_adopted_through_it_alone(older, named):
    app = named(project_id="alpha")
    assert app.texts() == older
    assert named(project_id="beta").adopt().adopted == []
    app.adopt(user_id="ann")
    assert (texts_in(app, "alpha", "ann"), texts_in(app, "alpha", "default")) == (older, [])


@each_adapter(WRAPS, Feature.PLAIN_RECORDS)
def test_the_heir_writes_over_an_older_record_in_place(older, named, stock):
    named(project_id="alpha").write(NEUTRAL)
    assert (stock.get(KEY), len(stock.texts())) == (NEUTRAL, 2)


@each_adapter(WRAPS, Feature.PLAIN_RECORDS)
@pytest.mark.parametrize("read_by_default", [False, True])
def test_a_write_that_would_fork_an_older_record_is_refused(older, app, stock, read_by_default):
    if read_by_default:
        assert app.texts() == older
    with pytest.raises(InvalidInput, match="adopt"):
        write_in(app, "alpha", NEUTRAL)
    assert (texts_in(app, "alpha"), stock.texts()) == ([], older)
    app.adopt(project_id="alpha")
    write_in(app, "alpha", NEUTRAL)
    assert texts_in(app, "alpha") == stock.texts() == [NEUTRAL, GOLD]


@each_adapter(WRAPS)
def test_adopt_by_a_function_gives_each_record_to_its_own_scope(older, app, stock):
    stock.put("other", NEUTRAL)

    def owner(record):
        if NEUTRAL not in (text := str(getattr(record, "value", None) or record.content)):
            return {"user_id": "ann"} if BULLISH in text else {"project_id": "beta"}

    assert len(app.adopt(project_id="alpha", by=owner).adopted) == 2
    assert texts_in(app, "beta") == [GOLD]
    assert texts_in(app, "alpha", "ann") == [BULLISH]
    assert texts_in(app, "default", "default") == [NEUTRAL]


@each_adapter(WRAPS)
def test_a_dry_run_names_what_adopt_then_gives_to_the_project(older, app, stock):
    planned = app.adopt(project_id="alpha", dry_run=True)
    assert (len(planned.adopted), planned.skipped) == (2, [])
    assert texts_in(app, "alpha") == []
    assert sorted(app.adopt(project_id="alpha").adopted) == sorted(planned.adopted)
    assert texts_in(app, "alpha") == stock.texts() == older
    assert texts_in(app, "default") == texts_in(app, "beta") == []


@each_adapter(WRAPS)
def test_records_that_the_default_scope_has_read_can_still_be_adopted(older, app):
    assert app.texts() == older
    app.adopt(project_id="alpha")
    assert (texts_in(app, "alpha"), texts_in(app, "default")) == (older, [])


@each_adapter(WRAPS)
def test_an_id_that_adopt_is_not_given_is_the_callers(adapter, older, stock, file_ws):
    app = adapter(file_ws, wraps=stock.native, project_id="alpha")
    with acting_as(user_id="ann"):
        app.adopt()
    assert (texts_in(app, "alpha", "ann"), texts_in(app, "alpha", "default")) == (older, [])


@each_adapter(WRAPS)
def test_adopt_does_not_ask_a_function_for_an_id(adapter, older, stock, file_ws):
    app = adapter(file_ws, wraps=stock.native, user_id=lambda: "ann")
    app.adopt(project_id="alpha")
    assert (texts_in(app, "alpha", "ann"), texts_in(app, "alpha", "default")) == ([], older)


@each_adapter(WRAPS, Feature.PLAIN_RECORDS)
def test_adopt_skips_a_path_where_the_project_has_a_value_of_its_own(app, stock, file_ws):
    write_in(app, "beta", BULLISH)
    write_in(app, "alpha", NEUTRAL)
    stock.put("gold", GOLD)
    disown(file_ws)
    app = type(app)(file_ws, wraps=stock.native)
    adoption = app.adopt(project_id="alpha")
    assert (adoption.adopted, adoption.skipped) == ([app.path("gold")], [app.path()])
    assert texts_in(app, "alpha") == [NEUTRAL, GOLD]


# Erasure


@pytest.fixture
def two_projects(app):
    write_in(app, "alpha", BULLISH)
    write_in(app, "beta", GOLD, "gold")


def erase_from_another_process(workspace, project):
    command = [sys.executable, "-m", "agentambit", "erase", "--project", project, "--yes"]
    subprocess.run(command, cwd=workspace.location, check=True, capture_output=True)


@each_adapter(Feature.ERASURE)
def test_what_is_erased_can_no_longer_be_read(adapter, file_ws):
    app = adapter(file_ws)
    write_in(app, "alpha", BULLISH)
    write_in(app, "beta", GOLD, "gold")
    file_ws.erase(project_id="alpha")
    assert (texts_in(app, "alpha"), texts_in(app, "beta")) == ([], [GOLD])


@each_adapter(WRAPS)
def test_erasing_purges_a_store_that_is_wrapped_in_this_process(two_projects, app, stock, file_ws):
    file_ws.erase(project_id="alpha")
    assert stock.texts() == [GOLD]
    assert (texts_in(app, "alpha"), texts_in(app, "beta")) == ([], [GOLD])


@each_adapter(WRAPS)
def test_what_another_process_erased_is_hidden_until_purge_removes_it(
    two_projects, app, stock, file_ws
):
    erase_from_another_process(file_ws, "alpha")
    assert stock.texts() == [BULLISH, GOLD]
    assert texts_in(app, "default") == app.adopt(project_id="gamma").adopted == []
    assert app.purge() == 1
    assert stock.texts() == [GOLD]


@each_adapter(WRAPS)
def test_what_another_process_erased_is_unreadable_at_once(two_projects, app, stock, file_ws):
    erase_from_another_process(file_ws, "alpha")
    assert (texts_in(app, "alpha"), texts_in(app, "beta")) == ([], [GOLD])


@each_adapter(WRAPS, Feature.REMOVAL_ON_ACCESS)
def test_an_erased_record_goes_when_its_scope_next_meets_it(two_projects, app, stock, file_ws):
    erase_from_another_process(file_ws, "alpha")
    with acting_as(project_id="alpha"):
        assert app.read() is None
    assert stock.texts() == [GOLD]


@each_adapter(WRAPS)
def test_older_records_are_erased_only_once_they_are_adopted(older, app, stock, file_ws):
    file_ws.erase(project_id="alpha")
    assert stock.texts() == older
    app.adopt(project_id="alpha")
    file_ws.erase(project_id="alpha")
    assert stock.texts() == []
