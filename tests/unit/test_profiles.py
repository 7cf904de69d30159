"""ncu's command line, its recorded output, and the figures of one call."""

from pathlib import Path

import pytest

from kernelsweep.analysis.reductions import reduce_profile
from kernelsweep.errors import UnusableOutput
from kernelsweep.formats.ncu_csv import DURATION, read_raw_page
from kernelsweep.store.work import Region
from kernelsweep.tools import ncu
from projects import DATA

RECORDING = (DATA / "ncu_spin.csv").read_text()


@pytest.mark.parametrize("log", [RECORDING, "\ufeff" + RECORDING.replace("\n", "\r\n")])
def test_the_raw_page_gives_launches_with_their_ranges(log):
    page = read_raw_page(log)
    assert [launch.metrics[DURATION] for launch in page.launches[:3]] == [202176, 201984, 201952]
    assert (len(page.launches), page.units["dram__bytes.sum"]) == (10, "byte")
    assert page.launches[0].ranges == ["before CUDA starts", "work"]


@pytest.mark.parametrize(("printed", "value"), [("202,176", 202176), ("n/a", None), ("nan", None), ("202,17", None)])
def test_what_is_not_a_number_is_never_zero(printed, value):
    assert read_raw_page(RECORDING.replace("202176", printed)).launches[0].metrics[DURATION] == value


@pytest.mark.parametrize(
    ("log", "words"),
    [
        ((DATA / "ncu_no_kernel.log").read_text(), "launches: fill, fma_, gather, saxpy"),
        ("", "no kernel"),
        (RECORDING[:-60], "cut off"),
        (RECORDING.replace('"ns"', '"us"'), "base units"),
        ("==ERROR== LaunchFailed\n" + RECORDING, "LaunchFailed"),
    ],
)
def test_a_log_without_a_whole_table_is_refused(log, words):
    with pytest.raises(UnusableOutput, match=words):
        read_raw_page(log)


def test_counts_add_up_over_a_call_and_percentages_are_weighted_by_duration():
    units = {DURATION: "ns", "dram__bytes.sum": "byte", "sm__throughput.avg.pct_of_peak_sustained_elapsed": "%"}
    call = [["a", "", "", [1000, 64, 10]], ["b", "", "", [3000, 32, 50]]]
    figures = reduce_profile({"metrics": units, "instances": [call], "calls_per_instance": 2}).figures
    assert [figures[name] for name in ("ncu_time_ns", *units, "calls")] == [2000, 2000, 48, 40, 2]


def test_ncu_never_locks_the_clocks_and_takes_names_as_text():
    words = " ".join(ncu.command_line("ncu", Path("/50%/log"), [DURATION], "all", [Region(nvtx="a/b[0]")]))
    for option in ("--clock-control none", "--config-file off", "/50%%/log", r"--nvtx-include a\/b\[0\]/"):
        assert option in words


def test_missing_permission_is_the_machines_fault_and_a_failed_launch_is_not():
    assert "administrator" in ncu.machine_fault("==ERROR== ERR_NVGPUCTRPERM - no permission")
    assert ncu.machine_fault("==ERROR== LaunchFailed") is None
