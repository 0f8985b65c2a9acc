import pytest

from tests.support.network import no_network  # noqa: F401


@pytest.fixture(params=[False, True], ids=["whole", "streaming"])
def stream(request):
    return request.param
