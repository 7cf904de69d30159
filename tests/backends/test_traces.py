"""Recorded traces of programs/work.cu, and of spin.cu, which spins for 200 us inside the range and 1,000 us outside."""

import json
import subprocess

import pyarrow as pa
import pytest

from kernelsweep.backends.nvidia.cupti.trace_files import read_trace
from kernelsweep.backends.nvidia.cupti.tracer import compile_command
from kernelsweep.backends.nvidia.toolkit import find_cupti
from kernelsweep.errors import UnusableOutput
from kernelsweep.harness import TRACER_SOURCE
from kernelsweep.model.activity_columns import pack
from kernelsweep.model.builds_and_runs import Region
from kernelsweep.present.perfetto import trace_events
from kernelsweep.readers.kernel_names import function_name
from kernelsweep.results.record_metrics import reduce_trace
from kernelsweep.results.trace_metrics import categories_from_tables
from kernelsweep.stats.trace_regions import Timeline
from kernelsweep.stats.traced_calls import traced_calls
from projects import DATA, PROGRAMS


def lines_of(mode):
    return (DATA / f"trace_{mode}.tsv").read_text().splitlines()


def trace_from_log(lines, process=0):
    return read_trace(["\n".join(lines).encode()], process)


def reduced(region, *processes):
    calls = traced_calls(
        [Timeline(trace_from_log(lines, n), with_host=True) for n, lines in enumerate(processes)], region
    )
    evidence = {"activities": pack(calls.in_order()), "calls_per_instance": region.calls, "processes": region.processes}
    return reduce_trace(evidence | {"has_api_calls": True, "has_unified_memory": True})


def figures_and_rows(region, *processes):
    found = reduced(region, *processes)
    return found.metrics, pa.concat_tables(found.tables).to_pylist()


def figures(lines, region, processes=1):
    return reduced(region, *[lines] * processes).metrics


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
        (Region(nvtx="work"), 2, "2 processes ran the region.*processes: 2"),
        (Region(kernel="spin", ignore=("^spin",)), 1, "but the ignored ones"),
    ],
)
def test_an_empty_or_ambiguous_region_gives_no_time(region, processes, words):
    with pytest.raises(UnusableOutput, match=words):
        figures(lines_of("copy"), region, processes)


def test_an_incomplete_trace_gives_no_time():
    lines = lines_of("copy")
    without_launches = [line for line in lines if not line.startswith("runtime")]
    for damaged in [*(lines[:length] for length in range(len(lines))), ["dropped\t3", *lines], without_launches]:
        with pytest.raises(UnusableOutput):
            figures(damaged, Region(nvtx="work"))


@pytest.mark.parametrize(
    "demangled",
    [
        *("gemm", "void ns::gemm<float, (int)4>(float*)", "(anonymous namespace)::gemm(A<B<int> >)"),
        *(
            "void gemm<4, unnamed>::Add<float>, std::array<char *, 2>>(T2)",
            "void gemm<unnamed>::Add, std::pair<A, B>>()",
        ),
        *("unnamed>::gemm(int)", "void ns::<unnamed>::gemm<<unnamed>::Add>(int)"),
        *("_Z4gemm6float4", "_ZN2ns4gemmIfLi4EEEvPT_", "_ZL4gemmv"),
    ],
)
def test_kernels_are_matched_by_their_bare_name(demangled):
    assert function_name(demangled) == "gemm"


def test_a_call_holds_its_copies_api_calls_and_ranges():
    found, rows = figures_and_rows(Region(nvtx="work"), lines_of("mixed"))
    first = {(row["kind"], row["name"].partition("(")[0], row["bytes"]) for row in rows if row["call"] == 0}
    assert first >= {
        ("copy", "HtoD", 3000),
        ("copy", "DtoH", 1000),
        ("memset", "memset", 512),
        ("kernel", "axpy", None),
    }
    assert first >= {("runtime", "cudaMalloc", None), ("range", "work", None), ("range", "inner", None)}
    assert (found["trace_launches"], found["trace_copy_bytes"], found["trace_page_faults"]) == (2, 4000, 0)
    allocating = [row["duration_ns"] for row in rows if row["name"] in ("cudaMalloc", "cudaFree")]
    assert (len(allocating), found["trace_allocation_ns"]) == (6, pytest.approx(sum(allocating) / 3))
    assert found["trace_time_ns"] == pytest.approx(sum(found[f"trace_{k}_ns"] for k in ("kernel", "copy", "memset")))


@pytest.mark.parametrize(("mode", "launches", "copied"), [("graph", 3, 4096), ("threads", 2, 0)])
def test_work_of_a_graph_or_a_helper_thread_belongs_to_the_range(mode, launches, copied):
    found, rows = figures_and_rows(Region(nvtx="work"), lines_of(mode))
    assert (found["trace_launches"], found["trace_copy_bytes"]) == (launches, copied)
    assert found["trace_kernel_ns"] == pytest.approx(300_000, rel=0.02)
    assert {bool(row["graph"]) for row in rows if row["kind"] == "kernel"} == {mode == "graph"}


def test_an_ignored_kernel_is_not_timed():
    found = figures(lines_of("mixed"), Region(nvtx="work", ignore=("^axpy$",)))
    assert (found["trace_launches"], found["trace_kernel_ns"]) == (1, pytest.approx(100_000, rel=0.02))


@pytest.mark.parametrize("region", [Region(nvtx="work", processes=2), Region(kernel="spin", processes=2)])
def test_of_processes_side_by_side_the_slowest_counts(region):
    found = reduced(region, lines_of("rank0"), lines_of("rank1")).metrics
    assert found["trace_time_ns"] == pytest.approx(300_000, rel=0.01)
    assert (found["trace_launches"], found["trace_processes"], found["calls"]) == (1, 2, 3)
    with pytest.raises(UnusableOutput, match="different numbers of calls"):
        reduced(region, lines_of("rank0"), lines_of("copy"))


def test_a_client_that_took_the_buffers_is_named_with_the_remedy():
    with pytest.raises(UnusableOutput, match="format: cupti-log"):
        trace_from_log(lines_of("own_late"))


def test_categories_take_the_first_match_and_their_exclusive_times_stack():
    spans = [("kernel", "gemm_relu", 0, 100), ("kernel", "relu", 50, 150), ("kernel", "fill", 150, 160)]
    spans += [("copy", "HtoD", 140, 200), ("runtime", "cudaFree", 190, 230), ("runtime", "cudaLaunchKernel", 300, 400)]
    shared = {"call": 0, "bytes": None, "process": 0}
    rows = [{"kind": k, "name": n, "start_ns": a - 90, "duration_ns": b - a, **shared} for k, n, a, b in spans]
    found = categories_from_tables(
        [pa.Table.from_pylist(rows)], {"calls": 2}, [("gemm", "gemm"), ("relu", "relu"), ("comm", "nccl")]
    )
    assert {row["category"]: (2 * row["time_ns"], 2 * row["exclusive_ns"]) for row in found} == {
        **{"gemm": (100, 100), "relu": (100, 50), "comm": (0, 0)},
        **{"kernel": (10, 10), "copy": (60, 40), "allocation": (40, 30)},
    }
    found = categories_from_tables(
        [pa.Table.from_pylist(rows)], {"calls": 1}, [("rest", "."), ("launching", "^cudaLaunch")]
    )
    assert {row["category"]: row["time_ns"] for row in found} == {"rest": 200, "launching": 100, "allocation": 40}


@pytest.mark.nvcc
def test_unified_memory_records_are_decoded_and_go_to_the_call_by_time(tmp_path):
    words = compile_command(find_cupti(), str(PROGRAMS / "unified_records.cpp"), str(tmp_path / "print"))
    subprocess.run([*(word for word in words if word != "-shared"), f"-I{TRACER_SOURCE.parent}"], check=True)
    lines = subprocess.check_output([tmp_path / "print"], text=True).splitlines()
    around = ["open\t900\t1\t7\twork", "runtime\t910\t920\t7\t0\t5\t0\t0\tcudaLaunchKernel_v7000", "close\t930\t1"]
    found, rows = figures_and_rows(
        Region(nvtx="work"), [*around, "kernel\t1000\t2000\t1\t0\t5\t0\t0\tk", *lines, "end\t9000"]
    )
    assert [(row["name"], row["faults"]) for row in rows if row["kind"] == "fault"] == [("GPU", 3), ("CPU", 1)]
    assert (found["trace_migrated_bytes"], found["trace_page_faults"], found["trace_copy_ns"]) == (65536 + 4096, 4, 500)
    assert (found["trace_time_ns"], found["trace_sum_ns"]) == (1200, 1500)


@pytest.mark.parametrize("mode", ["mixed", "overlap", "graph", "threads"])
def test_a_timeline_has_every_activity_and_its_tracks_nest(mode):
    _, rows = figures_and_rows(Region(nvtx="work"), lines_of(mode))
    # One that overlaps its neighbour on the same stream, as the nodes of a graph may.
    kernel = next(row for row in rows if row["kind"] == "kernel")
    rows.append(kernel | {"start_ns": kernel["start_ns"] + 50})
    events = json.loads(json.dumps(trace_events(rows, "cell")))["traceEvents"]
    slices = [event for event in events if event["ph"] == "X"]
    assert sorted(round(event["dur"] * 1000) for event in slices) == sorted(row["duration_ns"] for row in rows)
    assert min(event["ts"] for event in slices) == 0
    for one in slices:
        for other in (other for other in slices if other["tid"] == one["tid"]):
            assert not one["ts"] < other["ts"] < one["ts"] + one["dur"] < other["ts"] + other["dur"]
    launched = sum(row["kind"] in ("kernel", "copy", "memset") for row in rows)
    assert [sum(event["ph"] == phase for event in events) for phase in "sf"] == [launched, launched]
