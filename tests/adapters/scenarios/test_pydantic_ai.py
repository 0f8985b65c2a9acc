import pytest

from tests.adapters.scenarios.pydantic_ai_teams import TEAMS
from tests.adapters.scenarios.stories import Stories


class TestPydanticAI(Stories):
    @pytest.fixture(params=TEAMS, ids=lambda team: team.shape)
    def team(self, request, file_ws, tmp_path):
        return request.param(file_ws.location, tmp_path)
