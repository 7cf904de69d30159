"""The scripts of `kernelsweep reproduce` under the real sanitizer, ncu and tracer."""

from pathlib import Path

import pytest

from kernelsweep.backends.nvidia.toolkit import find_sanitizer
from projects import AWKWARD, Project
from reproducing import execute, kept_folder, script_of

pytestmark = [pytest.mark.gpu, pytest.mark.xdist_group("gpu")]

SOURCE = r"""
#include <cstdio>
#include <cstdlib>

__global__ void poke(int *values, int at) { values[at] = 1; }

int main(int, char **arguments) {
  int *values;
  cudaMalloc(&values, 4 * sizeof(int));
  poke<<<1, 1>>>(values, std::atoi(arguments[1]));
  cudaDeviceSynchronize();
  std::printf("ran on %s\n", std::getenv("CUDA_VISIBLE_DEVICES"));
}
"""
CONFIG = """
kernels:
  poke:
    sources: poke.cu
    build: nvcc -arch={gpu.arch} {sources} -o {out}
    run: "{out} {at}"
    region: {kernel: poke}
    check: {sanitizer: memcheck}
    profile: {metrics: dram__bytes.sum}
experiments:
  e: {matrix: {kernel: poke, at: 4}}
"""


@pytest.fixture(scope="module")
def swept(tmp_path_factory):
    if not find_sanitizer():
        pytest.skip("needs compute-sanitizer")
    project = Project(tmp_path_factory.mktemp("reproduce"), with_gpu=True, name=AWKWARD)
    project.write("poke.cu", SOURCE)
    project.configure(CONFIG)
    project.run()
    return project


def test_the_sanitizer_finds_the_same_write_on_the_same_gpu(swept):
    row, script = swept.row(), script_of(swept, "at=4")
    assert (row["status"], row["reproduce"]) == ("wrong", script)
    ran = execute(swept, script)
    assert "Invalid __global__ write of size 4" in ran.stdout, ran
    assert f"ran on {row['gpu_uuid']}" in ran.stdout


def test_ncu_prints_the_counters(swept):
    ran = execute(swept, script_of(swept, "at=4", "profile"))
    assert (ran.returncode, "dram__bytes.sum" in ran.stdout, "poke" in ran.stdout) == (0, True, True), ran


@pytest.mark.parametrize("stage", ["timing", "trace"])
def test_the_tracer_records_the_kernel(swept, stage):
    ran = execute(swept, script_of(swept, "at=4", stage))
    assert ran.returncode == 0, ran
    assert any(b"poke" in path.read_bytes() for path in Path(kept_folder(ran), stage).iterdir() if path.is_file())


def test_the_build_makes_the_program_in_the_folder_that_it_names(swept):
    ran = execute(swept, script_of(swept, "at=4", "build"))
    assert (ran.returncode, "registers" in ran.stdout + ran.stderr) == (0, True), ran
    (program,) = Path(kept_folder(ran)).glob("results/builds/*/out")
    assert program.read_bytes().startswith(b"\x7fELF")
