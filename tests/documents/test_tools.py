"""The file tools, as a model calls them."""

import pytest

from agentambit.documents import FILE_TOOLS, Documents
from agentambit.server.mcp_server import toolbox
from tests.support.mcp import over_stdio

TOOLS = {tool.name: tool for tool in FILE_TOOLS}


@pytest.fixture
def call(file_ws):
    def call(agent, tool, **arguments):
        box = toolbox(file_ws, file_ws.agent(agent, "s1"), None)
        return TOOLS[f"ambit_{tool}"].call(lambda: box, arguments)

    return call


def test_a_files_life(call, file_ws):
    call("qin", "write_file", path="/a.md", text="one\r\n")
    call("tony", "append_file", path="a.md", text="two\r\n")
    call("qin", "edit_file", path="a.md", old="one", new="1")
    assert call("pia", "rename_file", path="a.md", to="b/c.md").text == 'Moved "a.md" to "b/c.md".'
    assert call("pia", "read_file", path="b/c.md").text == (
        '1\t1\n2\ttwo\n(2 lines, version 1, last changed by "pia", lines end in CRLF)'
    )
    rows = call("pia", "blame", path="b/c.md").text.splitlines()
    assert [row.split("\t")[1] for row in rows] == ['"qin"', '"tony"']
    assert call("pia", "grep", pattern="^t").text == '"b/c.md", line 2: "two"'
    assert call("pia", "list_files").text == '"b/c.md"'
    assert call("pia", "delete_file", path="b/c.md").text == 'Deleted "b/c.md".'
    for tool in ("read_file", "delete_file", "blame"):
        assert call("pia", tool, path="b/c.md") == (
            'ERROR, and nothing was changed: there is no file "b/c.md"', True,
        )  # fmt: skip
    assert file_ws.violations() == [] and file_ws.config.namespaces["docs"].merge


@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_an_append_does_not_run_on_from_a_teammates_last_line(call, file_ws, end):
    call("qin", "write_file", path="f", text=f"# Limits{end}Most: 10")
    call("tony", "append_file", path="f", text="5 are open")
    lines = Documents(file_ws.agent("pia")).blame("f")[1:]
    assert [(e.agent_id, e.text) for e in lines] == [("qin", "Most: 10"), ("tony", "5 are open")]


def test_every_result_about_a_disputed_file_has_its_notice(call):
    call("warren", "write_file", path="f", text="# Plan\nbuy\n")
    for result in [
        call("qin", "write_file", path="f", text="# Plan\nsell\n"),
        call("tony", "grep", pattern="Plan"),
        call("tony", "append_file", path="f", text="later\n"),
        call("tony", "read_file", path="f"),
        call("tony", "blame", path="f"),
        call("tony", "rename_file", path="f", to="g"),
    ]:
        assert "DISPUTED" in result.text and "buy" in result.text
    settled = {"path": "f", "text": "# Plan\nsell\nlater\n"}
    call("qin", "append_file", path="f", text="news\n")
    assert "You had not seen" in call("tony", "resolve_file", **settled).text
    assert call("tony", "resolve_file", **settled).text == 'Saved "f" as version 5.'


def test_a_long_file_is_read_only_as_far_as_it_is_shown(call, file_ws):
    docs, qin = Documents(file_ws.agent("warren")), file_ws.agent("qin", "s1")
    docs.write("f", "".join(f"{n} {'x' * 1000}\n" for n in range(1, 61)))
    assert "go on with first_line 50" in call("qin", "read_file", path="f").text
    assert qin.seen("docs/f") is None
    assert [e.version for e in file_ws.audit(agent_id="qin") if e.op == "read"] == [1]
    qin.read("docs/f")
    docs.append("f", "news\n")
    call("qin", "read_file", path="f")
    assert qin.seen("docs/f") == 1
    assert "61\tnews" in call("qin", "read_file", path="f", first_line=50).text
    assert qin.seen("docs/f") == 2


def test_a_grep_hit_is_audited_and_is_not_a_read(call, file_ws):
    call("warren", "write_file", path="f", text="buy\n")
    call("qin", "grep", pattern="buy")
    assert [e.key for e in file_ws.audit(agent_id="qin") if e.op == "read"] == ["f"]
    assert "DISPUTED" in call("qin", "write_file", path="f", text="sell\n").text


def test_a_closed_namespace_stays_closed(call, file_ws):
    file_ws.declare("docs", policy="shared", model_tools=False)
    assert "is closed" in call("qin", "list_files").text


async def test_over_mcp(file_ws):
    async with over_stdio("--workspace", file_ws.location, "--agent", "pia") as host:
        await host.call("ambit_append_file", path="notes.md", text="one\n")
        assert await host.call("ambit_grep", pattern="o.e") == ('"notes.md", line 1: "one"', False)
    assert Documents(file_ws.agent("qin")).read("notes.md").agent_id == "pia"
