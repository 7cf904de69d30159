"""Each kind of change, under real Snakemake, counted in processes started."""

import os
import shutil
import subprocess
import sys

import pytest

from projects import REPOSITORY, git
from studies import PATTERN, full_run, reporter_study

COMPILER = """
#!/bin/sh
[ "$1" = --version ] && { cat "$0.version"; exit; }
echo build >> "$STARTS"
exec /usr/bin/env -i PATH=/usr/bin:/bin cc "$@"
"""
KERNEL = """
#include <stdio.h>
#include <stdlib.h>
#include "NAME.h"
int main(int argc, char** argv) {
  FILE* starts = fopen(getenv("STARTS"), "a");
  fprintf(starts, "%s NAME\\n", argv[1]);
  printf("Results agree\\ntime: %d us\\n", TIME);
}
"""


@pytest.fixture
def compiled(project, tmp_path):
    """Two C kernels, `a` and `b`, each with a header that includes another. The headers are not in `sources`."""
    compiler = tmp_path / "bin" / "cc"
    compiler.parent.mkdir()
    compiler.write_text(COMPILER.lstrip())
    compiler.chmod(0o755)
    compiler.with_suffix(".version").write_text("cc 12.1")
    project.env["PATH"] = f"{compiler.parent}:{project.env['PATH']}"
    for name in "ab":
        project.write(f"{name}.c", KERNEL.replace("NAME", name))
        project.write(f"{name}.h", f"#include <{name}_time.h>")
        project.write(f"include/{name}_time.h", "#define TIME 100")
    project.config = {
        "flags": {"fast": "-O1"},
        "defaults": {
            "device": "cpu",
            "build": "cc {flags} -I include {sources} -o {out}",
            "run": "{out} {stage}",
            "check": {"require": "Results agree"},
            "timing": {"pattern": PATTERN, "repeats": 2},
        },
        "kernels": {"a": {"sources": "a.c"}, "b": {"sources": "b.c"}},
        "experiments": {"e": {"matrix": {"kernel": ["a", "b"], "flags": "fast"}}},
    }
    project.configure(project.config)
    assert project.run() == {"build": 2, **full_run("a", "b")}
    return project


def test_no_change_touching_moving_and_deleting_metadata_measure_nothing(compiled):
    before = compiled.table()
    assert compiled.run() == {}
    assert compiled.had_nothing_to_do
    for path in compiled.root.rglob("*"):
        os.utime(path)
    assert compiled.run() == {}
    shutil.rmtree(compiled.root / ".snakemake")
    assert compiled.run() == {}
    compiled.root = compiled.root.rename(compiled.root.with_name("it's moved"))
    assert compiled.run() == {}
    for derived in ("builds", "parts", "work"):
        shutil.rmtree(compiled.root / "results" / derived)
    assert compiled.run() == {}
    assert compiled.table() == before


def test_a_new_release_measures_again_only_if_the_harnesss_version_has_risen(project, tmp_path):
    project.add_program("faulty.cpp")
    build = "sh -c 'echo build >> $STARTS; c++ -std=c++17 \"$@\"' - -I{harness} {sources} -o {out}"
    run = "sh -c 'echo check >> $STARTS; \"$@\"' - {out} {cells}"
    kernel = {"device": "cpu", "sources": "faulty.cpp", "build": build, "run": run, "batch": True, "check": {}}
    experiment = {"matrix": {"kernel": "k", "fault": "none"}, "stages": "check"}
    project.configure({"kernels": {"k": kernel}, "experiments": {"e": experiment}})
    assert project.run() == {"build": 1, "check": 1}

    elsewhere = tmp_path / "reinstalled"
    for folder in ("src", "workflow", "scripts", "profiles"):
        shutil.copytree(REPOSITORY / folder, elsewhere / folder, copy_function=shutil.copy)
    project.env["PYTHONPATH"] = os.pathsep.join([str(elsewhere / "src"), *sys.path[1:]])
    harness = elsewhere / "src/kernelsweep/harness"
    with (harness / "include/kernelsweep/buffers.hpp").open("a") as header:
        header.write("#include <ratio>\n")
    assert project.kernelsweep("run", "results/summary.parquet", "--verbose") == {}
    assert str(elsewhere) in project.output
    with (harness / "__init__.py").open("a") as module:
        module.write('VERSION += ".1"\n')
    assert project.kernelsweep("run", "results/summary.parquet") == {"build": 1, "check": 1}


def test_renaming_and_reordering_entries_measure_nothing(compiled):
    compiled.config |= {
        "x-figure-notes": "anything",
        "flags": {"quick": {"args": "-O1"}},
        "kernels": {"second": {"sources": "b.c"}, "first": {"sources": "a.c"}},
        "experiments": {"renamed": {"matrix": {"flags": "quick", "kernel": ["second", "first"]}}},
    }
    compiled.configure(dict(reversed(compiled.config.items())))
    assert compiled.run() == {}
    rows = [(row["experiment"], row["kernel"], row["flags"], row["time_ns"]) for row in compiled.table()]
    assert rows == [("renamed", "second", "quick", 100_000), ("renamed", "first", "quick", 100_000)]


def test_editing_a_figure_measures_nothing(compiled):
    compiled.config["figures"] = {"times": {"experiment": "e", "kind": "bar", "x": "kernel", "y": "time_ns"}}
    compiled.configure(compiled.config)
    assert compiled.run() == {}
    assert compiled.had_nothing_to_do


def test_switching_branch_and_back_measures_nothing(compiled):
    git(compiled.root, "init", "-b", "main")
    git(compiled.root, "add", "include", "a.c", "a.h", "b.c", "b.h")
    git(compiled.root, "commit", "-m", "first")
    git(compiled.root, "checkout", "-b", "tuned")
    compiled.write("include/a_time.h", "#define TIME 50")
    git(compiled.root, "commit", "-am", "tune")
    assert compiled.run() == {"build": 1, **full_run("a")}
    for branch, time_ns in (("main", 100_000), ("tuned", 50_000)):
        git(compiled.root, "checkout", branch)
        assert compiled.run() == {}
        assert compiled.row(kernel="a")["time_ns"] == time_ns
    assert len(compiled.row(kernel="a")["commit"]) == 12


def test_editing_a_source_or_an_unlisted_header_measures_its_cells_whatever_the_mtime(compiled):
    compiled.edit_in_place("include/b_time.h", "100", "200")
    assert compiled.run() == {"build": 1, **full_run("b")}
    compiled.edit_in_place("a.c", "TIME)", "3000)")
    assert compiled.run() == {"build": 1, **full_run("a")}
    assert [row["time_ns"] for row in compiled.table()] == [3_000_000, 200_000]


def test_editing_a_named_file_module_or_library_measures_its_cells(project):
    def compile_library(time):
        project.write("lib/time.c", f"int time_us(void) {{ return {time}; }}")
        subprocess.run(["cc", "-shared", "-fPIC", "time.c", "-o", "libtime.so"], cwd=project.root / "lib", check=True)

    compile_library(100)
    project.write("linked.h", "int time_us(void);\n#define TIME time_us()")
    project.write("linked.c", KERNEL.replace("NAME", "linked"))
    link = ["cc", "linked.c", "-o", "prebuilt", "-Llib", "-ltime", "-Wl,-rpath,$ORIGIN/lib"]
    subprocess.run(link, cwd=project.root, check=True)
    project.write("tuning/__init__.py", "from .values import TIME")
    project.write("tuning/values.py", "TIME = 100")
    project.write("scale.txt", "1")
    script = """
        import os, sys, tuning
        print(sys.argv[1], "script", file=open(os.environ["STARTS"], "a"))
        print("time:", tuning.TIME * int(open(sys.argv[2].split("=")[1]).read()), "us")
    """
    project.write("bench.py", script)
    project.env.pop("PYTHONDONTWRITEBYTECODE", None)
    kernels = {"linked": "./prebuilt {stage}", "script": f"{sys.executable} -S bench.py {{stage}} --scale=scale.txt"}
    project.configure(
        {
            "defaults": {"device": "cpu", "timing": {"pattern": PATTERN, "repeats": 1}},
            "kernels": {name: {"run": run} for name, run in kernels.items()},
            "experiments": {"e": {"matrix": {"kernel": list(kernels)}}},
        }
    )
    assert project.run() == {"timing linked": 2, "timing script": 2}
    compile_library(300)
    assert project.run() == {"timing linked": 2}
    project.edit_in_place("tuning/values.py", "100", "200")
    assert project.run() == {"timing script": 2}
    project.edit_in_place("scale.txt", "1", "2")
    assert project.run() == {"timing script": 2}
    assert [row["time_ns"] for row in project.table()] == [300_000, 400_000]


def test_adding_measures_the_new_cells_and_removing_measures_nothing(project):
    config = reporter_study(project, {"does": [1, 2]})
    project.configure(config)
    assert project.run() == full_run(1, 2)
    config["experiments"]["e"]["matrix"]["does"] = [1, 2, 3]
    config["kernels"]["other"] = config["kernels"]["bench"] | {"env": {"OTHER": "1"}}
    config["experiments"]["again"] = {"matrix": [{"kernel": "bench", "does": 1}, {"kernel": "other", "does": 4}]}
    project.configure(config)
    assert project.run() == full_run(3, 4)
    del config["experiments"]["again"]
    config["experiments"]["e"]["matrix"]["does"] = [3]
    project.configure(config)
    assert project.run() == {}
    assert [(row["does"], row["time_ns"]) for row in project.table()] == [(3, 3000)]


def test_adding_or_editing_a_dataset_measures_its_cells(project):
    config = reporter_study(project, {"dataset": ["files", "made"]})
    config["kernels"]["bench"]["run"] = f"{sys.executable} -S reporter.py {{stage}} {{dataset.n}} 5 {{dataset.path}}"
    generate = "sh generate.sh {dataset.n} {out}"
    config["datasets"] = {
        "files": {"files": "data/{n}.txt"},
        "made": {"items": {"m": {"n": "m"}}, "generate": generate},
    }
    project.configure(config)
    project.write("generate.sh", 'echo generate >> "$STARTS"; echo "$1" > "$2"')
    project.write("data/x.txt", "1")
    assert project.run() == {"generate": 1, **full_run("x", "m")}
    project.write("data/y.txt", "1")
    assert project.run() == full_run("y")
    project.edit_in_place("data/x.txt", "1", "2")
    assert project.run() == full_run("x")
    project.edit_in_place("generate.sh", '"$1"', '"$1$1"')
    assert project.run() == {"generate": 1, **full_run("m")}


def test_changing_one_stage_measures_that_stage(compiled):
    compiled.config["kernels"]["a"]["check"] = {"forbid": "mismatch"}
    compiled.config["kernels"]["b"]["timing"] = {"env": {"QUIET": "1"}}
    compiled.config["defaults"] |= {"timeout": 50, "retries": 1}
    compiled.configure(compiled.config)
    assert compiled.run() == {"check a": 1, "timing b": 3}


def test_changing_alpha_or_margin_measures_only_what_is_no_longer_decided(project):
    def sweep(**compare):
        project.configure(reporter_study(project, {"does": [100, 99]}, compare={"baseline": {"does": 100}, **compare}))
        return project.run(), project.row(does=99)["verdict"]

    assert sweep() == ({"check 100": 1, "check 99": 1, "timing 100": 11, "timing 99": 11}, "faster")
    assert sweep(alpha=0.05) == ({}, "faster")
    assert sweep(margin=0.05) == ({}, "same")
    assert sweep(alpha=0.001) == ({"timing 100": 15, "timing 99": 15}, "faster")


def test_another_compiler_or_cpu_measures_the_stages_that_use_it(compiled, tmp_path):
    (tmp_path / "bin" / "cc.version").write_text("cc 13.2")
    assert compiled.run() == {"build": 2, **full_run("a", "b")}
    assert "cc 13.2" in compiled.row(kernel="a")["tools"]
    compiled.pretend_measured_with("cpu", "another model")
    assert compiled.run() == full_run("a", "b")


def test_a_machine_without_the_compiler_keeps_the_stored_results(compiled, tmp_path):
    (tmp_path / "bin" / "cc").rename(tmp_path / "bin" / "clang-99")
    (tmp_path / "bin" / "clang-99.version").write_text("clang 99.0")
    compiled.config["defaults"]["build"] = compiled.config["defaults"]["build"].replace("cc", "clang-99", 1)
    compiled.configure(compiled.config)
    assert compiled.run() == {"build": 2, **full_run("a", "b")}
    before = compiled.table()
    (tmp_path / "bin" / "clang-99").unlink()
    assert compiled.run("-F") == {}
    assert compiled.table() == before


def test_forcing_measures_what_is_named_and_keeps_older_records(compiled):
    def raw_files():
        return {path: path.read_bytes() for path in (compiled.root / "results" / "raw").glob("*/*")}

    before = raw_files()
    assert compiled.run("-R", "timing") == {"timing a": 3, "timing b": 3}
    assert compiled.run("-R", "check") == {"check a": 1, "check b": 1}
    assert compiled.run("-F") == {"build": 2, **full_run("a", "b")}
    assert compiled.kernelsweep("rerun", "kernel=b", "--until", "summary") == full_run("b")
    assert compiled.run("--delete-all-output") == {}
    assert not (compiled.root / "results" / "summary.parquet").exists()
    assert compiled.run() == {}
    assert before.items() < raw_files().items()
