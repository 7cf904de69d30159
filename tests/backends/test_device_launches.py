"""Work that CUPTI does not record, or does not tie to a launch, never leaves a part of the time."""

import subprocess

import pytest

from kernelsweep.backends.nvidia.cupti.trace_files import read_trace
from kernelsweep.errors import UnusableOutput
from kernelsweep.harness import TRACER_SOURCE
from kernelsweep.model.builds_and_runs import Region
from kernelsweep.stats.trace_regions import Timeline
from kernelsweep.stats.traced_calls import traced_calls
from projects import DATA

LINES = (DATA / "trace_device_launches.tsv").read_text().splitlines(keepends=True)
KERNELS = """
__global__ void child() {}
__device__ __noinline__ void launch(int) { child<<<1, 1>>>(); }
__device__ __noinline__ void idle(int) {}
__device__ __noinline__ float square(float x) { return x * x; }
__device__ void (*actions[])(int) = {launch, idle};
__device__ float (*functions[])(float) = {square};
extern "C" {
__global__ void direct() { child<<<1, 1>>>(); }
__global__ void through_a_function() { launch(0); }
__global__ void through_a_pointer(int i) { actions[i](i); }
__global__ void of_a_graph(cudaGraphExec_t graph) { cudaGraphLaunch(graph, cudaStreamGraphTailLaunch); }
__global__ void innocent(float* x) { *x = functions[0](*x); }
}
"""
LISTER = """
#include <iostream>
#include "device_launches.hpp"
int main() {
  const std::string bytes(std::istreambuf_iterator<char>(std::cin), {});
  for (auto name : Cubin(bytes.data(), bytes.size()).launching_kernels()) std::cout << name << "\\n";
  for (size_t size = 0; size < bytes.size(); size += 97) Cubin(bytes.data(), size).launching_kernels();
}
"""


def microseconds(region, lines=LINES):
    return traced_calls([Timeline(read_trace(["".join(lines).encode()]))], region).busy_ns(False) / 1000


@pytest.mark.parametrize(
    ("region", "cause"),
    [
        (Region(nvtx="launches_a_child"), "launch_child can launch kernels or graphs from the device"),
        (Region(kernel="launch_child"), "launch_child can launch kernels or graphs from the device"),
        (Region(nvtx="launches_a_graph"), "launch_graph can launch kernels or graphs from the device"),
        (Region(), "from the device"),
        (Region(nvtx="conditional_node"), "conditional nodes"),
    ],
)
def test_the_failure_names_the_cause_and_the_timer_to_use(region, cause):
    with pytest.raises(UnusableOutput, match=f"{cause}.*timer: latency"):
        microseconds(region)


def test_a_graph_with_nothing_but_a_conditional_node_is_noticed():
    with pytest.raises(UnusableOutput, match="conditional nodes"):
        microseconds(Region(nvtx="conditional_node"), [line for line in LINES if "set_condition" not in line])


@pytest.mark.parametrize("name", ["honest", "plain_graph"])
def test_other_cells_of_the_same_process_keep_their_time(name):
    assert microseconds(Region(nvtx=name)) == pytest.approx([46.7, 46.7], abs=0.5)


@pytest.mark.nvcc
def test_the_tracer_finds_exactly_the_kernels_that_can_launch_from_the_device(tmp_path):
    (tmp_path / "k.cu").write_text(KERNELS)
    (tmp_path / "list.cpp").write_text(LISTER)
    for command in (
        ["nvcc", "-arch=sm_90", "-rdc=true", "-dlink", "-cubin", "k.cu", "-o", "k.cubin"],
        ["c++", "-std=c++17", f"-I{TRACER_SOURCE.parent}", "list.cpp", "-o", "list"],
    ):
        subprocess.run(command, cwd=tmp_path, check=True)
    listed = subprocess.check_output([tmp_path / "list"], input=(tmp_path / "k.cubin").read_bytes()).decode()
    assert set(listed.split()) == {"direct", "through_a_function", "through_a_pointer", "of_a_graph"}
