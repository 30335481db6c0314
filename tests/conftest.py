"""Which tests run where.

`pytest --device cuda` runs the tensor, autograd, nn and device tests with constructors defaulting to
a real GPU, and `pytest --device stand-in` does the same on the imitation of CuPy in stand_in.py.
"""

import importlib.util
import os
import shutil
from pathlib import Path

import pytest
import stand_in
from hypothesis import settings

import minigrad
from minigrad.core.devices import backend_of

TESTS = Path(__file__).parent
ON_DEVICE = {"tensor", "autograd", "nn", "device"}

settings.register_profile("repeatable", derandomize=True, deadline=None, database=None)
settings.load_profile("repeatable")


def pytest_addoption(parser):
    parser.addoption("--device", choices=["cpu", "cuda", "stand-in"], default="cpu", help="where tensors are made")


def pytest_configure(config):
    os.environ.setdefault("OMP_NUM_THREADS", "1")  # for workers and kernels, which would fight over the cores
    config.addinivalue_line("markers", "cpu_only: about NumPy memory or the CPU itself, so --device skips it")
    if config.getoption("--device") == "cpu":
        return
    patch = pytest.MonkeyPatch()
    config.add_cleanup(patch.undo)
    if config.getoption("--device") == "stand-in":
        stand_in.install(patch)
    try:
        patch.setattr(backend_of, "__defaults__", (backend_of("cuda"),))  # what device=None means
    except RuntimeError as error:
        raise pytest.UsageError(str(error)) from None


def area(path):
    """The folder of tests/ that a path is in."""
    return path.relative_to(TESTS).parts[0] if TESTS in path.parents else None


def missing_for(folder):
    """What a folder of tests needs and this machine lacks, if anything."""
    if folder == "parity" and not importlib.util.find_spec("torch"):
        return "PyTorch: pip install '.[parity]'"
    if folder == "browser" and not (importlib.util.find_spec("playwright") and shutil.which("chromium")):
        return "Playwright, and chromium on the PATH"
    return None


class Unmet(pytest.File):
    """Stands for a test file that cannot run here. CI must run everything, so there it fails."""

    def collect(self):
        give_up = pytest.fail if os.environ.get("CI") else pytest.skip
        give_up(f"tests/{area(self.path)} needs {missing_for(area(self.path))}")


def pytest_pycollect_makemodule(module_path, parent):
    return Unmet.from_parent(parent, path=module_path) if missing_for(area(module_path)) else None


def pytest_ignore_collect(collection_path, config):
    if config.getoption("--device") != "cpu" and area(collection_path) not in {None, *ON_DEVICE}:
        return True
    return None


def pytest_runtest_setup(item):
    if item.config.getoption("--device") != "cpu" and item.get_closest_marker("cpu_only"):
        pytest.skip("is about the CPU")


@pytest.fixture(autouse=True)
def seeded():
    """Every test starts from the same random state."""
    minigrad.manual_seed(0)
    stand_in.chance.seed(0)


@pytest.fixture
def cuda(request, monkeypatch):
    """The name of a GPU: the one that --device chose, or else the stand-in."""
    if request.config.getoption("--device") == "cpu":
        stand_in.install(monkeypatch)
    return "cuda"


@pytest.fixture
def counts(request, cuda):
    """The stand-in's counts of "waits", "uploads" and "launches"."""
    if request.config.getoption("--device") == "cuda":
        pytest.skip("only the stand-in counts")
    stand_in.counts.clear()
    return stand_in.counts
