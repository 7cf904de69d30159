"""What kernelsweep itself costs, with programs that cost next to nothing."""

import shutil
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from measuring import SNAKEMAKE, SWEEP, Cost, Finding, cost_of, in_turns, make_project, require, sound_rows

from kernelsweep.store.index import read_index

_PLAIN_LOOP = """
import subprocess, sys
for n in range(int(sys.argv[1]) // 100):
    for k in range(100):
        subprocess.run(["true", str(n), str(k)], capture_output=True, check=True)
"""
_PLAN = """
import pathlib, resource, time
from kernelsweep.python_gc import gc_paused
from kernelsweep.plan.sweep import plan_sweep
started, before = time.perf_counter(), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
with gc_paused():
    (sweep := plan_sweep(pathlib.Path.cwd())).manifest
print(time.perf_counter() - started, (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) * 1024 / 1e6)
"""


def stored_cells(folder: Path) -> Iterator[Finding]:
    (empty := folder / "empty").mkdir(parents=True)
    (empty / "Snakefile").write_text("rule all:\n    input: []\n")
    studies = (
        ("checked, timed and compared in batches", compared_cells, "timing", 296),
        ("checked, a process each", _checked, "check", 100),
    )
    for title, study, stage, new_records in studies:
        project = make_project(folder / stage, study(330), "sum.cpp")
        cost_of(SWEEP, project)
        sound_rows(project, 33_000, stage)
        idle, bare = in_turns(partial(cost_of, SWEEP, project), partial(cost_of, SNAKEMAKE, empty), rounds=5)
        require(idle.output.count("Nothing to be done") == 5, "a finished sweep found something to do")
        ratio = idle.seconds / bare.seconds
        yield Finding(
            f"Nothing to do: 33,000 cells, {title}",
            f"{idle.seconds:.1f} s, {idle.megabytes:.0f} MB",
            f"An empty workflow: {bare.seconds:.1f} s",
            f"{ratio:.1f}x",
            "at most 3x, under 1 GB",
            ratio <= 3 and idle.megabytes < 1000,
        )
        before = read_index(project)
        grown = cost_of(SWEEP, make_project(project, study(331)))
        sound_rows(project, 33_100, stage)
        after = read_index(project)
        again = sum(after.newest[key].created_ns != old.created_ns for key, old in before.newest.items())
        dates = [record.created_ns for key, record in after.newest.items() if key not in before.newest]
        require(len(dates) == new_records, "the new cells were not all measured")
        rest = grown.seconds - (max(dates) - min(dates)) / 1e9
        yield Finding(
            "One value added to those: 100 new cells",
            f"{grown.seconds:.1f} s, {grown.megabytes:.0f} MB",
            "",
            f"{again} old results measured again; {rest:.1f} s besides the new ones",
            "none, and under 15 s",
            again == 0 and rest < 15,
        )


def trivial_cells(folder: Path) -> Iterator[Finding]:
    cells, project = 10_000, make_project(folder, _checked(100))

    def sweep() -> Cost:
        shutil.rmtree(project / "results", ignore_errors=True)
        cost = cost_of(SWEEP, project)
        sound_rows(project, cells, "check")
        return cost

    ours, loop = in_turns(sweep, lambda: cost_of([sys.executable, "-c", _PLAIN_LOOP, str(cells)], project))
    more_ms = (ours.seconds - loop.seconds) / cells * 1000
    yield Finding(
        "10,000 trivial cells, a process each",
        f"{ours.seconds:.1f} s",
        f"A plain Python loop: {loop.seconds:.1f} s",
        f"{more_ms:.2f} ms more a cell",
        "at most 2 ms",
        more_ms <= 2,
    )


def large_plan(folder: Path) -> Iterator[Finding]:
    projects = [make_project(folder / str(sizes), compared_cells(sizes), "sum.cpp") for sizes in (3300, 330)]

    def dry_run(project: Path) -> Cost:
        return cost_of([*SWEEP, "--dry-run"], project)

    def planner(project: Path) -> Cost:
        seconds, megabytes = map(float, cost_of([sys.executable, "-c", _PLAN], project).output.split())
        return Cost(seconds, megabytes, "")

    for title, measure in (("a dry run", dry_run), ("the planner alone, without its start", planner)):
        large, small = in_turns(*(partial(measure, project) for project in projects))
        time, memory = large.seconds / small.seconds, large.megabytes / small.megabytes
        yield Finding(
            f"Plan 330,000 cells: {title}",
            f"{large.seconds:.1f} s, {large.megabytes:.0f} MB",
            f"33,000: {small.seconds:.1f} s, {small.megabytes:.0f} MB",
            f"{time:.1f}x the time, {memory:.1f}x the memory",
            "at most 12x",
            max(time, memory) <= 12,
        )


def pruned_plan(folder: Path) -> Iterator[Finding]:
    """A search's dry run, where one condition on all seven axes leaves 19,441 of ten million combinations."""
    axes = {axis: [*range(10)] for axis in "abcdefg"}
    kernel = {"device": "cpu", "run": "true {a} {b} {c} {d} {e} {f} {g}"}
    tune = {"over": [*axes], "budget": 200}
    experiment = {"matrix": {"kernel": "nothing", **axes}, "where": f"{' + '.join(axes)} <= 10", "tune": tune}
    projects = [
        make_project(folder / name, {"kernels": {"nothing": kernel}, "experiments": {"e": experiment | keys}})
        for name, keys in (("large", {}), ("small", {"matrix": {"kernel": "nothing", **dict.fromkeys(axes, 0)}}))
    ]
    large, small = in_turns(*(partial(cost_of, [*SWEEP, "--dry-run"], project) for project in projects))
    yield Finding(
        "Plan a search of 10 million combinations, 19,441 of them legal",
        f"{large.seconds:.1f} s, {large.megabytes:.0f} MB",
        f"One combination: {small.seconds:.1f} s",
        f"{large.seconds - small.seconds:.1f} s more",
        "under 10 s",
        large.seconds < 10,
    )


def compared_cells(sizes: int) -> dict[str, Any]:
    """A hundred cells for each size, of which four are baselines."""
    kernel = {
        "device": "cpu",
        "sources": "sum.cpp",
        "build": "c++ -std=c++17 -O2 -I{harness} {sources} -o {out}",
        "run": "{out} {cells}",
        "batch": True,
        "check": {},
    }
    matrix = {"kernel": "sum", "n": [*range(1000, 1000 + sizes)], "k": [1, 2, 3, 4], "passes": [*range(1, 26)]}
    compare = {"baseline": {"passes": 1}}
    return {"kernels": {"sum": kernel}, "experiments": {"e": {"matrix": matrix, "compare": compare}}}


def _checked(sizes: int) -> dict[str, Any]:
    kernel = {"device": "cpu", "run": "true {n} {k}", "check": {"exit_code": True}}
    matrix = {"kernel": "nothing", "n": [*range(sizes)], "k": [*range(100)]}
    return {"kernels": {"nothing": kernel}, "experiments": {"e": {"matrix": matrix, "stages": "check"}}}
