"""Times that a program prints or writes, through the whole workflow."""

import shutil

import pytest

from kernelsweep.invalidation.find_tool_and_driver_versions import has_header
from projects import DATA, REPOSITORY, has_no_time
from studies import PATTERN

ERRORS = """{"benchmarks": [
    {"name": "small", "real_time": 2, "time_unit": "us"},
    {"name": "huge", "real_time": 0, "time_unit": "ns", "error_occurred": true, "error_message": "too large"}]}"""


def test_a_real_google_benchmark_program_under_two_flag_sets(project):
    if not has_header("c++", "benchmark/benchmark.h", ()):
        pytest.skip("needs libbenchmark-dev")
    example = REPOSITORY / "examples" / "gbench"
    shutil.copytree(example, project.root, dirs_exist_ok=True, ignore=shutil.ignore_patterns("results", ".snakemake"))
    project.run()
    rows = [row for row in project.table() if row["flags"] == "fast_math"]
    assert [(row["case"], row["check_status"], row["timer"]) for row in rows] == [
        ("sum/1024", "ok", "output"),
        ("sum/16384", "ok", "output"),
    ]
    assert all(row["speedup_low"] <= row["speedup"] <= row["speedup_high"] and not row["warning"] for row in rows)


def test_times_come_from_stdout_or_a_file_in_scratch(project):
    shutil.copy(DATA / "nvbench.json", project.root)
    project.write("times.csv", "case,time_us\na,3")
    project.write("times.txt", "time: 4 us")
    project.write("errors.json", ERRORS)
    project.write("skips.txt", "  ADD(n=1): not supported")
    csv, named = {"format": "csv"}, {"file": "{scratch}/{kernel}.out"}
    kernels = {
        "stdout": {"run": "cat times.csv", "timing": csv},
        "found": {"run": "cp nvbench.json {scratch}", "timing": {"format": "nvbench"}},
        "named": {"run": "cp times.txt {scratch}/named.out", "timing": {"pattern": PATTERN, **named}},
        "excused": {"run": "cat errors.json", "unsupported": "too large", "timing": {"format": "gbench", "cases": 2}},
        "error": {"run": "cat errors.json", "timing": {"format": "gbench"}},
        "missing": {"run": "cat times.csv", "timing": csv | named},
        "stderr": {"run": "sh -c 'cat times.csv >&2'", "timing": csv},
        "two_files": {
            "run": "sh -c 'tee a b < $0' {sources}",
            "sources": "times.csv",
            "cwd": "{scratch}",
            "timing": csv,
        },
        "all_skipped": {"run": "cat skips.txt", "timing": {"format": "test-backend-ops"}},
    }
    experiments = {"e": {"matrix": {"kernel": list(kernels)}}}
    project.configure({"defaults": {"device": "cpu"}, "kernels": kernels, "experiments": experiments})
    project.run()
    assert {(row["kernel"], row["case"]): round(row["time_ns"]) for row in project.table() if row["time_ns"]} == {
        ("stdout", "a"): 3000,
        ("found", "b k=saxpy_small"): 5211,
        ("found", "b k=fma"): 107050,
        ("named", None): 4000,
        ("excused", "small"): 2000,
    }
    for kernel, case, status, words in [
        ("excused", "huge", "unsupported", "too large"),
        ("error", None, "failed", "huge: too large"),
        ("missing", None, "failed", "no file {scratch}/missing.out"),
        ("stderr", None, "failed", "there is no table"),
        ("two_files", None, "failed", "Name one in timing.file"),
        ("all_skipped", None, "unsupported", "no case is supported"),
    ]:
        row = project.row(kernel=kernel, case=case)
        assert (row["status"], has_no_time(row), words in row["reason"]) == (status, True, True), row
