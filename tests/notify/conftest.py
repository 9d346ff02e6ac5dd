import pytest

from tests.notify.posting import Post


@pytest.fixture
def post(project):
    made = []

    def make(receivers, project=project):
        made.append(Post(project, receivers))
        return made[-1]

    yield make
    for each in made:
        each.database.close()
