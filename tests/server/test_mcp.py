"""MCP, through the SDK's own client."""

from agentambit.tools import MEMORY_TOOLS
from tests.support.mcp import over_http, over_stdio


async def test_stdio_gives_one_agent_the_tools_with_notices(team):
    team.agent("warren").set("market/thesis", "Bullish")
    arguments = ["--workspace", team.location, "--agent", "qin", "--namespace", "market"]
    async with over_stdio(*arguments) as qin:
        listed = (await qin.session.list_tools()).model_dump(by_alias=True)["tools"]
        schemas = {tool["name"]: tool["inputSchema"] for tool in listed}
        assert all(schemas[tool.name] == tool.schema for tool in MEMORY_TOOLS)

        text, failed = await qin.call("ambit_set", path="thesis", value="Neutral")
        assert "DISPUTED" in text and not failed
        text, _ = await qin.call("ambit_get", path="market/thesis")
        assert '"warren" wrote "Bullish"' in text and '"qin" wrote "Neutral"' in text

        for tool, arguments in [
            ("ambit_set", {"path": "thesis", "value": 1, "agent_id": "warren"}),
            ("ambit_get", {}),
            ("ambit_launch", {}),
        ]:
            text, failed = await qin.call(tool, **arguments)
            assert failed and "nothing was changed" in text

        await qin.call("ambit_get", path="flags/go")
        team.agent("warren").set("flags/go", False)
        assert (await qin.call("ambit_set", path="flags/go", value=True))[1]
    assert [violation.reason for violation in team.violations()] == ["window", "stale"]


async def test_each_http_session_remembers_what_it_has_read(fully_served):
    team, token = fully_served.local, fully_served.token("qin", project_id="alpha")
    team.declare("flags", contention_window_sec=0)
    async with (
        over_http(fully_served.url, token) as first,
        over_http(fully_served.url, token, "?namespace=flags") as second,
    ):
        await first.call("ambit_get", path="flags/go")
        assert not (await second.call("ambit_set", path="go", value="123"))[1]
        text, failed = await first.call("ambit_set", path="flags/go", value=True)
        assert failed and 'wrote "123"' in text
        assert not (await first.call("ambit_set", path="flags/go", value=True))[1]
    events = team.audit()
    assert {(event.agent_id, event.project_id) for event in events} == {("qin", "alpha")}
    assert len({event.session_id for event in events}) == 2


def test_a_session_belongs_to_the_token_that_opened_it(fully_served):
    warren, qin = (fully_served.http(fully_served.token(name)) for name in ("warren", "qin"))
    hello = {
        "protocolVersion": "2025-06-18",
        "capabilities": {},
        "clientInfo": {"name": "test", "version": "1"},
    }
    message = {"jsonrpc": "2.0", "id": 1}
    headers = {"Accept": "application/json, text/event-stream"}
    opening = message | {"method": "initialize", "params": hello}
    opened = warren.post("/mcp", json=opening, headers=headers)
    headers["Mcp-Session-Id"] = opened.headers["mcp-session-id"]
    ping = message | {"method": "ping"}
    assert qin.post("/mcp", json=ping, headers=headers).status_code == 404
    assert qin.delete("/mcp", headers=headers).status_code == 404
    assert warren.post("/mcp", json=ping, headers=headers).status_code == 200
