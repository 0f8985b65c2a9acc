"""The adapters' pages: who is calling, and the workspace and the namespace."""

import subprocess
from pathlib import Path

import pytest
import yaml

from agentambit import Blocked, InvalidInput, Unavailable, Workspace, acting_as
from tests.adapters.contract.driver import (
    BULLISH,
    GOLD,
    NEUTRAL,
    READ,
    Feature,
    call,
    in_a_thread,
    write,
)
from tests.adapters.contract.drivers import DRIVERS, each_adapter

DEFAULT_POLICY = {
    "policy": "isolated",
    "scope_by": ["project", "user"],
    "default_project": "default",
    "default_user": "default",
    "trust_informed_writes": True,
}


def writes(workspace, namespace):
    return [event for event in workspace.audit(namespace) if event.op == "write"]


def scopes_written(workspace, namespace):
    return [(event.project_id, event.user_id) for event in writes(workspace, namespace)]


def authors_in(folder, namespace):
    with Workspace.open(folder) as workspace:
        return [event.agent_id for event in writes(workspace, namespace)]


def declared(folder):
    return yaml.safe_load(Path(folder, "ambit.yaml").read_text())["namespaces"]


def test_each_exemption_has_a_reason():
    for driver in DRIVERS:
        assert all(isinstance(lacked, Feature) and why for lacked, why in driver.lacks.items())


@each_adapter()
def test_the_agent_and_the_session_come_from_the_runtime(adapter, file_ws):
    app = adapter(file_ws)
    app.turn("warren", write(BULLISH), write(GOLD, "gold"))
    app.turn("qin", write("OIL is up", "oil"))
    first, second, third = writes(file_ws, adapter.namespace)
    assert [first.agent_id, second.agent_id, third.agent_id] == ["warren", "warren", "qin"]
    assert first.session_id == second.session_id != third.session_id


@each_adapter()
def test_the_constructor_names_the_project_and_the_user(adapter, file_ws):
    app = adapter(file_ws, project_id="alpha", user_id="ann")
    app.turn("warren", write(BULLISH), call("ambit_set", path="note", value=GOLD))
    for namespace in (adapter.namespace, adapter.tools_namespace):
        assert set(scopes_written(file_ws, namespace)) == {("alpha", "ann")}


@each_adapter()
def test_an_id_that_is_a_function_is_asked_each_time(adapter, file_ws):
    request = {}
    app = adapter(file_ws, project_id=lambda: request["project"], user_id=lambda: request["user"])
    for project, user in [("alpha", "ann"), ("beta", "bob")]:
        request.update(project=project, user=user)
        app.turn("warren", write(BULLISH))
    assert scopes_written(file_ws, adapter.namespace) == [("alpha", "ann"), ("beta", "bob")]


@each_adapter()
def test_acting_as_overrides_the_constructor(adapter, file_ws):
    app = adapter(file_ws, project_id="alpha", user_id=lambda: "ann")
    with acting_as(project_id="beta", user_id="bob"):
        app.turn("warren", write(BULLISH), call("ambit_set", path="note", value=GOLD))
    for namespace in (adapter.namespace, adapter.tools_namespace):
        assert set(scopes_written(file_ws, namespace)) == {("beta", "bob")}


@each_adapter()
def test_a_call_outside_any_agent_is_made_by_app(adapter, file_ws):
    adapter(file_ws).write(BULLISH)
    assert [event.agent_id for event in writes(file_ws, adapter.namespace)] == ["app"]


@each_adapter()
def test_the_applications_writes_are_never_contention(adapter, file_ws):
    app = adapter(file_ws)
    app.turn("warren", write(BULLISH))
    app.write(NEUTRAL)
    assert NEUTRAL in app.texts()
    assert file_ws.violations() == []


@each_adapter()
def test_the_application_is_a_member_of_no_list_of_agents(adapter, file_ws):
    file_ws.declare(adapter.namespace, **DEFAULT_POLICY, agents=["warren"])
    app = adapter(file_ws)
    assert not app.turn("warren", write(BULLISH)).failed
    with pytest.raises(Blocked) as refusal:
        app.write(NEUTRAL)
    assert (refusal.value.violation.type, refusal.value.violation.agent_id) == ("access", "app")


@each_adapter()
def test_after_a_named_project_a_call_that_names_none_is_refused(adapter, file_ws):
    app = adapter(file_ws)
    with acting_as(project_id="alpha"):
        app.write(BULLISH)
    with pytest.raises(InvalidInput, match="project"):
        app.write(NEUTRAL)
    with pytest.raises(InvalidInput, match="project"):
        app.texts()
    with acting_as(project_id="default"):
        app.write(GOLD)
        assert app.texts() == [GOLD]


@each_adapter()
def test_a_write_that_was_refused_for_naming_no_project_reaches_none(adapter, file_ws):
    app = adapter(file_ws)
    with acting_as(project_id="alpha"):
        app.write(BULLISH)
    with pytest.raises(InvalidInput):
        app.write(NEUTRAL)
    for project, held in [("alpha", [BULLISH]), ("beta", []), ("default", [])]:
        with acting_as(project_id=project):
            assert app.texts() == held


@each_adapter(Feature.CALLS_WITHOUT_A_USER)
def test_after_a_named_user_a_call_that_names_none_is_refused(adapter, file_ws):
    app = adapter(file_ws)
    with acting_as(user_id="ann"):
        app.write(BULLISH)
    with pytest.raises(InvalidInput, match="user"):
        app.write(NEUTRAL)
    with acting_as(user_id="default"):
        assert app.texts() == []


@each_adapter()
def test_a_thread_that_acting_as_does_not_reach_stays_out_of_the_common_pool(adapter, file_ws):
    app = adapter(file_ws)
    with acting_as(project_id="alpha"):
        app.write(BULLISH)
        with pytest.raises(InvalidInput, match="acting_as"):
            in_a_thread(lambda: app.write(NEUTRAL))
    assert [event.project_id for event in writes(file_ws, adapter.namespace)] == ["alpha"]


@each_adapter()
@pytest.mark.parametrize("spelling", [str, Path])
def test_the_workspace_can_be_a_folder(adapter, spelling, file_ws):
    adapter(spelling(file_ws.location)).write(BULLISH)
    assert authors_in(file_ws.location, adapter.namespace) == ["app"]


@each_adapter()
def test_the_environment_names_the_workspace_before_the_nearest_one(adapter, file_ws, monkeypatch):
    Workspace.init(Path.cwd()).close()
    monkeypatch.setenv("AMBIT_WORKSPACE", file_ws.location)
    adapter().write(BULLISH)
    assert authors_in(file_ws.location, adapter.namespace) == ["app"]
    assert not declared(Path.cwd())


@each_adapter()
def test_the_nearest_workspace_is_found_from_a_folder_below_it(adapter, file_ws, monkeypatch):
    below = Path(file_ws.location, "src", "app")
    below.mkdir(parents=True)
    monkeypatch.chdir(below)
    adapter().write(BULLISH)
    assert authors_in(file_ws.location, adapter.namespace) == ["app"]
    assert not (below / "ambit.yaml").exists()


@each_adapter()
def test_without_a_workspace_one_is_created_with_its_data_ignored_by_git(adapter):
    adapter().write(BULLISH)
    assert authors_in(Path.cwd(), adapter.namespace) == ["app"]
    subprocess.run(["git", "init", "--quiet"], check=True)
    untracked = ["git", "ls-files", "--others", "--exclude-standard"]
    assert subprocess.check_output(untracked, text=True).split() == ["ambit.yaml"]


@each_adapter(Feature.WRAPS)
def test_with_wraps_no_workspace_is_ever_created(adapter, tmp_path):
    with pytest.raises(Unavailable, match="ambit init"):
        adapter(wraps=adapter.stock_store(tmp_path).native).write(BULLISH)
    assert list(Path.cwd().iterdir()) == []


@each_adapter()
def test_first_use_declares_the_namespace_that_the_manual_shows(adapter, file_ws):
    adapter(file_ws).turn("warren", write(BULLISH), call("ambit_set", path="note", value=GOLD))
    for namespace in (adapter.namespace, adapter.tools_namespace):
        closed = {"kind": "state"} if namespace in adapter.state_namespaces else {}
        closed |= {"kind": "store"} if namespace == "langgraph" else {}
        if adapter.holds_documents and namespace == adapter.namespace:
            closed |= {"merge": True, "on_bleed": "log"}
        judged = {"compare": "meaning"} if namespace == "crewai" else {}  # its memory has a model
    assert declared(file_ws.location)[namespace] == DEFAULT_POLICY | closed | judged


@each_adapter()
def test_a_namespace_that_is_already_declared_keeps_its_policy(adapter, file_ws):
    file_ws.declare(adapter.namespace, policy="shared")
    before = declared(file_ws.location)[adapter.namespace]
    app = adapter(file_ws)
    with acting_as(project_id="alpha"):
        app.write(BULLISH)
    with acting_as(project_id="beta"):
        assert app.texts() == [BULLISH]
    assert declared(file_ws.location)[adapter.namespace] == before


@each_adapter()
def test_namespace_names_one_of_your_own(adapter, file_ws):
    app = adapter(file_ws, namespace="desk")
    app.turn("warren", write(BULLISH))
    assert BULLISH in app.turn("tony", READ).prompt
    assert [event.agent_id for event in writes(file_ws, "desk")] == ["warren"]
    assert adapter.namespace not in declared(file_ws.location)
