"""A search with a budget: how it goes on, what makes it start again, and where its jobs run."""

import shutil
import signal
from itertools import product

from projects import Project, eventually
from replayed_gpus import READY, replay_gpus
from studies import bowl_study

SPACE = {"kernel": "bowl", "a": list(range(12)), "b": list(range(12))}
# A build and its program each log when they start and end.
BUILD = """
    echo "+build $1" >> "$STARTS"; sleep 0.2; echo "-build $1" >> "$STARTS"
    printf 'echo "+$1 %s $CUDA_VISIBLE_DEVICES" >> "$STARTS"; echo "time: %s us"; echo "-$1" >> "$STARTS"' $1 $1 > "$2"
"""


def search(project, budget, **more):
    project.configure(
        bowl_study(project, {"e": {"matrix": SPACE, "tune": {"over": ["a", "b"], "budget": budget}} | more})
    )


def trials(project):
    return [(row["a"], row["b"]) for row in sorted(project.table(), key=lambda row: row["trial"])]


def checked(started):
    return sorted(tuple(map(int, start.split()[1:3])) for start in started if start.startswith("check"))


def test_a_killed_search_and_a_larger_budget_go_the_way_of_one_long_search(project, tmp_path_factory):
    whole = Project(tmp_path_factory.mktemp("whole"))
    search(whole, 28)
    whole.run()
    assert (len(trials(whole)), whole.table("best")[0]["tried"]) == (28, 28)
    # Chance would do so once in five.
    assert whole.row(rank=1)["time_ns"] == 100e3

    search(project, 14)
    (hang := project.starts.with_name("starts.log.hang-after")).write_text("10")
    with project.sweeping(until="hanging") as sweep:
        sweep.send_signal(signal.SIGKILL)
        assert eventually(lambda: not project.processes())
    hang.unlink()
    assert len(checked(project.run())) == 4
    assert trials(project) == trials(whole)[:14]
    search(project, 28)
    assert checked(project.run()) == sorted(trials(whole)[14:])
    assert trials(project) == trials(whole)
    search(project, 14)
    assert project.run() == {}
    assert trials(project) == trials(whole)[:14]


def test_what_is_stored_is_enough_and_what_changes_is_searched_again(project):
    project.write("part.sh", "true")
    search(project, 10, compare={"baseline": {"a": 11, "b": 11}, "gate": True})
    program = project.root / "bowl.sh"
    program.write_text(f'. "./pa""rt.sh"\n{program.read_text()}')
    assert project.gate() == 1
    assert "e: kernel=bowl has no winner" in project.output
    project.kernelsweep("status")
    assert "tune, 1 problem of e: 9 cells to choose, then the final round" in project.output
    project.run()
    first, best = trials(project), project.table("best")
    assert project.gate() == 0

    # Only raw/ is left, as on a laptop, which here cannot even import scikit-learn.
    project.kernelsweep("gc", "--delete")
    for path in (project.root / "results").iterdir():
        if path.name != "raw":
            shutil.rmtree(path) if path.is_dir() else path.unlink()
    project.env["PYTHONPATH"] = str(project.write("../broken/sklearn.py", "raise ImportError").parent)
    assert project.run() == {}
    assert project.table("best") == best
    del project.env["PYTHONPATH"]

    # No key covers this file. It moves the lowest point.
    project.write("part.sh", 'set -- "$1" $((11 - $2)) $((11 - $3)) "$4"')
    assert len(checked(project.run())) == 10
    assert trials(project) != first
    project.write("part.sh", "true")
    assert project.run() == {}
    assert trials(project) == first

    a, b = first[1]
    again = project.kernelsweep("rerun", f"a={a}", f"b={b}", "--", "results/summary.parquet")
    assert (checked(again), trials(project)) == ([(a, b)], first)
    assert project.table("best")[0]["measured_at"] >= best[0]["measured_at"]
    assert again["timing {a} {b} 1".format(**best[0])] >= 10


def compiled_study(project, **top):
    project.write("build.sh", BUILD)
    kernel = {"build": "cc {a} {out}", "sources": "build.sh", "run": "sh {out} {stage} {n}", "device": "cuda"}
    # Only a build that is one compiler command runs beside others.
    project.write(
        "../bin/cc", f'#!/bin/sh\n[ "$1" -gt 0 ] 2> /dev/null || exec {shutil.which("cc")} "$@"\n. ./build.sh', True
    )
    project.env["PATH"] = f"{project.root.parent}/bin:{project.env['PATH']}"
    experiment = {"matrix": {"kernel": "k", "a": [1, 2, 3, 4], "n": [1, 2]}, "tune": {"over": "a"}, "stages": "timing"}
    project.configure(bowl_study(project, {"e": experiment}, k=kernel) | top)


def test_builds_run_side_by_side_but_never_beside_a_timing_and_all_gpus_are_used(project):
    uuids = replay_gpus(project, READY, READY)
    compiled_study(
        project, hooks={"before": "sh -c 'echo before >> $STARTS'", "after": "sh -c 'echo after >> $STARTS'"}
    )
    started = project.run("--cores", "4")
    running, together = {"build": 0, "timing": 0}, set()
    for line in (line for line in project.starts.read_text().splitlines() if line[0] in "+-"):
        running[line[1:].split()[0]] += 1 if line[0] == "+" else -1
        together.add((running["build"], running["timing"]))
    assert max(builds for builds, _ in together) > 1
    assert not any(builds and timings for builds, timings in together)
    assert [started[f"+build {a}"] for a in (1, 2, 3, 4)] + [started["before"], started["after"]] == [1] * 6
    assert {start.split()[2] for start in started if start.startswith("+timing")} == {*uuids}
    assert [(row["n"], row["a"]) for row in project.table("best")] == [*product([1, 2], [1])]
