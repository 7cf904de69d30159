"""One sweep of several tuned experiments: who wins, what is reported, and what is measured how often."""

import csv
import html
import re
import sys

import pytest

import kernelsweep
from projects import Project, has_no_time
from studies import bowl_study

pytestmark = pytest.mark.xdist_group("tuning winners")

A = {"over": "a"}
GRID = {"a": [1, 2, 3, 4], "b": [1, 2, 4]}
EXPERIMENTS = {
    "sizes": {
        "matrix": [{"kernel": "bowl", **GRID, "n": [1, 2]}, {"kernel": "library", "n": [1, 2]}],
        "computed": {"area": "a * b"},
        "where": "area < 16",
        "tune": {"over": ["a", "b"]},
        "compare": {"baseline": {"kernel": "library"}},
    },
    "spoilt": {"matrix": {"kernel": "spoilt", "a": [2, 3, 5, 6, 7], "n": 3}, "tune": A},
    "lucky": {"matrix": {"kernel": "lucky", "a": [2, 3, 4], "n": 4}, "tune": A},
    "two_lucky": {"matrix": {"kernel": "lucky", "a": [3, 5, 8, 9], "n": 10}, "tune": A},
    "tie": {"matrix": {"kernel": "bowl", "a": [2, 4, 9], "n": 5, "rank": "mine"}, "tune": A},
    "default": {"matrix": {"kernel": "bowl", "a": [3, 4, 8], "n": 6}, "tune": A, "compare": {"baseline": {"a": 8}}},
    "rivals": {
        "matrix": [{"kernel": "bowl", "a": [3, 4], "n": 7}, {"kernel": "library", "a": [5, 6], "n": 7}],
        "tune": A,
        "compare": {"baseline": {"kernel": "library"}},
    },
    "hopeless": {"matrix": {"kernel": "spoilt", "a": 5, "n": 8}, "tune": A},
    "compiled": {"matrix": {"kernel": "compiled", "a": [1, 2, 3, 4, 64, 65]}, "tune": A},
    "cases": {"matrix": {"kernel": "cases", "a": [1, 2, 3]}, "tune": A, "compare": {"baseline": {"a": 1}}},
    "named": {"matrix": {"kernel": "cases", "a": [4, 5]}, "tune": A},
    "traced": {"matrix": {"kernel": "traced", "a": [2, 3, 9], "n": 9}, "tune": A, "stages": ["timing", "trace"]},
    "all_traced": {
        "matrix": {"kernel": "traced", "a": [2, 3, 9], "n": 11},
        "tune": A | {"profile": "all"},
        "stages": ["timing", "trace"],
    },
    "function": {"matrix": {"kernel": "function", "a": [0, 1, 2]}, "tune": A},
    "elsewhere": {"matrix": {"kernel": "on_a_gpu", "a": [1, 2]}, "tune": A},
}
COMPILED = """
    #include <stdio.h>
    _Static_assert(A < 64, "the tile is too large");
    int main() { printf("Results agree\\ntime: %d us\\n", 10 + (A - 3) * (A - 3)); }
"""
# The third has the lowest mean, since it lacks the slow case.
CASES = {1: "small: 1 us\nlarge: 900 us", 2: "small: 4 us\nlarge: 100 us", 3: "small: 2 us"}
CASES |= {4: "tile4: 9 us", 5: "tile5: 1 us"}
FUNCTIONS = """
    import time, numpy as np
    def inputs(): return [np.random.rand(8)]
    def reference(x): return 2 * x
    def double(x, a):
        time.sleep(0.002 * (a == 2))
        return x + x if a else x
"""


@pytest.fixture(scope="module")
def tuned(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("tuning"))
    project.write("k.c", COMPILED)
    project.write("f.py", FUNCTIONS)
    project.write("trace.log", "KERNEL work, 1000, 1700, 700\n")
    for a, text in CASES.items():
        project.write(f"cases{a}.txt", f"Results agree\n{text}\n")
    function = {"call": "f.py:double", "inputs": "f.py:inputs", "reference": "f.py:reference", "python": sys.executable}
    kernels = {
        "library": {},
        "spoilt": {"env": {"SPOIL": 1}},
        "lucky": {"env": {"LUCKY": 1}},
        "compiled": {"build": "cc -DA={a} k.c -o {out}", "run": "{out}", "unsupported": "static assertion failed"},
        "cases": {"run": "cat cases{a}.txt", "timing": {"pattern": r"(?P<case>\w+): (?P<value>\d+) (?P<unit>us)"}},
        "traced": {"trace": {"run": "sh -c 'cat trace.log' {a}", "format": "cupti-log"}},
        "function": function | {"timing": {"pattern": None, "repeats": 1}},
        "on_a_gpu": {"device": "cuda"},
    }
    config = bowl_study(project, EXPERIMENTS, **kernels)
    config["defaults"]["check"] = {"exit_code": True}
    project.configure(config)
    project.started = project.run("--cores", "2")
    project.said = project.output
    project.best = {(row["experiment"], row["kernel"], row["n"]): row for row in project.table("best")}
    return project


def best_of(project, experiment):
    return next(row for key, row in project.best.items() if key[0] == experiment)


def test_each_problem_has_its_winner_with_verdicts_on_the_runner_up_and_the_baseline(tuned):
    for n in (1, 2):
        best = tuned.best["sizes", "bowl", n]
        expected = {"a": 3, "b": 2, "area": 6, "winner": "a=3 b=2", "problem": f"kernel=bowl n={n}", "status": "ok"}
        expected |= {"time_ns": n * 100e3, "tried": 11, "configurations": 11, "tied": None}
        expected |= {"runner_up": "a=3 b=1", "runner_up_time_ns": n * 105e3, "speedup": 1.05, "verdict": "faster"}
        expected |= {"baseline": "library", "baseline_speedup": 1.9, "baseline_verdict": "faster"}
        assert {name: best[name] for name in expected} == expected
        assert (best["speedup_low"], best["speedup_high"]) == pytest.approx((1.05, 1.05), rel=1e-4)
    assert "kernel=bowl n=2: a=3 b=2 is the best, at 200 us (11 of 11 tried)" in tuned.said
    assert "faster than the runner-up, a=3 b=1: speedup 1.050x" in tuned.said
    assert "faster than the baseline, library: speedup 1.900x" in tuned.said


def test_the_summary_ranks_the_cells_and_compares_only_the_winner(tuned):
    rows = [row for row in tuned.table() if (row["experiment"], row["kernel"], row["n"]) == ("sizes", "bowl", 1)]
    ranked = sorted(rows, key=lambda row: row["kernelsweep_rank"])
    assert [row["kernelsweep_rank"] for row in ranked] == sorted(row["trial"] for row in rows) == [*range(1, 12)]
    assert [row["time_ns"] for row in ranked] == sorted(row["time_ns"] for row in rows)
    assert [row["verdict"] for row in ranked] == ["faster"] + [None] * 10
    assert tuned.row(experiment="sizes", kernel="library", n=1)["kernelsweep_rank"] is None
    assert best_of(tuned, "tie")["rank"] == "mine"
    assert len(kernelsweep.load_results(tuned.root / "results").best) == len(tuned.best)


def test_a_clearly_slow_cell_gets_a_warm_up_and_one_process(tuned):
    assert (tuned.started["check 1 4 1"], tuned.started["timing 1 4 1"]) == (1, 2)
    assert tuned.started["timing 3 1 1"] > 15


def test_a_cell_that_is_wrong_at_any_point_or_crashes_never_wins(tuned):
    rows = {row["a"]: row for row in tuned.table() if row["experiment"] == "spoilt"}
    assert {a: (row["status"], row["kernelsweep_rank"]) for a, row in rows.items()} == {
        **{2: ("ok", 2), 3: ("ok", 1)},
        **{5: ("wrong", None), 6: ("failed", None), 7: ("wrong", None)},
    }
    assert all(has_no_time(rows[a]) for a in (5, 6, 7))
    assert (best_of(tuned, "spoilt")["winner"], best_of(tuned, "spoilt")["tried"]) == ("a=3", 5)


def test_luck_in_the_search_neither_wins_nor_reaches_the_time(tuned):
    best = best_of(tuned, "lucky")
    assert (best["winner"], best["time_ns"], best["speedup"]) == ("a=3", 400e3, 1.1)
    assert tuned.row(experiment="lucky", a=4)["time_ns"] == 440e3


def test_finalists_that_were_all_lucky_give_way_to_the_cells_that_they_kept_out(tuned):
    best = best_of(tuned, "two_lucky")
    assert (best["winner"], best["runner_up"], best["speedup"], best["caveat"]) == ("a=3", "a=5", 1.4, None)


def test_a_tie_is_called_one(tuned):
    best = best_of(tuned, "tie")
    assert ({best["winner"], best["runner_up"]}, best["verdict"]) == ({"a=2", "a=4"}, "same")
    assert best["tied"] == best["runner_up"]
    assert f"{best['winner']} is tied for best, at 550 us" in tuned.said


def test_a_baseline_may_be_one_configuration_or_another_winner(tuned):
    assert tuned.row(experiment="default", a=8)["trial"] == 1
    assert best_of(tuned, "default")["baseline_speedup"] == 3.5
    assert [tuned.best["rivals", kernel, 7]["baseline_speedup"] for kernel in ("bowl", "library")] == [1.4, 1]


def test_a_problem_without_a_winner_says_why(tuned):
    hopeless, elsewhere = best_of(tuned, "hopeless"), best_of(tuned, "elsewhere")
    assert [(row["a"], row["time_ns"], row["status"], row["tried"]) for row in (hopeless, elsewhere)] == [
        (None, None, "wrong", 1),
        (None, None, "skipped", 0),
    ]
    assert "no winner (0 of 2 tried)\n    this machine has no NVIDIA GPU" in tuned.said


def test_builds_that_cannot_work_are_counted_in_one_line(tuned):
    assert [row["status"] for row in tuned.table() if row["experiment"] == "compiled"] == ["ok"] * 4 + [
        "unsupported"
    ] * 2
    assert len(re.findall("the tile is too large", tuned.said)) == 1
    assert "2 x unsupported, such as kernel=compiled gpu=cpu a=64: build: " in tuned.said
    assert best_of(tuned, "compiled")["winner"] == "a=3"


def test_cases_count_by_their_geometric_mean_and_none_may_be_missing(tuned):
    best = best_of(tuned, "cases")
    assert (best["winner"], best["runner_up"]) == ("a=2", "a=1")
    assert (best["time_ns"], best["speedup"]) == pytest.approx((20e3, 1.5))
    assert tuned.row(experiment="cases", a=3)["kernelsweep_rank"] is None
    assert (best["baseline_time_ns"], best["baseline_speedup"]) == pytest.approx((30e3, 1.5))
    assert "faster than the baseline, a=1: speedup 1.500x" in tuned.said
    assert "1 of the timed cells could not win for lack of a case: a=3 has no 'large'" in tuned.said


def test_cells_whose_cases_have_different_names_have_no_winner(tuned):
    best = best_of(tuned, "named")
    assert (best["winner"], best["status"]) == (None, "failed")
    assert "a=5 has the case 'tile5', and a=4 has not" in best["reason"]


def test_only_finalists_are_traced(tuned):
    rows = [row for row in tuned.table() if row["experiment"] == "traced"]
    assert [(row["trace_status"], row["trace_time_ns"]) for row in rows] == [("ok", 700), ("ok", 700), (None, None)]
    assert best_of(tuned, "traced")["trace_time_ns"] == 700


def test_the_config_can_have_every_cell_traced(tuned):
    assert [row["trace_time_ns"] for row in tuned.table() if row["experiment"] == "all_traced"] == [700] * 3


def test_a_function_is_tuned_and_checked(tuned):
    assert [row["status"] for row in tuned.table() if row["experiment"] == "function"] == ["wrong", "ok", "ok"]
    assert [best_of(tuned, "function")[name] for name in ("winner", "verdict")] == ["a=1", "faster"]


def test_the_figures_and_the_report(tuned):
    config = tuned.root / "config/config.yaml"
    figures = "figures: {c: {experiment: sizes, kind: convergence}, i: {experiment: sizes, kind: importance}, "
    others = ", ".join(EXPERIMENTS.keys() - {"sizes"})
    tuned.write("drawn.yaml", f"{config.read_text()}{figures}rest: {{experiment: [{others}], kind: convergence}}}}\n")
    tuned.kernelsweep("draw", "--configfile", "drawn.yaml")
    curve, shares = (list(csv.DictReader((tuned.root / f"results/figures/{n}.csv").open())) for n in "ci")
    lowest = [float(row["best_time_ns"]) for row in curve if row["problem"] == "kernel=bowl n=1"]
    assert (len(lowest), lowest[0], lowest[-1], lowest) == (11, 145e3, 100e3, sorted(lowest, reverse=True))
    assert [(row["n"], row["axis"]) for row in shares] == [(n, axis) for n in "12" for axis in "ab"]
    assert float(shares[0]["share"]) > 2 * float(shares[1]["share"]) > 0.1
    page = html.unescape((tuned.root / "results/report.html").read_text())
    assert "<b>a=3 b=2</b> is the best, at 100 us" in page
    assert 'data-kind="tied">tied' in page
    assert "the tile is too large" not in page


def test_a_second_run_has_nothing_to_do_even_with_a_failed_cell(tuned):
    assert tuned.run() == {}
    assert tuned.had_nothing_to_do
