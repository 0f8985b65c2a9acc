import subprocess
import sys
from pathlib import Path

import pytest

from agentambit import Workspace
from agentambit.rooms import Door
from tests.support.server import serving_quickly

ROOT = Path(__file__).parents[2]
SITE = [sys.executable, ROOT / "examples/site/main.py"]


def test_the_building_site(tmp_path):
    command = [*SITE, "--workspace", tmp_path / "site", "--once"]
    printed = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    assert "materials remembers: Friday 07:30" in printed
    with Workspace.open(tmp_path / "site") as ws:
        record = Door(ws.agent("reader"), "site").read()
        assert ws.violations() == []
    speakers = {message.author for message in record if message.kind == "said"}
    assert speakers == {"materials", "labour", "safety", "priya", "sam", "lena"}
    assert [message.to for message in record if message.kind == "summary"] == ["priya", "sam"]
    assert [message.reason for message in record if message.kind == "closed"] == ["quiet"] * 4


@pytest.mark.parametrize("by_url", [False, True])
def test_the_site_stays_open_and_summarises_for_an_operator(by_url, file_ws, ambit, monkeypatch):
    with serving_quickly(file_ws) as served:
        monkeypatch.setenv("AMBIT_WORKSPACE", served.url if by_url else file_ws.location)
        monkeypatch.setenv("AMBIT_TOKEN", served.operator_token)
        monkeypatch.setenv("AMBIT_PROJECT", "tower")
        in_background = ["sh", "-c", 'trap "" INT; exec "$@"', "sh", *SITE]
        with subprocess.Popen(in_background, stdout=subprocess.PIPE, text=True) as site:

            def printed(words):
                return next(line for line in site.stdout if words in line)

            try:
                printed("The room is open")
                ambit("room", "say", "site", "Where do we stand?", "--agent", "noor")
                assert "48 m3" in printed("assistant -> noor")
                ambit("room", "preferences", "site", "A checklist")
                assert "Nobody is listening" not in ambit("room", "say", "site", "And today?")
                assert printed("summary").count("[ ]") == 3
            finally:
                site.terminate()
            site.communicate(timeout=60)
        assert site.returncode == 0
        assert "the room has stopped" in ambit("room", "say", "site", "Anyone?")


def test_the_manuals_first_example_runs():
    code = (ROOT / "docs/rooms.md").read_text().split("```python\n")[1].partition("```")[0]
    printed = subprocess.run(
        [sys.executable, "-c", code], check=True, capture_output=True, text=True
    )
    assert "summary assistant 2 answers for priya" in printed.stdout
