"""The Python harness on NumPy, priming, package versions and a shared check."""

import os
import sys

import pytest

from harness_faults import PYTHON_FAULTS, assert_caught_by_the_check, sweep_python_faults
from kernelsweep.harness import PYTHON_SOURCES
from manual import examples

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
    for row in (project.row(fault=fault) for fault in ("writes", "masks", "returns")):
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
    assert project.row(n=3)["reason"] == (
        "timing: priming: exited with code 1: cannot compile. If that code means success, list it in exit_codes"
    )

    project.configure(PRIMED.replace("[1, 3]", "1"))
    assert project.run() == {}
    metadata.write_text("Name: jit\nVersion: 2.0\n")
    assert project.run() == {"tunes 1": 1, "measures 1": 2}


def test_two_versions_of_a_package_can_be_compared_and_each_is_followed(project):
    project.write("tuner.py", 'import os\nprint("runs", file=open(os.environ["STARTS"], "a"))\nprint("5 us")')
    project.write("new/jit-2.dist-info/METADATA", "Name: jit\nVersion: 2\n")
    metadata = project.write("old/jit-1.dist-info/METADATA", "Name: jit\nVersion: 1\n")
    experiment = "{matrix: {kernel: k, n: 1, site: [old, new]}, compare: {baseline: {site: old}, max_blocks: 2}}"
    config = PRIMED.replace("PYTHONPATH: site", "PYTHONPATH: '{site}'").replace("prime: true", "build: touch {out}")
    project.configure(config.replace("{matrix: {kernel: k, n: [1, 3]}}", experiment))
    project.run()
    assert (project.row(site="new")["speedup"], project.row(site="new")["blocks"]) == (1, 2)
    assert project.run() == {}
    metadata.write_text("Name: jit\nVersion: 2\n")
    assert project.run() == {"runs": 6}


def test_packages_are_those_of_the_programs_own_interpreter(project):
    project.write("venv/bin/torchrun", "#!/opt/venv/bin/python3.12\n", executable=True)
    (plan,) = project.plan(PRIMED.replace("python3 tuner.py", "venv/bin/torchrun").replace("[1, 3]", "1"))
    assert plan.unavailable["timing"] == "/opt/venv/bin/python3.12 lacks the package jit. Install it"


def test_priming_leaves_support_to_the_measured_run_and_a_failed_one_is_not_repeated(project):
    project.write("k.sh", 'echo "$1" >> "$STARTS"; echo "A: 5 us"; echo "B: not supported" >&2; test "$1" != bad')
    project.configure("""
        defaults:
          device: cpu
          run: sh k.sh {kernel}
          timing: {pattern: "(?P<value>5) (?P<unit>us)", repeats: 1}
          trace: {format: cupti-log}
        kernels:
          partly: {prime: true, unsupported: not supported}
          broken: {prime: sh k.sh bad}
        experiments:
          e: {matrix: {kernel: partly}}
          f: {matrix: {kernel: broken, n: [1, 2]}, stages: [timing, trace]}
    """)
    assert project.run() == {"partly": 3, "bad": 1}
    assert project.row(kernel="partly")["time_ns"] == 5000
    assert project.row(n=2)["trace_status"] == "failed"


def test_a_cache_belongs_to_the_kernel_whatever_else_a_stage_names(project):
    for name in ("tuner.py", "prime.py", "test.py"):
        project.write(name, "")
    more = "prime: python3 prime.py\n    check: {run: python3 test.py, require: ok, packages: pytest}"
    config = (
        PRIMED.replace("prime: true", more).replace("  k:", "  k: &k").replace("experiments", "  j: *k\nexperiments")
    )
    cells = project.plan(config.replace("kernel: k", "kernel: [k, j]"))
    assert len({run.cache for plan in cells[:2] for run in plan.runs.values()}) == 1
    assert cells[0].runs["timing"].cache != cells[2].runs["timing"].cache


@pytest.mark.parametrize("command", ["python3 -m pytest -q tests", "pytest", "pytest tests/test_k.py::test_a"])
def test_a_test_suites_check_follows_the_measured_code_and_its_own_tests(project, command):
    files = {"bench.py": "import kern", "kern.py": "", "tests/test_k.py": "import oracle", "tests/oracle.py": ""}
    for name, text in {**files, "1.bin": "", "2.bin": "", "plot.py": ""}.items():
        project.write(name, text)
    kernel = {"run": "python3 bench.py {n}.bin", "check": {"shared": True, "run": command, "require": "passed"}}
    one, two = project.plan({"kernels": {"k": kernel}, "experiments": {"e": {"matrix": {"kernel": "k", "n": [1, 2]}}}})
    assert one.runs["check"].key == two.runs["check"].key
    assert {os.path.relpath(path, project.root) for path in one.runs["check"].files.digests} == set(files)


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
