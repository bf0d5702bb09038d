import pytest

from tests.support.simulation import simulate


@pytest.fixture
def search(project, library):
    return lambda world=None, **options: simulate(project, library, world, **options)
