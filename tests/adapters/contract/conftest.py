from tests.support import extras

if extras.has("crewai"):
    # Imported before any driver, since importing CrewAI writes to the home folder.
    from tests.adapters.crewai.conftest import offline  # noqa: F401
else:
    from tests.support.network import no_network  # noqa: F401


def pytest_collection_modifyitems(items):
    """Leave out the cases that a driver is `exempt` from."""

    def applies(item):
        given = item.callspec.params.values() if hasattr(item, "callspec") else ()
        drivers = (each[0] if isinstance(each, tuple) and each else each for each in given)
        names = {item.path.name, getattr(item, "originalname", None)}
        return not any(isinstance(d, type) and names & {*getattr(d, "exempt", ())} for d in drivers)

    items[:] = filter(applies, items)
