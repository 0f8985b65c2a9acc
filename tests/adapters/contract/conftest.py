from tests.support import extras

if extras.has("crewai"):
    # Imported before any driver, since importing CrewAI writes to the home folder.
    from tests.adapters.crewai.conftest import offline  # noqa: F401
else:
    from tests.support.network import no_network  # noqa: F401
