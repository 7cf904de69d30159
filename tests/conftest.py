import os
import shutil
from importlib.util import find_spec

import pytest

from kernelsweep.backends.nvidia.devices import visible_devices
from kernelsweep.backends.nvidia.toolkit import find_cupti, find_ncu
from projects import Project


def pytest_runtest_setup(item):
    needs_gpu = item.get_closest_marker("gpu")
    if needs_gpu and not (visible_devices() and find_ncu()):
        pytest.skip("needs an NVIDIA GPU and ncu")
    if (needs_gpu or item.get_closest_marker("nvcc")) and not (shutil.which("nvcc") and find_cupti()):
        pytest.skip("needs nvcc and CUPTI")
    if item.get_closest_marker("torch") and not (find_spec("torch") or os.environ.get("KERNELSWEEP_NEEDS_TORCH")):
        pytest.skip("needs PyTorch")


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)
