"""The page's code and the example run as they stand."""

import re
import runpy
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

from agentambit import Workspace
from agentambit_pydantic_ai import memory_tools
from tests.adapters.pydantic_ai.scripted import Scripted, adds
from tests.test_docs import ROOT, blocks


async def test_the_page():
    (diff,), (second,) = (blocks("docs/pydantic_ai.md", kind) for kind in ("diff", "python"))
    names = {"memory_tools": memory_tools}
    for code in (re.sub(r"(?m)^-.*|^[+ ] ", "", diff), second):
        names["model"] = Scripted(adds("tea"))
        exec(code, names)
        await names["warren"].run("go", deps=SimpleNamespace(user="ann"))
    with Workspace.open(Path.cwd()) as workspace:
        scopes = set(workspace.scopes("pydantic-ai"))
    assert scopes == {"project=alpha/user=default", "project=default/user=ann"}


def test_the_example_shows_the_loss_and_the_leak_and_their_end(capsys):
    runpy.run_path(ROOT / "examples/pydantic_ai_team.py", run_name="__main__")
    lines = capsys.readouterr().out.splitlines()
    views = [line.rpartition(": ")[2] for line in lines if "Tony's prompt" in line]
    assert views == ["['qin']", "['qin']", "['warren', 'qin']", "[]"]


def test_without_the_harness_the_import_names_the_extra():
    program = "import sys; sys.modules['pydantic_ai_harness'] = None; import agentambit_pydantic_ai"
    said = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stderr
    assert "pip install 'agentambit[pydantic-ai]'" in said.splitlines()[-1]
