"""Processes, the choice of GPU, and building the tracer."""

import ctypes
import subprocess

import psutil
import pytest

from kernelsweep.backends.nvidia.cupti.tracer import compile_command
from kernelsweep.backends.nvidia.devices import Device, filter_visible_devices
from kernelsweep.backends.nvidia.nvml import Gpu
from kernelsweep.backends.nvidia.toolkit import find_cupti
from kernelsweep.harness import TRACER_SOURCE
from kernelsweep.host.process import run_process
from kernelsweep.model.builds_and_runs import GpuModel
from kernelsweep.stages.identical_arms import code_in


@pytest.mark.parametrize(("ending", "timed_out"), [("wait", True), ("exit", False)])
def test_no_child_outlives_its_program(ending, timed_out):
    finished = run_process(["sh", "-c", f"sleep 600 & echo $!; {ending}"], timeout=2)
    assert finished.timed_out == timed_out
    children = [process for process in psutil.process_iter() if process.pid == int(finished.stdout)]
    _, left = psutil.wait_procs(children, timeout=1)
    assert all(child.status() == psutil.STATUS_ZOMBIE for child in left)


def test_endless_output_and_a_missing_program_are_crashes():
    assert "printed more than" in run_process(["yes"], timeout=60).crash
    assert "could not start" in run_process(["./no such program"], timeout=60).crash


@pytest.mark.parametrize(
    ("selection", "chosen"), [(None, "ab"), ("", ""), ("1,0", "ba"), ("GPU-b", "b"), ("GPU-", ""), ("0,7,1", "a")]
)
def test_only_the_inherited_devices_are_used(selection, chosen):
    devices = [Device(f"GPU-{name}0", name, "sm_90", "580") for name in "ab"]
    gpus = [Gpu(device.uuid, device.name, [device]) for device in devices]
    assert "".join(device.name for device in filter_visible_devices(gpus, selection)) == chosen


@pytest.mark.parametrize("pattern", ["a10|h200", "(?i)A10|H200"])
def test_a_gpu_is_matched_by_whole_words(pattern):
    names = ["NVIDIA A10", "NVIDIA A100-SXM4-40GB", "NVIDIA H200", "NVIDIA GH200 480GB"]
    assert [name for name in names if GpuModel(None, pattern, None).matches(name)] == names[::2]


@pytest.mark.nvcc
def test_nvcc_builds_of_the_same_code_have_one_digest(tmp_path):
    (tmp_path / "k.cu").write_text("__global__ void k(int* x) { *x = VALUE; }")
    for name, value in (("build-1", 1), ("build-2", 1), ("build-3", 2)):
        (tmp_path / name).mkdir()
        subprocess.run(["nvcc", "-c", f"-DVALUE={value}", "k.cu", "-o", f"{name}/out"], cwd=tmp_path, check=True)
    assert code_in(tmp_path / "build-1") == code_in(tmp_path / "build-2") != code_in(tmp_path / "build-3")


@pytest.mark.nvcc
def test_the_tracer_builds_and_exports_both_entry_points(tmp_path):
    library = str(tmp_path / "tracer.so")
    subprocess.run([*compile_command(find_cupti(), str(TRACER_SOURCE), library), "-Wall", "-Werror"], check=True)
    loaded = ctypes.CDLL(library)
    assert hasattr(loaded, "InitializeInjection")
    assert hasattr(loaded, "InitializeInjectionNvtx2")
