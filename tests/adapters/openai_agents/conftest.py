from tests.support.network import no_network  # noqa: F401
