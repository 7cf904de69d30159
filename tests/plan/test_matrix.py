"""From a matrix to cells, their baselines and their jobs."""

import pytest

from kernelsweep.errors import KernelsweepError
from kernelsweep.plan.group_into_jobs import CELLS_PER_JOB
from kernelsweep.plan.sweep import plan_sweep


def study(matrix, top=None, **experiment):
    kernels = {name: {"device": "cpu", "run": f"./{name}"} for name in ("dense", "sparse")}
    kernels["on_gpu"] = {"run": "./on_gpu {gpu.arch}"}
    return {"kernels": kernels, "experiments": {"e": {"matrix": matrix, **experiment}}, **(top or {})}


def values(cells, *names):
    return [tuple(plan.cell.columns().get(name) for name in names) for plan in cells]


def test_products_unite_without_duplicates_and_exclusions_apply(project):
    matrix = [{"kernel": ["dense", "sparse"], "k": [1, 2]}, {"kernel": "sparse", "k": 1, "alg": ["a", "b"]}]
    cells = project.plan(study([*matrix, {"kernel": "dense", "k": 2}], exclude=[{"kernel": "sparse", "k": 2}]))
    expected = [("dense", 1, None), ("dense", 2, None), ("sparse", 1, None), ("sparse", 1, "a"), ("sparse", 1, "b")]
    assert values(cells, "kernel", "k", "alg") == expected


def test_the_three_kinds_of_dataset(project):
    for name in ("data/0.90/a b.smtx", "data/0.95/[c].smtx", "data/0.95/notes.txt"):
        project.write(name, name)
    datasets = {
        "found": {"files": "data/{sparsity}/{layer}.smtx"},
        "sizes": {"items": {"small": {"n": 4}}},
        "made": {"items": {"banded": {"n": 8}}, "generate": "./make {dataset.n} {out}"},
    }
    cells = project.plan(study({"kernel": "dense", "dataset": list(datasets)}, {"datasets": datasets}))
    assert values(cells, "suite", "dataset", "dataset_sparsity", "dataset_layer", "dataset_n") == [
        ("found", "data/0.90/a b.smtx", "0.90", "a b", None),
        ("found", "data/0.95/[c].smtx", "0.95", "[c]", None),
        ("sizes", "small", None, None, 4),
        ("made", "banded", None, None, 8),
    ]
    assert [plan.generator and plan.generator.commands[0][1] for plan in cells] == [None, None, None, "8"]


def test_no_gpu_axis_means_every_gpu_and_a_host_kernel_once(project):
    gpus = {"gpus": {"x1": {"arch": "sm_80"}, "x2": {"arch": "sm_90"}}}
    cells = project.plan(study({"kernel": ["dense", "on_gpu"]}, gpus))
    assert values(cells, "kernel", "gpu") == [("dense", "cpu"), ("on_gpu", "x1"), ("on_gpu", "x2")]
    assert [list(plan.runs) for plan in cells[:2]] == [["timing"], ["timing", "profile", "trace"]]
    assert cells[2].runs["timing"].command[1] == "sm_90"


def test_a_baseline_equals_its_cell_on_the_axes_that_it_has(project):
    matrix = [{"kernel": "dense", "k": [1, 2]}, {"kernel": "sparse", "k": [1, 2], "alg": ["a", "b"]}]
    cells = project.plan(study(matrix, compare={"baseline": {"kernel": "dense"}}))
    assert values([plan.baselines[0].baseline for plan in cells], "kernel", "k") == [
        ("dense", k) for k in (1, 2, 1, 1, 2, 2)
    ]


@pytest.mark.parametrize(
    ("matrix", "words"),
    [
        ([{"kernel": "dense", "k": 1}, {"kernel": "sparse", "k": 2}], "no baseline has the other values"),
        ([{"kernel": "dense"}, {"kernel": ["dense", "sparse"], "k": 1}], "several baselines"),
        ({"kernel": ["dense", "on_gpu"]}, "timed by cupti and its baseline by wall"),
    ],
)
def test_a_missing_ambiguous_or_unlike_baseline_is_refused(project, matrix, words):
    with pytest.raises(KernelsweepError, match=words):
        project.plan(study(matrix, compare={"baseline": {"kernel": "dense"}}))


def test_thousands_of_cells_make_a_few_bounded_jobs(project):
    config = study({"kernel": "dense", "n": list(range(50)), "k": list(range(50))})
    config["kernels"]["dense"]["run"] += " {n} {k}"
    project.configure(config)
    jobs = plan_sweep(project.root).jobs.values()
    assert [len(job.all_runs) for job in jobs] == [CELLS_PER_JOB, CELLS_PER_JOB, 500]
