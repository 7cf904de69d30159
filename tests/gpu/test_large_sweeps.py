"""Large batches, kills, and a cluster's jobs, on a real GPU."""

import os
import shutil
import signal
import sys

import pytest

from kernelsweep.backends.nvidia.devices import visible_devices
from kernelsweep.backends.nvidia.gpu_state_and_throttling import read_state
from kernelsweep.plan.sweep import Request, plan_sweep
from kernelsweep.snakemake.work_files import write_work_files
from projects import REPOSITORY, Project, eventually

pytestmark = [pytest.mark.gpu, pytest.mark.xdist_group("gpu")]


@pytest.fixture
def project(tmp_path):
    project = Project(tmp_path, with_gpu=True)
    for name in ("chain.cu", "chain.cuh"):
        shutil.copy(REPOSITORY / "benchmarks/scale/programs" / name, project.root)
    return project


def study(steps, stages, **settings):
    kernel = {"build": "nvcc -std=c++17 -O3 -arch={gpu.arch} -I{harness} chain.cu -o {out}", "run": "{out} {cells}"}
    kernel |= {"batch": True, "profile": {"metrics": "gpu__time_duration.sum"}, **settings}
    return {
        "kernels": {"k": kernel},
        "experiments": {"e": {"matrix": {"kernel": "k", "steps": steps}, "stages": stages}},
    }


def test_each_cell_of_a_batch_that_takes_two_processes_gets_its_own_launch(project):
    project.configure(study([4096 * n for n in range(1, 81)], ["profile", "trace"]))
    project.run()
    rows = project.table()
    assert {(row["status"], row["ncu_launches"], row["trace_launches"]) for row in rows} == {("ok", 1, 1)}
    for column in ("ncu_time_ns", "trace_time_ns"):
        times = [row[column] for row in rows]
        assert times == sorted(set(times))


def test_a_kill_under_ncu_leaves_nothing_on_the_gpu(project):
    project.configure(study(4096, "profile", vars={"harness_warm_ups": 10**9}))

    def is_on_the_gpu():
        return read_state(visible_devices()[0]).processes > 0

    assert eventually(lambda: not is_on_the_gpu())
    with project.sweeping(until=is_on_the_gpu) as sweep:
        os.killpg(sweep.pid, signal.SIGKILL)
        assert eventually(lambda: not project.processes() and not is_on_the_gpu(), 20)


def test_a_clusters_job_builds_the_tracer_where_it_runs(project):
    gpu = visible_devices()[0]
    project.configure(study(4096, "trace") | {"gpus": {"ours": {"match": gpu.name, "arch": gpu.arch}}})
    write_work_files(sweep := plan_sweep(project.root, Request(on_a_cluster=True)), project.root)
    assert [(job.stage, job.size) for job in sweep.jobs.values()] == [("build", 1), ("trace", 1)]
    for batch in sweep.jobs:
        assert project.call([sys.executable, "-m", "kernelsweep.stages", batch]) == 0, project.output
    project.run()
    assert "trace:" not in project.output
    assert (project.row()["trace_status"], project.row()["trace_launches"]) == ("ok", 1)
