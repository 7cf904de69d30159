"""What a login node plans, and what it refuses."""

import pytest
import yaml

from kernelsweep.errors import KernelsweepError
from kernelsweep.plan.sweep import Request, plan_sweep
from manual import examples

H100 = {"h100": {"arch": "sm_90"}}


def jobs_for(project, gpus, **settings):
    kernel = {"build": "no-such-nvcc -arch={gpu.arch} -o {out}", "run": "{out}", **settings}
    project.configure({"gpus": gpus, "kernels": {"k": kernel}, "experiments": {"e": {"matrix": {"kernel": "k"}}}})
    return [*plan_sweep(project.root, Request(on_a_cluster=True)).jobs.values()]


def test_nothing_is_skipped_for_what_the_login_node_lacks(project):
    gpus = yaml.safe_load(examples("docs/clusters.md", "yaml")[0])["gpus"]
    jobs = jobs_for(project, gpus)
    assert [job.stage for job in jobs] == [stage for stage in ("build", "timing", "profile", "trace") for _ in gpus]
    assert [job.resources for job in jobs[:4]] == [{}, {}, *({"gpu": 1, **gpu["resources"]} for gpu in gpus.values())]


@pytest.mark.parametrize(
    ("resources", "asked"),
    [({}, {"gpu": 2, "nodes": 1}), ({"gpu": 8}, {"gpu": 8, "nodes": 1}), ({"gres": "gpu:a:2"}, {"gres": "gpu:a:2"})],
)
def test_a_job_asks_for_its_gpus_once(project, resources, asked):
    assert jobs_for(project, {"h100": {"arch": "sm_90", "resources": resources}}, gpu_count=2)[-1].resources == asked


@pytest.mark.parametrize(
    ("gpus", "settings", "words"),
    [
        ({}, {}, "GPUs must be declared"),
        ({"x1": {}}, {}, "Give its arch"),
        (H100, {"build": "nvcc -arch=native -o {out}"}, "Use {gpu.gencode}"),
        (H100, {"build": "nvcc --gpu-architecture native -o {out}"}, "Use {gpu.gencode}"),
        (H100, {"build": "cmake -DCMAKE_CUDA_ARCHITECTURES=native -B {out}"}, "Use {gpu.gencode}"),
        (H100, {"build_env": {"CUDAARCHS": "native"}}, "Use {gpu.gencode}"),
    ],
)
def test_what_needs_a_gpu_to_be_seen_is_refused(project, gpus, settings, words):
    with pytest.raises(KernelsweepError, match=words):
        jobs_for(project, gpus, **settings)
