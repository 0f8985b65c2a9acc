"""docs/agent_framework.md and its example."""

import ast
import asyncio
import inspect
import runpy
import subprocess
import sys
from pathlib import Path

import agent_framework

from agentambit import Workspace
from agentambit_agent_framework import AmbitContextProvider
from tests.adapters.agent_framework.scripted import Model, agent, run
from tests.support import extras
from tests.test_docs import ROOT, blocks


async def execute(code, names):
    ran = eval(compile(code, "page", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT), names)
    if inspect.isawaitable(ran):
        await ran


async def test_the_pages_code_runs():
    [diff] = blocks("docs/agent_framework.md", "diff")
    after = "\n".join(line[2:] for line in diff.splitlines() if not line.startswith("-"))
    names = {"client": Model(), "request": type("Request", (), {"user": "ann"})}
    for name in ("Agent", "FileCheckpointStorage", "FileMemoryProvider", "WorkflowBuilder"):
        names[name] = getattr(agent_framework, name)
    for code in [after, *blocks("docs/agent_framework.md", "python")]:
        await execute(code, names)
    assert "Bullish: momentum confirmed" in names["client"].prompt
    with Workspace.open(Path.cwd()) as workspace:
        for kept in ("files", "history", "checkpoints"):
            assert workspace.scopes(f"agent-framework-{kept}") == ["project=alpha/user=ann"]


if extras.has("autogen"):

    async def test_autogens_memories_come_along_with_their_disputes(file_ws):
        from autogen_core.memory import MemoryContent

        from agentambit_autogen import AmbitMemory

        for name, view in [("warren", "looks bullish"), ("qin", "looks neutral")]:
            older = AmbitMemory(agent_id=name, workspace=file_ws, project_id="alpha")
            await older.add(MemoryContent(content=view, mime_type="text/plain"), key="btc")
        memory = AmbitContextProvider(file_ws, "alpha", namespace="autogen-memory")
        await run(tony := agent("tony", providers=[memory]))
        assert '"warren" wrote "looks bullish"' in tony.client.prompt


def test_the_example_shows_the_loss_and_the_leak_and_their_end(capsys):
    asyncio.run(runpy.run_path(ROOT / "examples/agent_framework_team.py")["main"]())
    lines = capsys.readouterr().out.splitlines()
    views = [line.rpartition(": ")[2] for line in lines if "Tony's prompt" in line]
    assert views == ["['qin']", "['qin']", "['warren', 'qin']", "[]"]


def test_without_the_framework_the_import_names_the_extra():
    program = "import sys; sys.modules['agent_framework'] = None; import agentambit_agent_framework"
    failed = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert "[agent-framework]" in failed.stderr.splitlines()[-1]
