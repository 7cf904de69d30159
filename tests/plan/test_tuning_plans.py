"""The problems and jobs of tuned experiments, before anything is measured."""

import pytest

from kernelsweep.errors import KernelsweepError
from kernelsweep.plan.rerun_decisions import Forced
from kernelsweep.plan.sweep import Request, plan_sweep
from kernelsweep.plan.tuning.tuning_jobs import task_of
from manual import examples
from projects import REPOSITORY

SPACE = {"kernel": "k", "a": [1, 2, 3], "b": [1, 2], "n": [10, 20]}
TUNE = {"over": ["a", "b"], "budget": 4}


def sweep_of(project, matrix=SPACE, request=None, top=None, **experiment):
    kernels = {name: {"run": "true {kernel} {a} {b} {n}"} for name in ("k", "library")}
    config = {"defaults": {"device": "cpu", "vars": {"a": 0, "b": 0}}, "kernels": kernels}
    project.configure(config | {"experiments": {"e": {"matrix": matrix, "tune": TUNE, **experiment}}} | (top or {}))
    return plan_sweep(project.root, request, jobs_at_once=8)


def test_a_rerun_of_a_cell_that_was_not_tried_says_so(project):
    sweep_of(project)
    with pytest.raises(KernelsweepError, match=r"only cells that no search has tried, such as .* a=3"):
        plan_sweep(project.root, forced=Forced(frozenset({"timing"}), {"a": [3]}))


def test_each_combination_of_the_other_axes_is_a_problem_and_one_job_has_them_all(project):
    sweep = sweep_of(project, [SPACE, {"kernel": "library", "n": 10}], computed={"c": "a * b"})
    assert [(s.problem.name, len(s.problem.cells)) for s in sweep.searches] == [
        ("kernel=k n=10", 6),
        ("kernel=k n=20", 6),
    ]
    assert [(job.stage, job.size) for job in sweep.jobs.values()] == [("tune", 2 * 4 + 1)]


def test_the_order_of_axes_and_values_does_not_change_a_search(project):
    digests = [
        sweep_of(project, matrix).searches[0].problem.digest
        for matrix in (SPACE, {"kernel": "k", "n": [10, 20], "b": [2, 1], "a": [3, 1, 2]}, SPACE | {"a": [1, 2, 4]})
    ]
    assert digests[0] == digests[1] != digests[2]


def test_a_cluster_gets_a_job_for_each_problem_with_its_baseline_and_gpu(project):
    top = {"gpus": {name: {"arch": "sm_90", "resources": {"gpu_model": name}} for name in ("x1", "x2")}}
    top["defaults"] = {"vars": {"a": 0, "b": 0}}
    matrix, compare = [SPACE, {"kernel": "library", "n": [10, 20]}], {"baseline": {"kernel": "library"}}
    jobs = sweep_of(project, matrix, Request(on_a_cluster=True), top, compare=compare).jobs.values()
    found = [(job.resources, task_of(job).tuned) for job in jobs]
    assert sorted((r["gpu_model"], r["gpu"], *(p.name for p in t.problems), *map(str, t.others)) for r, t in found) == [
        (gpu, 1, f"kernel=k gpu={gpu} n={n}", f"kernel=library gpu={gpu} n={n}")
        for gpu in ("x1", "x2")
        for n in (10, 20)
    ]


def test_the_gates_share_counts_winners_that_are_not_known_yet(project):
    sweep = sweep_of(project, compare={"baseline": {"a": 1, "b": 1}, "gate": True})
    (job,) = sweep.jobs.values()
    assert {each.criterion.gate_alpha for each in task_of(job).tuned.pairings} == {0.05 / 2}


def test_the_manuals_example_has_two_problems(project):
    project.write("gemm.cu", "")
    project.configure(examples("docs/tuning.md", "yaml")[0])
    assert [(len(s.problem.cells), s.problem.budget) for s in plan_sweep(project.root).searches] == [(18, 12)] * 2


def test_the_gemm_example_is_short_and_its_space_large():
    folder = REPOSITORY / "examples/tuning"
    assert len((folder / "config/config.yaml").read_text().splitlines()) < 30
    assert [len(search.problem.cells) for search in plan_sweep(folder).searches] == [2400]


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"tune": {"over": "aa"}}, r"yaml:\d+: experiments.e.tune.over: the matrix has no axis 'aa'. Did you mean 'a'"),
        ({"tune": {"over": ["a", "a"]}}, "names 'a' twice"),
        ({"tune": {"over": "gpu"}}, "each gpu is a problem of its own"),
        ({"tune": {"over": "c"}, "computed": {"c": "a"}}, "'c' is computed"),
        ({"tune": ["a", "b"]}, r"such as \{over: "),
        ({"tune": {"over": "a", "budget": 0}}, "tune.budget: .* greater than or equal to 1"),
        ({"stages": "check"}, "Add the stage timing"),
        ({"compare": {"baseline": {"a": 1}}}, "a value for every tuned axis, or for none"),
        ({"compare": {"baseline": {"kernel": "k"}, "gate": True}}, "this gate could not fail"),
        ({"matrix": SPACE | {"a": {1: {}, 2: {"run": "true {typo}"}}}}, r"\{typo\} has no value"),
        ({"matrix": SPACE | {"a": {1: {}, 2: {"timing": {"format": "gbench"}}}}}, "timed by output and by wall"),
        ({"top": {"defaults": {"timing": {"timer": "ncu"}}}}, "the ncu timer gives no verdict on a winner"),
        ({"tune": None, "top": {"figures": {"f": {"kind": "importance"}}}}, "Give the experiment e a `tune`"),
        ({"top": {"figures": {"f": {"kind": "convergence", "x": "a"}}}}, "figure decides this itself"),
    ],
)
def test_mistakes_are_named_before_any_job(project, keys, words):
    with pytest.raises(KernelsweepError, match=words):
        sweep_of(project, **keys)
