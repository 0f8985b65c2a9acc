"""docs/reference/adapters.md: against a server."""

import pytest

from agentambit import InvalidInput, acting_as
from tests.adapters.contract.driver import BULLISH, GOLD, KEY, NEUTRAL, READ, Feature, call, write
from tests.adapters.contract.drivers import each_adapter
from tests.support.server import serving_quickly


@pytest.fixture
def served(file_ws):
    # docs/adk.md: an operator declares this before a single agent can use its own token.
    file_ws.declare(
        "adk-state-app", policy="isolated", scope_by="project", default_project="default"
    )
    with serving_quickly(file_ws) as running:
        yield running


@pytest.fixture
def connect(adapter, served, ambit, monkeypatch):
    """Makes an app that has the server's URL, and a token created with the given options."""
    monkeypatch.chdir(served.local.location)

    def connected(*token_options, **options):
        monkeypatch.setenv("AMBIT_TOKEN", ambit("token", "create", *token_options).strip())
        return adapter(served.url, **options)

    return connected


def authors(workspace, namespace):
    return [event.agent_id for event in workspace.audit(namespace) if event.op == "write"]


@each_adapter()
def test_with_an_operators_token_nothing_changes(connect, file_ws):
    app = connect("--operator", project_id="alpha")
    app.turn("qin", lambda: app.turn("warren", write(BULLISH)), write(NEUTRAL))
    app.write(GOLD, "gold")
    tony = app.turn("tony", READ)
    assert tony.heard("warren", BULLISH) and tony.heard("qin", NEUTRAL)
    assert authors(file_ws, app.namespace) == ["warren", "qin", "app"]
    assert [violation.type for violation in file_ws.violations()] == ["contention"]
    with acting_as(project_id="beta"):
        assert app.texts() == []


@each_adapter()
def test_an_agent_works_with_its_own_token(connect, file_ws):
    app = connect("--agent", "warren", "--project", "alpha")
    assert not app.turn("warren", write(BULLISH), call("ambit_set", path="n", value=GOLD)).failed
    assert BULLISH in app.turn("warren", READ).prompt
    own = app.namespace, app.tools_namespace
    writes = [event for event in file_ws.audit() if event.op == "write" and event.namespace in own]
    assert [(event.agent_id, event.project_id) for event in writes] == [("warren", "alpha")] * 2


@each_adapter()
def test_calls_outside_any_agent_are_the_tokens_agents(connect, file_ws):
    app = connect("--agent", "desk", "--project", "alpha")
    app.write(BULLISH)
    assert authors(file_ws, app.namespace) == ["desk"]


@each_adapter(Feature.WRAPS, Feature.OUTSIDE_EDITS)
def test_outside_changes_are_the_tokens_agents(adapter, connect, file_ws, tmp_path):
    stock = adapter.stock_store(tmp_path)
    app = connect("--agent", "warren", "--project", "alpha", wraps=stock.native)
    app.write(BULLISH)
    stock.put(KEY, NEUTRAL)
    assert app.read() == NEUTRAL
    assert authors(file_ws, app.namespace) == ["warren", "warren"]


@each_adapter()
def test_another_named_agent_is_refused(connect, file_ws):
    app = connect("--agent", "warren", "--project", "alpha")
    app.turn("warren", write(BULLISH))
    try:
        qin = app.turn("qin", READ, write(NEUTRAL))
    except InvalidInput as error:  # a framework may refuse the whole run
        refusal = str(error)
    else:
        assert qin.failed and BULLISH not in qin.prompt
        refusal = qin.results[-1]
    assert 'cannot act for agent "qin"' in refusal
    assert authors(file_ws, app.namespace) == ["warren"]


@each_adapter(Feature.WRAPS)
@pytest.mark.parametrize(
    ("token", "violations"),
    [(["--operator"], ["bleed"]), (["--agent", "qin", "--project", "beta"], [])],
    ids=["operator", "agent"],
)
def test_a_search_returns_nothing_foreign_and_only_an_operators_is_checked_for_bleeds(
    adapter, token, violations, connect, file_ws, tmp_path
):
    wraps = adapter.stock_store(tmp_path, ranking=True).native
    connect("--agent", "warren", "--project", "alpha", wraps=wraps).write(BULLISH)
    app = connect(*token, project_id="beta", wraps=wraps)
    app.write(GOLD, "gold")
    assert app.search("BTC") == [GOLD]
    assert [violation.type for violation in file_ws.violations()] == violations


@each_adapter(Feature.OWN_RANKING)
def test_an_agents_search_in_an_adapter_that_ranks_is_not_checked_either(connect, file_ws):
    connect("--agent", "warren", "--project", "alpha").write(BULLISH)
    assert connect("--agent", "qin", "--project", "beta").search("BTC") == []
    assert file_ws.violations() == []


@each_adapter(Feature.WRAPS)
def test_an_agents_token_cannot_change_an_owner(adapter, connect, served, file_ws, tmp_path):
    stock = adapter.stock_store(tmp_path)
    stock.put(KEY, BULLISH)
    app = connect("--operator", wraps=stock.native, project_id="alpha")
    app.adopt()
    [owners] = [name for name in file_ws.config.namespaces if name.endswith("-row-owners")]
    [key] = file_ws.operator().keys(owners)
    with served.open(served.token("qin", project_id="beta")) as remote:
        with pytest.raises(InvalidInput):
            remote.agent("qin").set(f"{owners}/{key}", "beta")
        with pytest.raises(InvalidInput):
            remote.agent("qin").delete(f"{owners}/{key}")
    thief = connect("--agent", "qin", "--project", "beta", wraps=stock.native, project_id="beta")
    assert thief.adopt().adopted == thief.texts() == []
    assert app.texts() == [BULLISH]
