"""When and where the tracer is compiled."""

import os
import sys

import pytest

from kernelsweep.backends.nvidia.cupti.tracer import tracer_key, tracer_library
from kernelsweep.backends.nvidia.toolkit import find_cupti
from kernelsweep.host.failure_reasons import MachineFault
from kernelsweep.host.process import printed_version
from replayed_gpus import READY, replay_gpus

pytestmark = pytest.mark.nvcc

PREPARE_A_SWEEP = """
from pathlib import Path
from kernelsweep.plan.sweep import Request, plan_sweep
from kernelsweep.snakemake.work_files import write_work_files
write_work_files(plan_sweep(Path.cwd(), Request(on_a_cluster={})), Path.cwd())
"""


def use_compiler(project, monkeypatch, script):
    project.write("bin/c++", f"#!/bin/sh\n{script}\n", executable=True)
    monkeypatch.setattr("kernelsweep.backends.nvidia.cupti.tracer.printed_version", printed_version.__wrapped__)
    monkeypatch.setenv("PATH", f"{project.root / 'bin'}:{os.environ['PATH']}")


def test_another_compiler_builds_its_own_tracer(project, monkeypatch):
    keys = []
    for version in ("12.2", "14.1", "12.2"):
        use_compiler(project, monkeypatch, f"echo c++ {version}")
        keys.append(tracer_key(find_cupti()))
    assert keys[0] == keys[2] != keys[1]


def test_a_failed_build_names_its_error_and_keeps_its_log(project, monkeypatch):
    use_compiler(project, monkeypatch, "echo 'error: no <filesystem>'; echo 'note: included from here'; exit 1")
    with pytest.raises(MachineFault, match="did not build: exited with code 1: error: no <filesystem>") as fault:
        tracer_library(project.root)
    assert "note: included from here" in (project.root / str(fault.value).split("See ")[1]).read_text()


@pytest.mark.parametrize(
    ("timer", "on_a_cluster", "libraries"), [("cupti", False, 1), ("wall", False, 0), ("cupti", True, 0)]
)
def test_the_tracer_is_built_before_any_local_timing_starts(project, timer, on_a_cluster, libraries):
    replay_gpus(project, READY)
    project.configure(
        {
            "gpus": {"h100": {"arch": "sm_90"}},
            "kernels": {"k": {"device": "cuda", "run": "true", "timing": {"timer": timer}}},
            "experiments": {"e": {"matrix": {"kernel": "k"}, "stages": "timing"}},
        }
    )
    assert project.call([sys.executable, "-c", PREPARE_A_SWEEP.format(on_a_cluster)]) == 0, project.output
    assert any(project.root.glob("results/**/jobs/timing/*"))
    assert len([*project.root.glob("results/**/out")]) == libraries
