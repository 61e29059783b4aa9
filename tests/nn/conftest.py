import pytest


@pytest.fixture
def seed_torch():
    pytest.importorskip("torch").manual_seed(0)
