import subprocess
import sys
from pathlib import Path

from agentambit import Workspace
from agentambit.rooms import Door

ROOT = Path(__file__).parents[2]


def test_the_building_site(tmp_path):
    command = [sys.executable, ROOT / "examples/site/main.py", "--workspace", tmp_path / "site"]
    printed = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    assert "materials remembers: Friday 07:30" in printed
    with Workspace.open(tmp_path / "site") as ws:
        record = Door(ws.agent("reader"), "site").read()
        assert ws.violations() == []
    speakers = {message.author for message in record if message.kind == "said"}
    assert speakers == {"materials", "labour", "safety", "priya", "sam", "lena"}
    assert [message.to for message in record if message.kind == "summary"] == ["priya", "sam"]
    assert [message.reason for message in record if message.kind == "closed"] == ["quiet"] * 4


def test_the_manuals_first_example_runs():
    code = (ROOT / "docs/rooms.md").read_text().split("```python\n")[1].partition("```")[0]
    printed = subprocess.run(
        [sys.executable, "-c", code], check=True, capture_output=True, text=True
    )
    assert "summary assistant 2 answers for priya" in printed.stdout
