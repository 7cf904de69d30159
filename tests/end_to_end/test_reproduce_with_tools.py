"""The scripts of stages that run under NVIDIA's tools, with recordings in place of ncu, the sanitizer and NVML."""

import os
from pathlib import Path

import pytest

from projects import AWKWARD, KERNELSWEEP, Project
from replayed_gpus import READY, replay_gpus
from reproducing import execute, kept_folder, printed_script, script_of, tree_of

CONFIG = """
defaults:
  run: sh -c 'echo "$CUDA_VISIBLE_DEVICES $KERNELSWEEP_TRACE_FOLDER"; ls $CUDA_INJECTION64_PATH'
  env: {SANITIZER_REPLAY: outside, NCU_REPLAY: ncu_crash.csv}
  region: {kernel: axpy}
kernels:
  sanitized: {check: {sanitizer: memcheck}}
  profiled: {prefix: env PINNED=1}
experiments:
  e: {matrix: {kernel: [sanitized, profiled]}, stages: [check, profile]}
"""


@pytest.fixture(scope="module")
def swept(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("tools"))
    project.uuids = replay_gpus(project, READY, READY)
    project.configure(CONFIG)
    project.env["CUDA_VISIBLE_DEVICES"] = "1"
    project.run()
    del project.env["CUDA_VISIBLE_DEVICES"]
    return project


@pytest.mark.xdist_group("reproduce_with_tools")
class TestOneSweep:
    def test_a_check_runs_under_the_sanitizer_on_the_same_gpu_and_prints_its_log(self, swept):
        script = printed_script(swept, "kernel=sanitized")
        assert script == swept.row(kernel="sanitized")["reproduce"]
        ran = execute(swept, script)
        assert ran.stdout.startswith(swept.uuids[1])
        assert "Invalid __global__ write of size 4 bytes" in ran.stdout

    def test_a_profile_runs_under_ncu_and_keeps_its_log(self, swept):
        script = printed_script(swept, "kernel=profiled")
        assert script == swept.row(kernel="profiled")["reproduce"]
        ran = execute(swept, script)
        assert (ran.returncode, "==ERROR==" in ran.stdout) == (1, True)
        assert Path(kept_folder(ran), "profile/ncu.log").read_text() == ran.stdout

    def test_a_machine_without_the_gpu_says_so(self, swept):
        assert (
            swept.call(
                ["env", "CUDA_VISIBLE_DEVICES=", *KERNELSWEEP, "reproduce", "kernel=sanitized", "--stage", "profile"]
            )
            == 2
        )
        assert "This machine cannot run the profile" in swept.output

    @pytest.mark.nvcc
    def test_a_stage_that_never_ran_gets_the_tracer_and_a_folder_for_its_files(self, swept):
        swept.write("traced.yaml", CONFIG.replace("[check, profile]", "trace"))
        ran = execute(swept, printed_script(swept, "kernel=profiled", "--configfile", "traced.yaml"))
        gpu, folder, library = ran.stdout.split()
        assert (ran.returncode, gpu, folder) == (0, swept.uuids[0], f"{kept_folder(ran)}/trace")
        assert Path(library).read_bytes().startswith(b"\x7fELF")


@pytest.mark.nvcc
def test_nvcc_builds_where_the_projects_path_has_a_dollar_sign(tmp_path):
    project = Project(tmp_path, name=AWKWARD)
    project.write("src/k.cu", "int answer = ANSWER;\n")
    kernel = {"device": "cpu", "sources": "src/k.cu", "build": "nvcc -E -DANSWER=42 {sources} -o made.txt"}
    kernel["run"] = "tail -n 1 made.txt"
    project.configure({"kernels": {"k": kernel}, "experiments": {"e": {"matrix": {"kernel": "k"}}}})
    script, before = script_of(project, "kernel=k"), tree_of(project.root)
    ran = execute(project, script)
    assert (ran.returncode, ran.stdout) == (0, "int answer = 42;\n"), ran.stderr
    assert tree_of(project.root) == before
    assert [folder for folder, _, names in os.walk(tmp_path) if "ran" in names] == []
