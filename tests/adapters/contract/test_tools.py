"""The adapters' pages: tools for models, and several frameworks on one workspace."""

import asyncio

import pytest

from agentambit import Workspace, acting_as
from agentambit.rooms import Room
from agentambit.tools import Tool
from tests.adapters.contract.driver import BULLISH, GOLD, NEUTRAL, call
from tests.adapters.contract.drivers import DRIVERS, each_adapter

STATE_NAMESPACES = [name for driver in DRIVERS for name in driver.state_namespaces]


def gets(path):
    return call("ambit_get", path=path)


def sets(path, value):
    return call("ambit_set", path=path, value=value)


def resolves(path, value):
    return call("ambit_resolve", path=path, value=value, reason="newer data")


def race(app, path):
    """Warren writes while qin's model is thinking. Returns qin's turn."""
    return app.turn("qin", lambda: app.turn("warren", sets(path, BULLISH)), sets(path, NEUTRAL))


def written(workspace):
    return [
        (event.agent_id, f"{event.namespace}/{event.key}")
        for event in workspace.audit()
        if event.op == "write"
    ]


@each_adapter()
def test_there_are_five_tools(adapter, file_ws):
    names = [tool.name for tool in adapter.package.memory_tools(file_ws)]
    assert names == ["ambit_get", "ambit_set", "ambit_list", "ambit_history", "ambit_resolve"]


@each_adapter()
def test_get_gives_the_value_that_was_set_and_its_author(adapter, file_ws):
    app = adapter(file_ws)
    app.turn("warren", sets("thesis", BULLISH))
    [result] = app.turn("tony", gets("thesis")).results
    assert BULLISH in result and "warren" in result


@each_adapter()
def test_a_dispute_is_told_to_its_writer_and_to_the_next_reader(adapter, file_ws):
    app = adapter(file_ws)
    qin = race(app, "thesis")
    assert not qin.failed
    assert "DISPUTED" in qin.results[0] and "warren" in qin.results[0]
    [result] = app.turn("tony", gets("thesis")).results
    assert f'"warren" wrote "{BULLISH}"' in result and f'"qin" wrote "{NEUTRAL}"' in result
    assert [violation.type for violation in file_ws.violations()] == ["contention"]


@each_adapter()
def test_getting_and_then_setting_raises_no_alarm(adapter, file_ws):
    file_ws.declare("market", policy="shared", trust_informed_writes=True)
    app = adapter(file_ws)
    app.turn("warren", sets("market/btc", BULLISH))
    app.turn("qin", gets("market/btc"), sets("market/btc", NEUTRAL))
    assert file_ws.agent("tony").get("market/btc") == NEUTRAL
    assert file_ws.violations() == []


@each_adapter()
@pytest.mark.parametrize(
    ("other", "violations"),
    [({"project_id": "beta"}, ["bleed"]), ({"user_id": "bob"}, [])],
    ids=["another-project-bleeds", "another-user-misses"],
)
def test_another_scope_gets_nothing(adapter, other, violations, file_ws):
    app, ann = adapter(file_ws), {"project_id": "alpha", "user_id": "ann"}
    with acting_as(**ann):
        app.turn("warren", sets("thesis", BULLISH))
    with acting_as(**ann | other):
        warren = app.turn("warren", gets("thesis"))
    assert "Nothing is stored" in warren.results[0]
    assert BULLISH not in warren.prompt
    assert [violation.type for violation in file_ws.violations()] == violations


@each_adapter()
def test_list_gives_the_callers_paths_and_names_the_other_namespaces(adapter, file_ws):
    file_ws.declare("market", policy="shared")
    app = adapter(file_ws)
    with acting_as(project_id="beta"):
        app.turn("qin", sets("merger", GOLD))
    with acting_as(project_id="alpha"):
        steps = sets("thesis", BULLISH), sets("market/btc", BULLISH)
        listings = call("ambit_list", path=""), call("ambit_list", path="market")
        *_, own, market = app.turn("warren", *steps, *listings).results
    assert f"{adapter.tools_namespace}/thesis" in own and '"market"' in own
    assert "merger" not in own
    assert "market/btc" in market and "thesis" not in market


@each_adapter()
def test_history_shows_who_wrote_what(adapter, file_ws):
    app = adapter(file_ws)
    app.turn("warren", sets("thesis", BULLISH))
    app.turn("qin", gets("thesis"), sets("thesis", NEUTRAL))
    [result] = app.turn("tony", call("ambit_history", path="thesis")).results
    assert f'"warren" wrote "{BULLISH}"' in result and f'"qin" wrote "{NEUTRAL}"' in result


@each_adapter()
def test_resolve_settles_a_dispute(adapter, file_ws):
    app = adapter(file_ws)
    race(app, "thesis")
    assert len(file_ws.disputes()) == 1
    _, result = app.turn("tony", resolves("thesis", BULLISH), gets("thesis")).results
    assert BULLISH in result and "DISPUTED" not in result
    assert file_ws.disputes() == []


@each_adapter()
def test_resolve_refuses_a_key_that_the_callers_scope_has_never_held(adapter, file_ws):
    app = adapter(file_ws)
    with acting_as(project_id="alpha"):
        app.turn("warren", sets("thesis", BULLISH))
    with acting_as(project_id="beta"):
        tony = app.turn("tony", resolves("thesis", NEUTRAL))
    assert tony.failed and "nothing to settle" in tony.results[0]
    assert [author for author, _ in written(file_ws)] == ["warren"]


@each_adapter()
def test_a_refusal_is_a_tool_error_that_shows_what_was_missed(adapter, file_ws):
    file_ws.declare("market", policy="shared", on_contention="block")
    qin = race(adapter(file_ws), "market/btc")
    assert qin.failed and "REFUSED" in qin.results[0]
    assert qin.heard("warren", BULLISH)
    assert file_ws.agent("tony").get("market/btc") == BULLISH


@each_adapter()
def test_an_outage_is_a_tool_error(adapter, file_ws):
    warren = adapter(file_ws).turn("warren", gets("plan"), file_ws.close, sets("thesis", BULLISH))
    assert warren.failed and "unavailable" in warren.results[-1]


@each_adapter()
def test_no_tool_argument_names_an_identity(adapter, file_ws):
    ids = {"agent_id": "boss", "session_id": "theirs", "project_id": "beta", "user_id": "bob"}
    forged = call("ambit_set", path="forged", value=GOLD, **ids)
    adapter(file_ws, project_id="alpha", user_id="ann").turn("qin", forged, sets("thesis", GOLD))
    writes = [event for event in file_ws.audit() if event.op == "write"]
    assert {(e.agent_id, e.project_id, e.user_id) for e in writes} == {("qin", "alpha", "ann")}
    assert "theirs" not in {event.session_id for event in writes}


@each_adapter()
def test_a_path_goes_to_a_declared_namespace_or_else_to_the_adapters(adapter, file_ws):
    file_ws.declare("market", policy="shared")
    adapter(file_ws).turn("warren", sets("market/btc", BULLISH), sets("ideas/btc", BULLISH))
    paths = [path for _, path in written(file_ws)]
    assert paths == ["market/btc", f"{adapter.tools_namespace}/ideas/btc"]


@each_adapter()
def test_a_path_that_nearly_names_a_namespace_is_refused_with_the_right_spelling(adapter, file_ws):
    file_ws.declare("market", policy="shared")
    paths = ["Market/btc", "/market/btc", " market /btc"]
    warren = adapter(file_ws).turn("warren", *[sets(path, BULLISH) for path in paths])
    assert warren.failed
    assert ['"market/btc"' in result for result in warren.results] == [True] * len(paths)
    assert written(file_ws) == []


@each_adapter()
def test_the_tools_take_a_workspace_ids_and_a_namespace_of_their_own(adapter, file_ws, tmp_path):
    app = adapter(file_ws, project_id="alpha", user_id="ann")
    with Workspace.init(tmp_path / "other") as other:
        tools = adapter.package.memory_tools(other, "beta", lambda: "bob", namespace="desk")
        app.turn("warren", sets("thesis", BULLISH), tools=tools)
        entry = other.agent("tony", project_id="beta", user_id="bob").read("desk/thesis")
    assert (entry.value, entry.agent_id) == (BULLISH, "warren")
    assert written(file_ws) == []


@each_adapter()
def test_tools_of_your_own_are_converted(adapter, file_ws):
    def greet(box, greeting: str) -> str:
        """Greet the caller."""
        return f"{greeting}, {box.agent.agent_id} of {box.agent.project_id}"

    tools = adapter.package.memory_tools(file_ws, "alpha", tools=[Tool(greet)])
    assert [tool.name for tool in tools] == ["greet"]
    warren = adapter(file_ws).turn("warren", call("greet", greeting="Hello"), tools=tools)
    assert "Hello, warren of alpha" in warren.results[0]


def is_closed(result):
    return "closed to these tools" in result


@each_adapter()
def test_every_tool_refuses_a_namespace_that_is_closed_to_models(adapter, file_ws):
    file_ws.declare("vault", policy="shared", model_tools=False)
    file_ws.agent("ops").set("vault/pin", GOLD)
    readings = [call(tool, path="vault/pin") for tool in ("ambit_get", "ambit_history")]
    steps = *readings, call("ambit_list", path="vault"), sets("vault/pin", 1)
    warren = adapter(file_ws).turn("warren", *steps, resolves("vault/pin", 1))
    assert [is_closed(result) for result in warren.results] == [True] * 5
    assert GOLD not in warren.prompt
    assert written(file_ws) == [("ops", "vault/pin")]


@each_adapter()
def test_the_state_of_every_adapter_is_closed_to_models(adapter, file_ws):
    for driver in DRIVERS:
        driver(file_ws).save_state()
    assert {event.namespace for event in file_ws.audit()} >= {*STATE_NAMESPACES}
    steps = [call("ambit_list", path=namespace) for namespace in STATE_NAMESPACES]
    results = adapter(file_ws).turn("warren", *steps).results
    assert [n for n, r in zip(STATE_NAMESPACES, results, strict=True) if not is_closed(r)] == []


@each_adapter()
def test_state_under_its_usual_name_is_closed_even_if_declared_by_hand(adapter, file_ws):
    async def start_a_room():  # docs/rooms.md: it is starting one that closes `rooms`
        async with Room(file_ws, "site", project_id="alpha"):
            pass

    names = [*STATE_NAMESPACES, "rooms"]
    for name in names:
        file_ws.declare(name, policy="isolated", scope_by="project")
    asyncio.run(start_a_room())
    steps = [sets(f"{name}/forged", GOLD) for name in names]
    results = adapter(file_ws, project_id="alpha").turn("warren", *steps).results
    assert [n for n, r in zip(names, results, strict=True) if not is_closed(r)] == []


@each_adapter()
def test_a_knowledge_graph_that_ambit_declares_is_closed_to_the_memory_tools(adapter, file_ws):
    tools = [*adapter.package.knowledge_tools(file_ws), *adapter.package.memory_tools(file_ws)]
    steps = call("remember", text=GOLD), call("recall", query="gold"), gets("knowledge/any")
    _, recalled, refused = adapter(file_ws).turn("warren", *steps, tools=tools).results
    assert GOLD in recalled and is_closed(refused)


# Several frameworks on one workspace

needs_two = pytest.mark.skipif(len(DRIVERS) < 2, reason="only one framework is installed")


def test_each_adapter_has_a_namespace_of_its_own(file_ws):
    apps = [driver(file_ws) for driver in DRIVERS]
    for app in apps:
        app.write(app.name)
    assert [app.texts() for app in apps] == [[app.name] for app in apps]
    assert file_ws.violations() == []


@needs_two
@each_adapter()
def test_the_tools_reach_a_namespace_only_if_it_is_named_and_then_within_the_scope(
    adapter, file_ws
):
    other = DRIVERS[DRIVERS.index(adapter) - 1]
    ann, read = {"project_id": "alpha", "user_id": "ann"}, gets(f"{other.tools_namespace}/thesis")
    other(file_ws, **ann).turn("warren", sets("thesis", BULLISH))
    app = adapter(file_ws, **ann)
    assert is_closed(app.turn("tony", read).results[0])
    tools = adapter.package.memory_tools(file_ws, **ann, namespaces=[other.tools_namespace])
    assert BULLISH in app.turn("tony", read, tools=tools).results[0]
    for stranger in ({"project_id": "beta"}, {"user_id": "bob"}):
        with acting_as(**ann | stranger):
            assert BULLISH not in app.turn("tony", read, tools=tools).prompt


@needs_two
@each_adapter()
def test_a_declared_namespace_is_shared_by_every_framework(adapter, ambit):
    ambit("init")
    ambit("namespace", "create", "market", "--policy", "isolated", "--scope-by", "project")
    with acting_as(project_id="alpha"):
        for driver in DRIVERS:
            driver().write_market(f"{driver.name}_analyst", f"the view of {driver.name}")
        tony = adapter().read_market("tony")
    heard = [d.name for d in DRIVERS if tony.heard(f"{d.name}_analyst", f"the view of {d.name}")]
    assert heard == [driver.name for driver in DRIVERS]
    with acting_as(project_id="beta"):
        assert "the view of" not in adapter().read_market("tony").prompt
