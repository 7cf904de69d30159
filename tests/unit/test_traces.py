"""Recorded traces of programs/spin.cu, whose kernels spin for 200 us inside the range and 1,000 us outside."""

import pytest

from kernelsweep.analysis.reductions import reduce_trace
from kernelsweep.errors import UnusableOutput
from kernelsweep.formats.kernel_names import function_name
from kernelsweep.formats.trace_log import read_trace
from kernelsweep.stats.calls import Timeline, traced_calls
from kernelsweep.store.work import Region
from projects import DATA


def lines_of(mode):
    return (DATA / f"trace_{mode}.tsv").read_text().splitlines()


def figures(lines, region, processes=1):
    calls = traced_calls([Timeline(read_trace(lines))] * processes, region)
    return reduce_trace({"instances": calls, "calls_per_instance": region.calls}).figures


@pytest.mark.parametrize(
    ("region", "microseconds", "calls"),
    [
        (Region(nvtx="work"), 400, 5),
        (Region(nvtx="work", skip=2), 400, 3),
        (Region(nvtx="work", calls=2), 200, 10),
        (Region(kernel="^spin$"), 200, 10),
        (Region(profiler=True), 400, 5),
        (Region(), 7000, 1),
    ],
)
def test_a_region_divides_the_work_into_calls(region, microseconds, calls):
    found = figures(lines_of("profiler"), region)
    assert found["trace_time_ns"] == pytest.approx(microseconds * 1000, rel=0.01)
    assert found["calls"] == calls


def test_work_belongs_to_the_range_that_launched_it():
    found = figures(lines_of("copy"), Region(nvtx="work"))
    assert found["trace_kernel_ns"] == pytest.approx(400_000, rel=0.01)
    assert (found["trace_launches"], found["trace_copy_bytes"]) == (2, 1 << 20)


def test_overlapping_streams_count_once():
    found = figures(lines_of("overlap"), Region(nvtx="work"))
    assert found["trace_sum_ns"] == pytest.approx(400_000, rel=0.01)
    assert found["trace_time_ns"] == pytest.approx(208_000, rel=0.02)


@pytest.mark.parametrize(
    ("region", "processes", "words"),
    [
        (Region(nvtx="wrok"), 1, "Ranges seen: before CUDA starts, work"),
        (Region(kernel="gemm"), 1, "launches: outside, spin"),
        (Region(kernel="spin|outside"), 1, "not launched equally often"),
        (Region(nvtx="work", skip=5), 1, "leaves none"),
        (Region(profiler=True), 1, "no GPU work was launched inside"),
        (Region(nvtx="work"), 2, "2 processes"),
    ],
)
def test_an_empty_or_ambiguous_region_gives_no_time(region, processes, words):
    with pytest.raises(UnusableOutput, match=words):
        figures(lines_of("copy"), region, processes)


def test_an_incomplete_trace_gives_no_time():
    lines = lines_of("copy")
    without_launches = [line for line in lines if not line.startswith("api")]
    for damaged in [*(lines[:length] for length in range(len(lines))), ["dropped\t3", *lines], without_launches]:
        with pytest.raises(UnusableOutput):
            figures(damaged, Region(nvtx="work"))


@pytest.mark.parametrize(
    "demangled", ["gemm", "void ns::gemm<float, (int)4>(float*)", "(anonymous namespace)::gemm(A<B<int> >)"]
)
def test_kernels_are_matched_by_their_bare_name(demangled):
    assert function_name(demangled) == "gemm"
