import pytest

from fleetnet.notices import collecting


@pytest.fixture
def many_cores(monkeypatch):
    """Lets a test start more threads than this machine could run at once."""
    monkeypatch.setattr("fleetnet.engine.compiled.program.usable_cores", lambda: 16)


def pytest_make_parametrize_id(val, argname):
    """Gzipped bytes hold the time, so in a test's name they would differ from worker to worker."""
    return argname if isinstance(val, bytes) else None


@pytest.fixture
def notices():
    """The notices that the test has caused so far."""
    with collecting() as collected:
        yield collected
