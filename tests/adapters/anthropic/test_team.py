"""The rows of the adapters' contract that apply to a tool, through the SDK's own runner."""

import socket
import subprocess
import sys

import httpx2
import pytest
from anthropic import AsyncAnthropic

from agentambit import acting_as
from agentambit.documents import Documents
from agentambit_anthropic import AmbitMemoryTool, AsyncAmbitMemoryTool
from examples.anthropic_team import PATH, main, replace, run, scripted
from tests.support.judges import conflict

VIEW, LIST = {"command": "view", "path": PATH}, {"command": "view", "path": "/memories"}
CREATE = {"command": "create", "path": PATH, "file_text": "# Desk\nLimit: 10\n"}
DELETE = {"command": "delete", "path": PATH}


def team(ws):
    return [AmbitMemoryTool(name, ws) for name in ("warren", "qin", "tony")]


def clash(warren, qin):
    run(warren, CREATE)
    run(qin, VIEW)
    run(warren, replace("10", "100"))
    return run(qin, replace("Limit: 10", "Limit: 25"))


def test_the_example_needs_no_network(capsys, monkeypatch):
    attempts = []
    monkeypatch.setattr(socket.socket, "connect", lambda *where: attempts.append(where))
    main()
    printed = capsys.readouterr().out
    assert "Owner: warren" in printed and "Review: Friday" in printed
    assert "DISPUTED" in printed and "Limit: 100" in printed and attempts == []


def test_a_clash_reaches_the_writer_and_the_next_model(ws):
    warren, qin, tony = team(ws)
    assert "DISPUTED" in clash(warren, qin)
    assert "Limit: 100" in run(tony, VIEW) and "Limit: 100" in run(tony, LIST)
    assert [violation.reason for violation in ws.violations()] == ["stale"]


def test_a_contradiction_between_two_files_reaches_the_third_model(file_ws):
    warren, qin, tony = (AmbitMemoryTool(n, file_ws, judge=conflict) for n in ("w", "q", "t"))
    run(warren, CREATE | {"file_text": "The deadline is Friday.\n"})
    run(qin, CREATE | {"path": "/memories/b.md", "file_text": "The deadline is Monday.\n"})
    for command in (VIEW, LIST, {"command": "rename", "old_path": PATH, "new_path": "/memories/c"}):
        assert '"q" wrote "The deadline is Monday."' in run(tony, command)
    assert [violation.reason for violation in file_ws.violations()] == ["meaning"]


def test_an_insert_lands_after_the_line_that_its_model_viewed(file_ws):
    def insert(line, text):
        return {"command": "insert", "path": PATH, "insert_line": line, "insert_text": text}

    warren, qin, _ = team(file_ws)
    run(warren, CREATE | {"file_text": "# Buy\n# Sell\n"})
    run(qin, VIEW)
    run(warren, insert(1, "- BTC\n- ETH"))
    run(qin, insert(2, "- DOGE"), insert(3, "- XRP"))
    stored = Documents(file_ws.agent("tony"), "anthropic-memory").entries()
    assert [each.value for each in stored] == ["# Buy\n- BTC\n- ETH\n# Sell\n- DOGE\n- XRP\n"]


def test_an_informed_change_is_a_remark(file_ws):
    warren, qin, tony = team(file_ws)
    run(warren, CREATE)
    run(qin, VIEW, replace("10", "25"))
    assert 'NOTE: "qin" replaced what "warren" wrote' in run(tony, VIEW)
    assert file_ws.violations() == []


@pytest.mark.parametrize(
    ("look", "is_read"),
    [
        (VIEW, True),
        (VIEW | {"view_range": [1, 2]}, True),
        (VIEW | {"view_range": [1, 1]}, False),
        (LIST, False),
        (CREATE, False),
        (replace("absent", "x"), False),
    ],
)
def test_only_what_view_showed_counts_as_read(file_ws, look, is_read):
    warren, qin, _ = team(file_ws)
    run(warren, CREATE)
    run(qin, look, DELETE)
    assert len(file_ws.violations()) == (0 if is_read else 1)


@pytest.mark.parametrize(("action", "word"), [("block", "REFUSED"), ("hold", "NOT SAVED YET")])
def test_a_refusal_is_an_error_result(file_ws, action, word):
    file_ws.declare("anthropic-memory", policy="shared", on_contention=action)
    warren, qin, tony = team(file_ws)
    assert clash(warren, qin).startswith(f"ERROR {word}")
    assert "Limit: 100\n" in run(tony, VIEW)


def test_scopes_are_apart_and_are_cleared_and_erased_alone(ws):
    memory, scopes = AmbitMemoryTool(workspace=ws), [("a", "u1"), ("a", "u2"), ("b", "u1")]

    def found():
        for project, user in scopes:
            with acting_as(project_id=project, user_id=user):
                yield "desk.md" in run(memory, LIST)

    for project, user in scopes:
        with acting_as(agent_id="qin", project_id=project, user_id=user):
            assert run(memory, VIEW, CREATE).startswith("File created")
    with acting_as(agent_id="tony", project_id="a", user_id="u1"):
        memory.clear_all_memory()
    assert list(found()) == [False, True, True]
    ws.erase(user_id="u2")
    assert list(found()) == [False, False, True] and ws.violations() == []
    with pytest.raises(Exception, match="names none"):
        memory.clear_all_memory()


async def test_async(file_ws):
    memory = AsyncAmbitMemoryTool("qin", file_ws)
    transport = scripted([CREATE, replace("10", "25"), VIEW])
    client = AsyncAnthropic(api_key="unused", http_client=httpx2.AsyncClient(transport=transport))
    runner = client.beta.messages.tool_runner(
        model="scripted", max_tokens=9, messages=[{"role": "user", "content": "Go"}], tools=[memory]
    )
    with acting_as(project_id="alpha"):
        assert "2\tLimit: 25" in (await runner.until_done()).content[0].text
        files = Documents(file_ws.agent("tony"), "anthropic-memory")
        assert files.read("desk.md").agent_id == "qin"
        await memory.clear_all_memory()
    assert files.list() == []


def test_without_the_sdk_the_error_names_the_extra():
    program = "import sys; sys.modules['anthropic'] = None; import agentambit_anthropic"
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.stderr.endswith("pip install 'agentambit[anthropic]'\n")
