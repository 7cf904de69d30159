"""The Python harness on NumPy, priming, package versions and a shared check."""

import os
import sys

from harness_faults import PYTHON_FAULTS, assert_caught_by_the_check, sweep_python_faults
from kernelsweep.harness import PYTHON_SOURCES
from kernelsweep.plan.sweep import plan_sweep
from manual import examples
from projects import REPOSITORY

TUNER = """
import os, pathlib, sys
n, tuned = sys.argv[1], pathlib.Path(os.environ["TUNED"], sys.argv[1])
print("measures" if tuned.exists() else "tunes", n, file=open(os.environ["STARTS"], "a"))
tuned.touch()
sys.exit("cannot compile") if n == "3" else print("5 us")
"""
PRIMED = """
kernels:
  k:
    device: cpu
    run: python3 tuner.py {n}
    env: {TUNED: "{cache}", PYTHONPATH: site}
    prime: true
    packages: jit
    timing: {pattern: "(?P<value>5) (?P<unit>us)", repeats: 1}
experiments:
  e: {matrix: {kernel: k, n: [1, 3]}}
"""


def test_each_fault_gets_its_status_and_sound_cells_are_timed(project):
    project.env["PATH"] = os.pathsep.join([os.path.dirname(sys.executable), project.env["PATH"]])
    sweep_python_faults(project, ["numpy"], device="cpu")
    for fault in PYTHON_FAULTS:
        assert_caught_by_the_check(project.row(fault=fault), PYTHON_FAULTS)
    for row in (project.row(fault="writes"), project.row(fault="returns")):
        assert (row["status"], row["timer"], row["cache"], row["calls"]) == ("ok", "output", "cold", 20)
    assert project.plan()[0].runs["check"].files.digests.keys() > set(PYTHON_SOURCES)


def test_the_harness_loads_nothing_but_the_standard_library_in_any_interpreter(project):
    project.write("k.py", "from kernelsweep import harness\nprint(harness.Cell)")
    # Without site-packages, and so without kernelsweep or any array library.
    kernel = {
        "device": "cpu",
        "run": f"{sys.executable} -S k.py",
        "env": {"PYTHONPATH": ""},
        "check": {"require": "Cell"},
    }
    project.configure({"kernels": {"k": kernel}, "experiments": {"e": {"matrix": {"kernel": "k"}, "stages": "check"}}})
    project.run()
    assert project.row()["check_status"] == "ok"


def test_priming_comes_first_and_another_package_version_measures_and_tunes_again(project):
    project.write("tuner.py", TUNER)
    project.configure(PRIMED)
    assert project.run() == {}
    assert "python3 lacks the package jit" in project.row(n=1)["reason"]

    metadata = project.write("site/jit-1.dist-info/METADATA", "Name: jit\nVersion: 1.0\n")
    assert project.run() == {"tunes 1": 1, "measures 1": 2, "tunes 3": 1}
    assert (project.row(n=1)["time_ns"], '"jit": "1.0"' in project.row(n=1)["tools"]) == (5000, True)
    assert project.row(n=3)["reason"] == "timing: priming: exited with code 1: cannot compile"

    project.configure(PRIMED.replace("[1, 3]", "1"))
    assert project.run() == {}
    metadata.write_text("Name: jit\nVersion: 2.0\n")
    assert project.run() == {"tunes 1": 1, "measures 1": 2}


def test_one_check_serves_every_dataset_and_size_of_a_batch_kernel(project):
    project.add_program("batcher.py")
    project.write("data/a.txt", "a")
    project.write("data/b.txt", "b")
    project.write("tests.sh", 'echo tests >> "$STARTS"; echo "1 failed"')
    project.configure("""
        datasets: {files: {files: "data/{name}.txt"}}
        kernels:
          k:
            device: cpu
            run: python3 batcher.py {cells}
            batch: true
            check: {shared: true, run: sh tests.sh, forbid: failed}
        experiments:
          e: {matrix: {kernel: k, dataset: files, n: [1, 2]}}
    """)
    assert project.run() == {"tests": 1}
    assert [(row["check_status"], row["time_ns"]) for row in project.table()] == [("wrong", None)] * 4


def test_the_manuals_example_is_checked_and_timed(project):
    project.env["PATH"] = os.pathsep.join([os.path.dirname(sys.executable), project.env["PATH"]])
    project.write("product.py", examples("docs/python-kernels.md", "python")[0])
    project.configure(examples("docs/python-kernels.md", "yaml")[0])
    project.run()
    assert [(row["check_status"], row["timing_status"]) for row in project.table()] == [("ok", "ok")] * 2


def test_the_triton_example_plans_one_priming_run_and_one_cache_for_all_stages():
    cells = [plan for plan in plan_sweep(REPOSITORY / "examples" / "triton").cells if plan.cell.kernel == "fused"]
    assert [len({run.prime.key for run in plan.runs.values() if run.prime}) for plan in cells] == [1] * 4
    assert len({run.cache for plan in cells for run in plan.runs.values()}) == 1
