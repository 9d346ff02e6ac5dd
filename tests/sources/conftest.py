"""Fixtures for the tests of sources."""

import pytest

from tests.sources.reader import Store


@pytest.fixture
def store():
    return Store()
