"""A CUPTI that does not start, and the version of one that does."""

import os
import subprocess

import pytest

from kernelsweep.backends.nvidia.cupti.tracer import compile_command, tracing_env
from kernelsweep.backends.nvidia.cupti.tracer_start import read_tracer_start
from kernelsweep.backends.nvidia.devices import visible_devices
from kernelsweep.backends.nvidia.toolkit import find_cupti
from kernelsweep.harness import TRACER_SOURCE
from projects import DATA
from replayed_gpus import READY, replay_gpus

RANGES = """
#include <nvtx3/nvToolsExt.h>
#include <cstdio>
int main() { nvtxRangePushA("work"); nvtxRangePop(); puts("done"); }
"""
# Takes the place of the toolkit's CUPTI, as the library that a program brings does.
OTHER_CUPTI = """
int cuptiGetVersion(unsigned* version) { *version = 26; return 0; }
""" + "".join(
    f"int cupti{name}() {{ return 0; }}\n"
    for name in (
        *("Subscribe", "EnableCallback", "ActivityRegisterCallbacks", "ActivityEnable", "ActivityEnableDriverApi"),
        *("ActivityEnableRuntimeApi", "NvtxInitialize2", "ActivityFlushAll", "ActivityGetNumDroppedRecords"),
    )
)
UNAVAILABLE = "unavailable\tsubscribing: CUPTI_ERROR_CONFIDENTIAL_COMPUTING_NOT_SUPPORTED\n"


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder, cupti = tmp_path_factory.mktemp("tracer"), find_cupti()
    subprocess.run([*compile_command(cupti, str(TRACER_SOURCE), str(folder / "tracer.so")), "-O0"], check=True)
    includes = [f"-I{each}" for each in cupti.include_folders]
    subprocess.run(["c++", *includes, "-xc++", "-", "-o", folder / "ranges", "-ldl"], input=RANGES.encode(), check=True)
    subprocess.run(["cc", "-shared", "-xc", "-", "-o", folder / "other.so"], input=OTHER_CUPTI.encode(), check=True)
    return folder


def traced(built, folder, **env):
    env |= os.environ | tracing_env(built / "tracer.so", folder, False)
    finished = subprocess.run([built / "ranges"], env=env, capture_output=True, text=True)
    assert (finished.returncode, finished.stdout) == (0, "done\n")
    return read_tracer_start(folder)


@pytest.mark.nvcc
@pytest.mark.skipif(bool(visible_devices()), reason="needs a machine without a driver")
def test_a_program_with_ranges_survives_a_cupti_that_does_not_start(built, tmp_path):
    assert traced(built, tmp_path).fault.startswith("CUPTI did not start (subscribing: CUPTI_ERROR_")
    assert traced(built, tmp_path / "no such folder") == (None, None)


@pytest.mark.nvcc
def test_the_version_is_that_of_the_loaded_library(built, tmp_path):
    assert traced(built, tmp_path, LD_PRELOAD=str(built / "other.so")) == ("26", None)


def test_a_programs_own_client_is_not_the_machines_fault(tmp_path):
    (tmp_path / "trace-0").write_text(f"client\n{UNAVAILABLE}")
    assert read_tracer_start(tmp_path).fault is None


@pytest.mark.nvcc
def test_a_row_has_the_loaded_version_and_a_fault_is_not_stored(project):
    replay_gpus(project, READY)
    project.write("works", "version\t26\n" + (DATA / "trace_copy.tsv").read_text())
    project.write("fails", UNAVAILABLE)
    project.configure("""
        kernels:
          k:
            run: sh -c 'cp "$0" "$KERNELSWEEP_TRACE_FOLDER/trace-0"' {cupti}
            timing: {timer: cupti, repeats: 1}
        experiments: {e: {matrix: {kernel: k, cupti: [works, fails]}, stages: timing}}
    """)
    project.run()
    works, fails = project.table()
    assert (works["status"], works["cupti_version"]) == ("ok", "26")
    assert (fails["status"], fails["measured_at"]) == ("skipped", None)
    assert "not in confidential computing mode" in fails["reason"]
