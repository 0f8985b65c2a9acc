import pytest

from tests.adapters.scenarios.mem0_teams import TEAMS, worker
from tests.adapters.scenarios.stories import Stories, notices
from tests.adapters.scenarios.team import recalls, saves
from tests.support.network import no_network  # noqa: F401


@pytest.fixture(scope="module", autouse=True)
def other_process():
    yield
    worker().shutdown()
    worker.cache_clear()


class TestMem0(Stories):
    @pytest.fixture(params=TEAMS, ids=lambda team: team.shape)
    def team(self, request, file_ws, tmp_path):
        return request.param(file_ws.location, tmp_path)

    def test_a_person_who_changes_their_mind_opens_no_dispute(self, team, file_ws):
        """mem0 only adds, so both memories live on, and a remark says which is newer."""
        team.run("alpha", warren=[saves("drink", "Ann drinks tea")])
        tony = team.run("alpha", qin=[saves("drink", "Ann drinks coffee")], tony=[recalls("drink")])
        assert {line[:5] for line in notices(tony["tony"])} == {"NOTE:"}
        assert '"qin" wrote "Ann drinks coffee"' in tony["tony"].partition("- newer")[2]
        assert file_ws.violations() == [] == file_ws.disputes()
