import pytest

from agentambit.tools import MEMORY_TOOLS, Toolbox

TOOLS = {tool.name: tool for tool in MEMORY_TOOLS}


@pytest.fixture
def call(file_ws):
    file_ws.declare("memory", policy="isolated", scope_by=["project", "user"])
    file_ws.declare("flags", policy="shared", on_contention="block")

    def call(agent, tool, project="alpha", user="u1", **arguments):
        handle = file_ws.agent(agent, "run", project, user)
        box = Toolbox(handle, "memory", lambda: file_ws.config.namespaces)
        return TOOLS[tool].call(lambda: box, arguments)

    return call


def test_a_dispute_reaches_the_writer_and_the_reader_and_can_be_resolved(call):
    call("warren", "ambit_set", path="thesis", value="Bullish")
    assert "DISPUTED" in call("qin", "ambit_set", path="memory/thesis", value="Neutral").text
    for tool in ("ambit_get", "ambit_history"):
        text = call("tony", tool, path="thesis").text
        assert '"warren" wrote "Bullish"' in text and '"qin" wrote "Neutral"' in text
    call("tony", "ambit_resolve", path="thesis", value={"view": 1}, reason="data")
    assert (
        call("qin", "ambit_get", path="thesis").text == '{"view":1}\n(version 3, written by "tony")'
    )
    assert [call("qin", "ambit_list", path=path).text for path in ("", "th", "memory")] == [
        '"memory/thesis"'
    ] * 3


def test_a_refusal_is_an_error_with_what_was_missed(call):
    call("warren", "ambit_set", path="flags/deploy", value="go")
    refused = call("qin", "ambit_set", path="flags/deploy", value="stop")
    assert refused.is_error and 'version 1: "warren" wrote "go"' in refused.text


def test_no_argument_can_name_an_identity(call, file_ws):
    assert call("qin", "ambit_set", path="a", value=1, agent_id="warren").is_error
    assert set(TOOLS["ambit_set"].schema["properties"]) == {"path", "value"}
    assert file_ws.audit() == []


def test_a_new_user_is_no_bleed_and_a_new_project_is(call, file_ws):
    call("bot", "ambit_set", path="preferences", value="vegan")
    assert "Nothing is stored" in call("bot", "ambit_get", user="u2", path="preferences").text
    assert file_ws.violations() == []
    assert "Nothing is stored" in call("bot", "ambit_get", project="beta", path="preferences").text
    assert [violation.type for violation in file_ws.violations()] == ["bleed"]
