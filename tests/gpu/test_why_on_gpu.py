"""Sampled profiles of a program that loops, and the explanation of the tutorial's GEMM."""

import pytest

from projects import Project

pytestmark = [pytest.mark.gpu, pytest.mark.xdist_group("gpu")]

LOOPS = """
kernels:
  loops:
    sources: loops.cu
    build: nvcc -arch={gpu.arch} {sources} -o {out}
    run: "{out} {mode}"
    vars: {mode: even}
experiments:
  e:
    matrix:
      kernel: loops
      variant:
        whole: {}
        shrinking: {vars: {mode: shrinking}}
        step: {region: {nvtx: step, skip: 100}}
        named: {region: {kernel: scale, skip: 1}}
    stages: profile
"""


def test_12000_launches_are_sampled_and_their_totals_stay_right(tmp_path):
    project = Project(tmp_path, with_gpu=True)
    project.add_program("loops.cu")
    project.configure(LOOPS)
    project.run()
    whole, shrinking, step, named = rows = project.table()
    assert [(row["status"], row["ncu_sampled"]) for row in rows] == [("ok", True)] * 4, project.output
    assert [(row["ncu_launches"], row["calls"]) for row in rows] == [(12_000, 1), (12_000, 1), (2, 5850), (1, 5949)]
    assert whole["ncu_flops"] == pytest.approx(256 * (5950 * 24 + 100 * 65536), rel=0.01)
    assert shrinking["ncu_flops"] == pytest.approx(256 * (5950 * 24 + 100 * 65536 - 600 * 4950), rel=0.15)
    assert (step["ncu_flops"], named["ncu_flops"]) == (pytest.approx(256 * 24), pytest.approx(256 * 8))
    assert (step["machine_code"], step["ncu_main_stall_line"]) == (whole["machine_code"], None)
    assert named["machine_code"] not in (None, step["machine_code"])


def test_why_names_a_cause_a_line_and_the_machine_code(tmp_path):
    project = Project(tmp_path, with_gpu=True)
    project.add_example("gemm")
    project.edit_in_place("config/config.yaml", "[256, 1024]", "1024")
    project.run()
    assert project.row(flags="tiled")["cause"] == "memory traffic"
    project.kernelsweep("why", "flags=tiled")
    for words in ("faster than plain", "gemm.cu:", "Shared load"):
        assert words in project.output
