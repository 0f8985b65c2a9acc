"""The manual's table of results says what the teams are held to."""

from tests.adapters.crewai.conftest import offline  # noqa: F401
from tests.adapters.scenarios import (
    adk_teams,
    agent_framework_teams,
    autogen_teams,
    crewai_teams,
    langchain_teams,
    mem0_teams,
    pydantic_ai_teams,
)
from tests.adapters.scenarios.manual import documented
from tests.adapters.scenarios.team import SHAPES


def test_the_manual_has_a_row_for_each_framework_and_a_cell_for_each_shape(file_ws, tmp_path):
    def crews(keyed):
        return [team(file_ws.location, tmp_path, keyed) for team in crewai_teams.TEAMS]

    rows = {
        "LangChain": langchain_teams.TEAMS,
        "CrewAI's memory": crews(keyed=False),
        "CrewAI's tools": crews(keyed=True),
        "AutoGen": autogen_teams.TEAMS,
        "ADK": adk_teams.TEAMS,
        "Agent Framework": agent_framework_teams.TEAMS,
        "Pydantic AI": pydantic_ai_teams.TEAMS,
        "mem0": mem0_teams.TEAMS,
    }
    for name, teams in rows.items():
        results = {team.shape: team.seed_story for team in teams}
        assert documented(name) == [results[shape] for shape in SHAPES]
