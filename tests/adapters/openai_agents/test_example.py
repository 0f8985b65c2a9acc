import runpy
from pathlib import Path


def test_tony_hears_both_views_and_another_project_neither(capsys):
    runpy.run_path(Path(__file__).parents[3] / "examples/openai_agents_team.py", None, "__main__")
    lines = capsys.readouterr().out.splitlines()
    views = [line.rpartition(": ")[2] for line in lines if "Tony's prompt" in line]
    assert views == ["['warren', 'qin']", "[]"]
