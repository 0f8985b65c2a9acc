"""The manual's examples run, and its links lead somewhere."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from agentambit import Workspace
from agentambit.cli import COMMANDS
from agentambit.config.parse import parse

ROOT = Path(__file__).parents[1]
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"), *ROOT.glob("examples/*/*.md")]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.S | re.M)


def run(*command):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | {"PATH": path})
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_the_readme():
    assert '"warren" wrote "Bullish"' in run(sys.executable, "-c", *blocks("README.md", "python"))
    (session,) = blocks("README.md", "console")
    output = run("sh", "-ec", session.replace("$ ", ""))
    assert "VIOLATION [bleed] notes/plan" in output
    assert "read by tony" in output


def test_the_tutorial():
    """Each command's output has the lines that the page shows after it, but for times and ids."""
    page = (ROOT / "docs/tutorial.md").read_text()
    printed = ""
    for language, text in re.findall(r"^```(\w*)\n(.*?)^```", page, re.S | re.M):
        if language == "python":
            Path(text.partition("\n")[0].removeprefix("# ")).write_text(text)
        elif language == "console":
            printed = run("sh", "-ec", text.replace("$ ", ""))
        elif not language:
            for line in text.splitlines():
                assert re.search(".*".join(map(re.escape, line.strip().split("…"))), printed), line
    assert printed


@pytest.mark.parametrize("page", ["python", "plan", "documents", "evidence"])
def test_a_pages_examples(page):
    examples = blocks(f"docs/{page}.md", "python")
    assert run(sys.executable, "-c", "\n".join([*examples, "print('ran')"])) == "ran\n"


def test_the_rollout_page():
    """Its programs are saved under their names, and each command prints the lines below it."""
    pytest.importorskip("langgraph.store.sqlite")
    for program in blocks("docs/rollout.md", "python"):
        Path(program.split()[1]).write_text(program)
    for step in "".join(blocks("docs/rollout.md", "console")).split("$ ")[1:]:
        command, *lines = step.splitlines()
        output = run("sh", "-c", f"{command} 2>&1")
        assert [line for line in lines if line not in output] == [], output
    with Workspace.open(".") as ws:
        rule, reads = ws.config.namespaces["langgraph"], ws.audit("langgraph")
        reads = [e for e in reads if (e.op, e.agent_id, e.shadow) == ("read", "writer", False)]
    assert rule.on_contention == "block" and {"analyst", "writer"} <= {*rule.agents}
    assert {(e.project_id, e.key) for e in reads if e.outcome == "ok"} == {
        ("acme", "notes/acme"),
        ("zenith", "notes/zenith"),
    }


@pytest.mark.parametrize("page", ["rules", "knowledge"])
def test_a_pages_only_example(page):
    (example,) = blocks(f"docs/{page}.md", "python")
    assert run(sys.executable, "-c", f"{example}\nprint('ran')") == "ran\n"


def test_the_command_line_page():
    output = run("sh", "-ec", "".join(blocks("docs/cli.md", "sh")))
    assert "Go ahead" in output and "+Neutral" in output
    listed = re.findall(r"`([a-z]+)`", (ROOT / "docs/cli.md").read_text().partition("\n## ")[0])
    assert sorted(listed) == sorted(COMMANDS)


def test_the_adapter_that_contributing_builds():
    program = "\n".join(blocks("CONTRIBUTING.md", "python"))
    assert len(program.splitlines()) < 150
    assert run(sys.executable, "-c", f"{program}\nprint('ran')") == "ran\n"


@pytest.mark.parametrize("page", ["configuration", "exporters"])
def test_configuration_examples_are_valid(page):
    examples = blocks(f"docs/{page}.md", "yaml")
    assert examples and all(parse(example.encode()) != parse(b"") for example in examples)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links(page):
    prose = re.sub(r"^```.*?^```", "", page.read_text(), flags=re.S | re.M)
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text().lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings]
