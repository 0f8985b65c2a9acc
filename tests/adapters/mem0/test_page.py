"""The example and the manual's page run."""

import runpy
from pathlib import Path

from agentambit import Workspace
from tests.adapters.mem0.scripted import stock
from tests.test_docs import ROOT, blocks


def test_the_example_shows_the_loss_and_the_leak_and_their_end(capsys):
    runpy.run_path(ROOT / "examples/mem0_team.py", run_name="__main__")
    printed = capsys.readouterr().out.split("Tony's prompt")[1:]
    heard = [[view for view in ("bullish", "neutral") if view in each] for each in printed]
    assert heard == [["neutral"], ["neutral"], ["bullish", "neutral"], []]


def test_the_page(capsys):
    Workspace.init(Path.cwd()).close()
    names = {"stock": stock(), "judge": lambda earlier, new: earlier != new}
    names["stock"].add("tea", user_id="bob", metadata={"team": "alpha"}, infer=False)
    exec("\n".join(blocks("docs/mem0.md", "python")), names)
    printed = capsys.readouterr().out
    assert '"warren" wrote "BTC looks bullish"' in printed and "adopted=['mem0/" in printed
    assert "\n".join(printed.splitlines()[1:3]) in (ROOT / "docs/mem0.md").read_text()
