import pytest

from tests.adapters.scenarios.manual import documented
from tests.adapters.scenarios.openai_agents_teams import TEAMS
from tests.adapters.scenarios.stories import Stories
from tests.adapters.scenarios.team import SHAPES
from tests.support.network import no_network  # noqa: F401


class TestOpenAIAgents(Stories):
    @pytest.fixture(params=TEAMS, ids=lambda team: team.shape)
    def team(self, request, file_ws, tmp_path):
        return request.param(file_ws.location, tmp_path)


def test_the_manual_has_a_cell_for_each_shape():
    results = {team.shape: team.seed_story for team in TEAMS}
    assert documented("OpenAI Agents") == [results[shape] for shape in SHAPES]
