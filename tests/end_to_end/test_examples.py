"""Every example plans its whole matrix, and those that need no GPU run."""

import os
import re
from collections import Counter

import pytest

from kernelsweep.plan.sweep import Request, plan_sweep
from manual import examples
from projects import REPOSITORY

CELLS = {"dlmc": 4, "gallery": 60, "gbench": 2, "gemm": 4, "sampling": 248, "switch": 2, "transfers": 36, "triton": 16}
# Before a search, one cell stands for each problem.
CELLS |= {"vector_sparse": 102, "tuning": 2, "autotune": 2}
WITH_A_CUT = Request(["config/config.yaml", "config/cut.yaml"])


def add_matrices(project, count):
    for number in range(count):
        project.write(f"data/rn50/magnitude_pruning/0.9/layer{number}.smtx", f"1, {number + 1}, 1\n0 1 \n0 \n")


@pytest.mark.parametrize(
    "name", sorted(path.parents[1].name for path in REPOSITORY.glob("examples/*/config/config.yaml"))
)
def test_it_plans(project, name):
    project.root /= f"examples/{name}"
    project.add_example(name)
    (project.root.parents[1] / "config").symlink_to(REPOSITORY / "config")
    add_matrices(project, 1)
    assert len(project.plan()) == CELLS[name]
    assert f"({name}/" in (REPOSITORY / "examples/README.md").read_text()


def test_the_sparse_paper_has_its_cells_and_their_command_lines(project):
    project.add_example("vector_sparse")
    add_matrices(project, 323)
    cells = project.plan()
    assert Counter(plan.cell.experiment for plan in cells) == {"spmm": 13_566, "sddmm": 19_380}
    assert len({plan.runs["profile"].key for plan in cells}) == len(cells)
    assert len({plan.build.key for plan in cells}) == 2
    assert cells[-1].runs["check"].command[2:] == ("256", "8", "0", "3", "1", "1", "1", "1")
    assert cells[-1].baselines[0].baseline.runs["profile"].command[2:] == ("256", "8", "0", "0", "1", "0", "0", "1")
    assert cells[0].runs["profile"].command[2:] == ("64", "1", "0", "1", "0", "0", "1")


def test_the_sampling_example_has_one_check_for_each_gpu_and_a_cut(project):
    project.add_example("sampling")
    on_one_gpu = [plan for plan in project.plan() if plan.cell.axes["ranks"] == 1]
    assert len({plan.runs["check"].key for plan in on_one_gpu}) == 4
    assert len(plan_sweep(project.root, WITH_A_CUT).cells) == 8


def test_the_triton_example_has_a_process_for_each_kernel_and_pass():
    runs = [plan.runs for plan in plan_sweep(REPOSITORY / "examples" / "triton").cells]
    assert {tuple(each) for each in runs} == {("check", "timing", "profile", "trace")}
    assert len({each["profile"].process for each in runs}) == 4
    assert all({"torch", "triton"} <= {*each["timing"].preload.optional_modules} for each in runs)
    assert "kernelsweep" not in (REPOSITORY / "examples/triton/rmsnorm.py").read_text()


def test_the_readmes_config_is_an_example_that_runs_without_a_gpu_too(project):
    project.add_example("gemm")
    (config,) = examples("README.md", "yaml")
    assert (project.root / "config/config.yaml").read_text().endswith(config)
    project.run()
    assert [(row["status"], row["time_ns"]) for row in project.table()] == [("skipped", None)] * 4
    assert "4 x this machine has no NVIDIA GPU" in project.output


def test_the_switch_example_gives_a_table_and_restores_the_service(project, tmp_path):
    project.add_example("switch")
    project.write("../bin/systemctl", '#!/bin/sh\necho "$1" >> "$STARTS"', executable=True)
    project.env["PATH"] = os.pathsep.join([str(tmp_path / "bin"), project.env["PATH"]])
    project.write("short.yaml", "experiments: {fusion: {compare: {max_blocks: 10}}}")
    started = project.kernelsweep("run", "--configfile", "config/config.yaml", "short.yaml")
    assert started == {"is-active": 1, "stop": 1, "start": 1}
    assert Counter((row["flags"], row["status"]) for row in project.table()) == {("off", "ok"): 18, ("on", "ok"): 18}
    table = (project.root / "results/tables/pull_request.md").read_text()
    assert len(re.findall(r"^\| ADD_SCALE.*(faster|slower|same|unclear) +\|$", table, re.MULTILINE)) == 18
    assert (project.root / "results/figures/speedup.pdf").exists()


@pytest.mark.nvcc
def test_the_makefile_example_gives_each_flag_set_its_binary_and_then_has_nothing_to_do(project):
    project.add_example("transfers")
    project.write(
        "one.yaml", "gpus: {h100: {arch: sm_90}}\nexperiments: {transfers: {matrix: {kernel: cosines, mode: pageable}}}"
    )
    arguments = ["--configfile", "config/config.yaml", "one.yaml"]
    project.run(*arguments)
    assert [row["build_status"] for row in project.table()] == ["ok"] * 6
    exact, fast = (project.row(flags=flags, dataset="4 MiB") for flags in ("O3", "fast_math"))
    assert exact["registers"] != fast["registers"]
    assert [path.relative_to(project.root).parts[:2] for path in project.root.rglob("bench")] == [
        ("results", "builds")
    ] * 2
    project.run(*arguments)
    assert project.had_nothing_to_do
