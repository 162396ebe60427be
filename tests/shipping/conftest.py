import pytest
import torch


@pytest.fixture(autouse=True)
def own_arithmetic():
    """The runtime leaves subnormal numbers off, which a command can afford and other tests not."""
    yield
    torch.set_flush_denormal(False)
