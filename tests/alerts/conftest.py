import pytest

from tests.alerts.receivers import recording


@pytest.fixture
def recorder():
    with recording() as server:
        yield server
