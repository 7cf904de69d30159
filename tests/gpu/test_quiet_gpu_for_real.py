"""NVML's own readings, beside a real neighbour."""

import subprocess
import time

import psutil
import pytest

from kernelsweep.backends.nvidia.devices import visible_devices
from kernelsweep.backends.nvidia.gpu_state_and_throttling import read_state
from projects import Project

pytestmark = [pytest.mark.gpu, pytest.mark.xdist_group("gpu")]

CONFIG = """
quiet: {max_wait: 1}
hooks: {before: echo active, after: "sh -c 'echo $0 > ../restored' {state}"}
flags: {plain: -O3, unused: -O3 -DUNUSED}
kernels:
  spin:
    sources: spin.cu
    build: nvcc {flags} -arch={gpu.arch} {sources} -o {out}
    run: "{out} plain"
    region: {nvtx: work}
    timing: {repeats: 2}
  two_of_our_own:
    sources: spin.cu
    build: nvcc {flags} -arch={gpu.arch} {sources} -o {out}
    run: sh -c 'timeout 2 "$0" hang & timeout 2 "$0" hang; wait' {out}
    timing: {timer: wall, repeats: 1}
experiments:
  twins:
    matrix: {kernel: spin, flags: [plain, unused]}
    stages: [timing, profile, trace]
    compare: {baseline: {flags: plain}, max_blocks: 2}
  family: {matrix: {kernel: two_of_our_own, flags: plain}, stages: timing}
"""


@pytest.fixture(scope="module")
def swept(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("quiet"), with_gpu=True)
    project.add_program("spin.cu")
    project.configure(CONFIG)
    project.run("--cores", "4")
    return project


def test_every_sample_has_readings_and_our_own_processes_disturb_nothing(swept):
    assert [(row["status"], row["disturbed"]) for row in swept.table()] == [("ok", False)] * 3
    for sample in swept.table("samples"):
        assert sample["sm_clock_mhz"] >= sample["start_sm_clock_mhz"] > 0
        assert min(sample["memory_clock_mhz"], sample["temperature_c"], sample["power_w"]) > 0
        assert sample["other_processes"] == 0
    assert (swept.root.parent / "restored").read_text() == "active\n"


def test_two_nvcc_builds_of_the_same_code_are_identical_arms(swept):
    assert "identical arms" in swept.row(flags="unused")["warning"]


def test_a_neighbour_is_waited_for_and_flagged(swept):
    outs = swept.root.glob("results/builds/*/out")
    program = next(out for out in outs if b"before CUDA starts" in out.read_bytes())
    neighbour = psutil.Popen([program, "hang"], stdout=subprocess.DEVNULL)
    try:
        while not any(read_state(device).processes for device in visible_devices()):
            assert neighbour.poll() is None
            time.sleep(0.1)
        swept.env["CUDA_VISIBLE_DEVICES"] = next(d.uuid for d in visible_devices() if read_state(d).processes)
        swept.kernelsweep("rerun", "flags=unused", "--until", "summary")
    finally:
        neighbour.kill()
        neighbour.wait()
    warning = swept.row(flags="unused")["warning"]
    for stage in ("timing", "profile", "trace"):
        assert f"disturbed {stage}: the GPU was shared with other processes" in warning
    assert sum("waiting up to 1 s" in log.read_text() for log in swept.root.glob("results/logs/*/*.log")) == 1
