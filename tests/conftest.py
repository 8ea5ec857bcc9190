import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def data():
    """The folder of real PPG that HIMAE_DATA names; tests that need it skip without it."""
    folder = os.environ.get("HIMAE_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("HIMAE_DATA does not name a folder of real PPG")
    return Path(folder).resolve()
