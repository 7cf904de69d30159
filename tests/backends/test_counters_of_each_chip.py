"""The counters that a profile asks for, against ncu's own list of each chip's metrics."""

import csv
import re
from pathlib import Path

import pytest

from kernelsweep.backends.instrument import HostCache
from kernelsweep.backends.nvidia.ncu import cause_counters, metric_selection
from kernelsweep.backends.nvidia.ncu.command import command_line
from kernelsweep.backends.nvidia.ncu.launches import Launch
from kernelsweep.backends.nvidia.ncu.metric_names import DEFAULTS, DURATION
from kernelsweep.backends.nvidia.ncu.metric_selection import NcuNames, kept_metrics, measured_metrics, requested_metrics
from kernelsweep.model.builds_and_runs import Region
from kernelsweep.results.parquet_cache import reduced_records
from kernelsweep.store.records import RawFile, Record, encode
from projects import DATA

_ROWS = [*csv.DictReader((DATA / "ncu_chips.csv").read_text().splitlines())]
LISTED = {chip: [row["metric"] for row in _ROWS if row[chip] == "1"] for chip in [*_ROWS[0]][1:]}
ARCHS = {"gv100": 70, "gv11b": 72, "tu102": 75, "tu116": 75, "ga100": 80, "ga102": 86, "ga10b": 87, "ad102": 89}
ARCHS |= {"gh100": 90, "gb100": 100, "gb110": 103, "gb10b": 110, "gb202": 120, "gb20b": 121}
WITHOUT_DRAM = ("gv11b 2025.2", "ga10b 2025.3", "gb10b 2025.3", "gb20b 2025.2", "gb20b 2025.3")
WITHOUT_TENSOR_COUNTERS = ("gh100 2023.1", "tu116 2025.3")

OPTIONS = {"metrics": DEFAULTS, "cache_control": "all"}
TENSOR, SCALAR = "sm__ops_path_tensor_src_{}.sum", "smsp__sass_thread_inst_executed_op_{}_pred_on.sum"
# ncu computes these from patched code on every chip, and so they are in no chip's list.
FROM_PATCHED_CODE = ("memory_", "smsp__pcsamp_")


def as_ncu_prints(chip, counts):
    """A launch's values for the default request: n/a for a name that the chip lacks, and 0 for other operations."""
    words = command_line("true", Path("log"), None, OPTIONS, Region())
    values = {}
    for entry in words[words.index("--metrics") + 1].split(","):
        if entry.startswith("regex:"):
            names = [base + suffix for base in LISTED[chip] for suffix in (".sum", ".avg", ".sum.peak_sustained")]
            values |= {name: 1.0 for name in names if re.search(entry.removeprefix("regex:"), name)}
        elif ":" not in entry:
            values[entry] = (
                1.0 if entry.partition(".")[0] in LISTED[chip] or entry.startswith(FROM_PATCHED_CODE) else None
            )
    idle = {name: 0.0 for name in values if re.search(r"(tensor_src_\w+|executed_op_\w+)\.sum$", name)}
    return values | {name: value for name, value in (idle | counts).items() if values.get(name) is not None}


@pytest.fixture
def profile(tmp_path):
    """The columns of a stored profile. `without` matches counters that it did not collect."""

    def columns(chip, counts=None, without="^$"):
        values = as_ncu_prints(chip, counts or {})
        launches = [Launch(1, "k", metrics={name: v for name, v in values.items() if not re.search(without, name)})]
        measured = measured_metrics(launches)
        shown = requested_metrics(OPTIONS, launches, measured, str)
        names = kept_metrics(OPTIONS, measured, shown)
        record = Record("key", "ok", origin={"gpu_arch": f"sm_{ARCHS[chip.split()[0]]}"})
        record.evidence = {"metrics": dict.fromkeys(names, ""), "shown": shown, "calls_per_instance": 1}
        record.evidence["instances"] = [[["k", "", "", [values[name] for name in names]]]]
        (raw := tmp_path / "raw.jsonl").write_bytes(encode(record))
        ((_, reduced),) = reduced_records(RawFile(raw), "profile/raw")
        return reduced.metrics

    return columns


@pytest.mark.parametrize("chip", sorted(LISTED.keys() - {*WITHOUT_DRAM, *WITHOUT_TENSOR_COUNTERS}))
def test_a_discrete_gpu_has_every_counter(profile, chip):
    row = profile(chip, {SCALAR.format("ffma"): 5.0})
    assert [name for name in (*DEFAULTS, *cause_counters.COLUMNS) if row.get(name) is None] == []
    assert (row["ncu_flops"], row["ncu_flops_tensor"], row["ncu_flops_per_byte"], row["ncu_missing"]) == (
        10,
        0,
        10,
        None,
    )
    assert all(row[f"ncu_peak_{name}_per_s"] for name in ("fp32_flops", "fp64_flops", "dram_bytes"))


@pytest.mark.parametrize("chip", sorted(LISTED.keys() - {*WITHOUT_TENSOR_COUNTERS}))
def test_each_floating_point_type_of_the_tensor_cores_counts_once_and_none_may_be_missing(profile, chip):
    listed = [name for name in LISTED[chip] if name.startswith("sm__ops_path_tensor_src_")]
    types = [f"{name}.sum" for name in listed if not re.search("_int|_sparsity|_realtime", name)]
    row = profile(chip, {f"{name}.sum": 1000.0 for name in LISTED[chip] if "ops_path" in name})
    assert row["ncu_flops_tensor"] == row["ncu_flops"] == 1000 * len(types) > 0
    assert row["ncu_peak_tensor_flops_per_s"]
    assert {profile(chip, without=re.escape(name))["ncu_flops_tensor"] for name in types} == {None}


def test_turings_tensor_operations_are_counted_and_are_unknown_in_a_profile_that_missed_them(profile):
    counts = {TENSOR.format("fp16_bf16_tf32_dst_fp32"): 4096.0}
    assert profile("tu102 2025.3", counts)["ncu_flops_tensor"] == 4096
    earlier = profile("tu102 2025.3", counts, without="bf16_tf32")
    assert (earlier["ncu_flops_tensor"], earlier["ncu_flops"], earlier["ncu_flops_fp32"]) == (None, None, 0)
    assert re.fullmatch("Tensor core operations are unknown.*-R profile.*", earlier["ncu_missing"])


@pytest.mark.parametrize("chip", LISTED)
def test_instructions_on_pairs_count_double_and_are_needed_where_the_chip_has_them(profile, chip):
    counts = {"fadd": 1.0, "fadd2": 10.0, "fmul2": 100.0, "ffma2": 1000.0}
    counts = {SCALAR.format(name): count for name, count in counts.items()}
    now, earlier = profile(chip, counts), profile(chip, counts, without="2_pred_on")
    if "smsp__sass_thread_inst_executed_op_ffma2_pred_on" in LISTED[chip]:
        assert (now["ncu_flops_fp32"], earlier["ncu_flops_fp32"], earlier["ncu_flops"]) == (4221, None, None)
        assert re.fullmatch("FP32 operations are unknown.*ffma2.*-R profile.*", earlier["ncu_missing"])
    else:
        assert now["ncu_flops_fp32"] == earlier["ncu_flops_fp32"] == 1


@pytest.mark.parametrize("chip", WITHOUT_TENSOR_COUNTERS)
def test_without_tensor_counters_the_total_is_unknown(profile, chip):
    row = profile(chip, {SCALAR.format("ffma"): 5.0})
    assert (row["ncu_flops_fp32"], row["ncu_flops_tensor"], row["ncu_flops"]) == (10, None, None)
    assert "need ncu 2023.2 or newer, and a GPU with tensor cores" in row["ncu_missing"]


@pytest.mark.parametrize("chip", WITHOUT_DRAM)
def test_without_dram_counters_the_operations_are_known_and_the_traffic_is_not(profile, chip):
    row = profile(chip, {SCALAR.format("ffma"): 5.0})
    of_dram = ("dram__bytes.sum", "ncu_flops_per_byte", "ncu_dram_bytes_per_s", "ncu_peak_dram_bytes_per_s")
    assert (row["ncu_flops"], {*map(row.get, of_dram)}) == (10, {None})
    assert "Jetson" in row["ncu_missing"]
    assert all(name in row["ncu_missing"] for name in cause_counters.COLUMNS if name not in row)


@pytest.mark.parametrize(
    ("counts", "words"),
    [({SCALAR.format("hfma"): 9.0}, "computes in FP16"), ({"dram__bytes.sum": 0.0}, "no DRAM traffic")],
)
def test_an_intensity_that_whole_counters_leave_open_has_a_reason(profile, counts, words):
    row = profile("gh100 2025.3", counts)
    assert row["ncu_flops_per_byte"] is None
    assert words in row["ncu_missing"]


def test_counters_that_were_not_asked_for_need_no_reason(profile):
    assert profile("gh100 2025.3", without=f"^(?!{DURATION})")["ncu_missing"] is None


@pytest.mark.parametrize(
    ("chip", "metric", "words"),
    [
        ("ga10b 2025.3", "dram__bytes.sum", "as Jetson's does, has no DRAM counters"),
        ("gh100 2023.1", TENSOR.format("fp16"), "need ncu 2023.2 or newer"),
        ("ga100 2025.3", TENSOR.format("fp46"), "Did you mean"),
    ],
)
def test_a_named_metric_of_a_missing_family_gets_the_cause(monkeypatch, tmp_path, chip, metric, words):
    monkeypatch.setattr(metric_selection, "_listed_names", lambda *_: LISTED[chip])
    assert words in NcuNames("ncu", {}, "", HostCache(tmp_path)).why_no_value(metric)
