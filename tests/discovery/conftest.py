import pytest


@pytest.fixture(autouse=True)
def _one_search(monkeypatch):
    """It halves the time, and a second search could hide a fault of the first."""
    monkeypatch.setattr("iterdec.discovery.method.MOST_SEARCHES", 1)
