import pytest

from tests.adapters.scenarios.agent_framework_teams import TEAMS
from tests.adapters.scenarios.stories import Stories
from tests.support.network import no_network  # noqa: F401


class TestAgentFramework(Stories):
    @pytest.fixture(params=TEAMS, ids=lambda team: team.__name__)
    def team(self, request, file_ws, tmp_path):
        return request.param(file_ws.location, tmp_path)
