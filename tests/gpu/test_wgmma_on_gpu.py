"""A kernel with Hopper's own instructions, through all five stages."""

import pytest

from kernelsweep.backends.nvidia.devices import visible_devices
from projects import Project

pytestmark = [pytest.mark.gpu, pytest.mark.xdist_group("gpu")]

CONFIG = """
kernels:
  wgmma:
    sources: wgmma.cu
    build: nvcc -lineinfo {gpu.gencode} {sources} -o {out}
    run: "{out}"
    check: {require: PASSED}
    region: {kernel: multiply, skip: 1}
    timing: {repeats: 1}
experiments:
  hopper: {matrix: {kernel: wgmma}}
"""


def test_a_wgmma_kernel_is_checked_and_its_operations_are_counted(tmp_path):
    if {device.arch for device in visible_devices()} != {"sm_90"}:
        pytest.skip("only Hopper has wgmma")
    project = Project(tmp_path, with_gpu=True)
    project.add_program("wgmma.cu")
    project.configure(CONFIG)
    project.run()
    row = project.row()
    assert (row["status"], row["reason"], row["check_status"]) == ("ok", None, "ok")
    assert all(row[column] > 0 for column in ("time_ns", "ncu_time_ns", "trace_time_ns", "registers"))
    assert row["ncu_flops_tensor"] == 2 * 64 * 8 * 16
    assert "unknown" not in (row["ncu_missing"] or "")
