import pytest


@pytest.fixture
def many_cores(monkeypatch):
    """Lets a test start more threads than this machine could run at once."""
    monkeypatch.setattr("fleetnet.engine.compiled.program.usable_cores", lambda: 16)
