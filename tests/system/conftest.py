"""Fixtures for the tests that run real processes."""

import pytest
from harness import Weft


@pytest.fixture
def weft(tmp_path):
    """The built programs, with a runtime directory of their own."""
    instance = Weft(tmp_path)
    yield instance
    instance.close()
