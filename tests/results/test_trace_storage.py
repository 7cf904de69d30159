"""From the tracer's bytes to packed evidence, and back to rows."""

import base64
import json
import struct
import subprocess
import sys
import zlib
from itertools import accumulate

import pytest

from kernelsweep.backends.nvidia.cupti.trace_files import read_trace
from kernelsweep.errors import UnusableOutput
from kernelsweep.model.activity_columns import pack
from kernelsweep.model.builds_and_runs import Region
from kernelsweep.results.trace_metrics import activity_tables, categories_from_tables, trace_metrics
from kernelsweep.stats.trace_regions import Timeline
from kernelsweep.stats.traced_calls import traced_calls
from projects import DATA

LARGEST = 2**63 - 1
TWO_CALLS = f"""open\t10\t1\t4000000000\twork
kernel\t30\t50\t7\t0\t128\t1\t3\tgemm<é>
runtime\t11\t12\t4000000000\t0\t128\t0\t0\tcudaGraphLaunch_v10000
fault\t40\t41\t0\t2\t0\t0\t0\tGPU
close\t20\t1
open\t60\t2\t4000000000\twork
runtime\t61\t0\t4000000000\t0\t1\t0\t0\tcudaMalloc_v3020
copy\t70\t{LARGEST}\t7\t{LARGEST}\t1\t0\t0\tHtoD
end\t90
""".encode()
AS_LISTS = [
    [
        ["kernel", "gemm<é>", 30, 50, 7, 0, 128, 1, 3, 0],
        ["range", "work", 10, 20, 4000000000],
        ["runtime", "cudaGraphLaunch", 11, 12, 4000000000, 0, 128],
        ["fault", "GPU", 40, 41, None, 2, 0, 0],
    ],
    [
        ["copy", "HtoD", 70, LARGEST, 7, LARGEST, 1, 0],
        ["range", "work", 60, 90, 4000000000],
        ["runtime", "cudaMalloc", 61, 61, 4000000000, 0, 1, None],
    ],
]
ABOUT = {"calls_per_instance": 1, "has_api_calls": True, "has_unified_memory": True}


def evidence_of(*chunks, nvtx="work"):
    calls = traced_calls([Timeline(read_trace(chunks), with_host=True)], Region(nvtx=nvtx))
    return json.loads(json.dumps({"activities": pack(calls.in_order()), **ABOUT}))


def rows_of(evidence):
    return [row for table in activity_tables(evidence) for row in table.to_pylist()]


def test_lists_of_activities_give_the_same_as_packed_ones():
    packed, lists = evidence_of(TWO_CALLS), {"instances": AS_LISTS, **ABOUT}
    assert rows_of(packed) == rows_of(lists)
    assert json.dumps(trace_metrics(packed)) == json.dumps(trace_metrics(lists))


def test_the_packed_form_is_as_the_docs_describe_it():
    packed = evidence_of(TWO_CALLS)["activities"]
    [block] = packed["blocks"]
    data = zlib.decompress(base64.b64decode(block["data"]))
    count = len(data) // sum(block["widths"])
    values = struct.unpack("<" + "".join(f"{count}{'bhiq'[width.bit_length() - 1]}" for width in block["widths"]), data)
    call, kind, name, start, duration, lane, amount, correlation, device, graph, process = (
        values[at : at + count] for at in range(0, len(values), count)
    )
    assert ([*accumulate(call)], kind) == ([0, 0, 0, 0, 1, 1, 1], (7, 5, 0, 4, 7, 5, 1))
    assert [packed["names"][number] for number in name[:4]] == ["work", "cudaGraphLaunch", "gemm<é>", "GPU"]
    assert (packed["origin_ns"], [*accumulate(start)]) == (30, [-20, -19, 0, 10, 30, 31, 40])
    assert (duration, amount) == ((10, 1, 20, 1, 30, 0, LARGEST - 70), (0, 0, 0, 2, 0, 0, LARGEST))
    assert (lane[1:4], [*accumulate(correlation)]) == ((4000000000, 7, -1), [0, 128, 128, 0, 0, 1, 1])
    assert (device[1:4], graph[1:4], set(process)) == ((-1, 1, 0), (0, 3, 0), {0})


def test_a_chunk_may_end_anywhere():
    whole = evidence_of(TWO_CALLS)
    for size in (1, 7, 64):
        cut = evidence_of(*(TWO_CALLS[at : at + size] for at in range(0, len(TWO_CALLS), size)))
        assert rows_of(cut) == rows_of(whole)
    assert evidence_of(TWO_CALLS.replace(b"\n", b"\r\n")) == whole


def test_a_call_may_lie_across_blocks(monkeypatch):
    text = (DATA / "trace_mixed.tsv").read_bytes()
    whole = evidence_of(text)
    monkeypatch.setattr("kernelsweep.stats.traced_calls.BLOCK_ROWS", 5)
    monkeypatch.setattr("kernelsweep.stats.time_spans._PAIRS_AT_ONCE", 3)
    cut = evidence_of(text)
    assert len(cut["activities"]["blocks"]) > 3
    figures = trace_metrics(whole)
    assert (trace_metrics(cut), rows_of(cut)) == (figures, rows_of(whole))
    assert categories_from_tables(activity_tables(cut), figures, ()) == figures["categories"]


@pytest.mark.parametrize("number", [2**63, 2**64 + 90, 10**19 - 1, -1, "", "9x"])
@pytest.mark.parametrize("line", ["copy\t70\t80\t7\t{}\t1\t0\t0\tHtoD", "open\t{}\t3\t1\tx", "close\t{}\t2", "end\t{}"])
def test_a_number_that_does_not_fit_is_damage(line, number):
    with pytest.raises(UnusableOutput, match=f"damaged at '{line[:3]}"):
        read_trace([TWO_CALLS, line.format(number).encode()])


def test_sums_do_not_wrap_around():
    figures = trace_metrics(
        evidence_of(f"copy\t1\t{LARGEST}\t7\t{LARGEST}\t1\t0\t0\tHtoD\n".encode() * 3, b"end\t9", nvtx=None)
    )
    found = [figures[name] for name in ("trace_time_ns", "trace_sum_ns", "trace_copy_bytes")]
    assert found == pytest.approx([LARGEST, 3 * LARGEST, 3 * LARGEST])


def test_only_what_reads_a_trace_loads_numpy():
    modules = ("stages.build", "stages.check", "stages.timing", "backends.nvidia.cupti.tracer", "cli.read")
    imports = ", ".join(f"kernelsweep.{module}" for module in modules)
    subprocess.run([sys.executable, "-c", f"import sys, {imports}; assert 'numpy' not in sys.modules"], check=True)
