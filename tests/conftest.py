import importlib.util
import os
from pathlib import Path

import pytest
import torch
from hypothesis import HealthCheck, Phase, settings

from support.indexes import TOY, write_index

if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"  # read when a kernel is defined

settings.register_profile(
    "seeded",
    phases=[Phase.explicit, Phase.generate],
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("needs a CUDA GPU")
    if item.get_closest_marker("pyserini") and not importlib.util.find_spec("pyserini"):
        pytest.skip("needs Pyserini")


@pytest.fixture(scope="session", autouse=True)
def _private_cache(tmp_path_factory):
    os.environ["GPUSPARSE_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def shared_data():
    """Public data that may not be redistributed."""
    folder = Path(os.environ.get("GPUSPARSE_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("needs the public test data; set GPUSPARSE_TEST_DATA")
    return folder.resolve()


@pytest.fixture
def toy_index(tmp_path):
    return write_index(tmp_path / "toy", TOY)
