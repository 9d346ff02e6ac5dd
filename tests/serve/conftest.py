import pytest

from tests.serve.served import eventful_project, serving


@pytest.fixture(scope="session")
def eventful(tmp_path_factory):
    """Shared, so no test may change it."""
    return eventful_project(tmp_path_factory.mktemp("eventful"))


@pytest.fixture
def served(eventful):
    with serving(eventful) as running:
        yield running
