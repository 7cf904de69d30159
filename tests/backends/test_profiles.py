"""ncu's command line, how its launches become calls, and the figures of one call."""

import os
import subprocess
import sys
import time
from pathlib import Path

import pytest

from kernelsweep.backends.nvidia.ncu import command as ncu
from kernelsweep.backends.nvidia.ncu.calls import profiled_calls
from kernelsweep.backends.nvidia.ncu.error_messages import machine_fault, unknown_metric
from kernelsweep.backends.nvidia.ncu.launches import Launch
from kernelsweep.backends.nvidia.ncu.metric_names import DURATION, INSTRUCTIONS, combination
from kernelsweep.backends.nvidia.ncu.output_parser import read_ncu
from kernelsweep.backends.nvidia.ncu.roofline import roofline
from kernelsweep.backends.nvidia.sanitizer import read_sanitizer_log
from kernelsweep.errors import UnusableOutput
from kernelsweep.model.builds_and_runs import Region, Window
from kernelsweep.results.record_metrics import reduce_profile
from projects import DATA


def command_for(project, **kernel):
    (plan,) = project.plan(
        {"kernels": {"k": {"run": "./k", **kernel}}, "experiments": {"e": {"matrix": {"kernel": "k"}}}}
    )
    run = plan.runs["profile"]
    return " ".join(ncu.command_line("true", Path("/50%/log"), Path("/5%/report"), run.options, run.region))


def test_ncu_never_locks_the_clocks_unasked_and_takes_names_as_text(project):
    words = command_for(project, region={"nvtx": "a/b[0]"})
    for option in ("--clock-control none", "--config-file off", "/50%/log", r"--nvtx-include a\/b\[0\]/"):
        assert option in words


@pytest.mark.parametrize(
    ("kernel", "present", "absent"),
    [
        ({}, "_op_ffma_pred_on.sum", "--replay-mode"),
        ({"profile": {"metrics": "a.sum"}}, f"--metrics {DURATION},a.sum ", "ffma"),
        ({"profile": {"metrics": "a.sum", "roofline": True}}, "ffma", "throughput"),
        ({"profile": {"roofline": False}}, "throughput", "ffma"),
        ({"profile": {"set": "full", "sections": ["B", "A"]}}, "--set full --section A --section B", "--nvtx"),
        ({"profile": {"launch_skip": 2, "launch_count": 3}}, "--launch-skip 2 --launch-count 3", "--set"),
        ({"profile": {"clock_control": "base", "cache_control": "none"}}, "base --cache-control none", "--set"),
        ({"profile": {"children": False}}, "--target-processes application-only", "processes all"),
        ({"profile": {"import_sources": True, "extra_args": "--devices {kernel}"}}, "yes --devices k", "--set"),
        ({"profile": {"keep_report": True}}, "--export /5%%/report", "--set"),
        ({"processes": 2}, "--replay-mode application", "--set"),
        ({"processes": 2, "profile": {"replay": "kernel"}}, "--target-processes all", "--replay-mode"),
        ({"region": {"profiler": True}}, "--profile-from-start off", "--kernel-name"),
        ({"region": {"kernel": "a"}, "ignore_kernels": "b"}, "--kernel-name regex:^(?!.*(?:b)).*(?:a)", "--nvtx"),
    ],
)
def test_each_setting_reaches_the_command_line(project, kernel, present, absent):
    words = command_for(project, **kernel)
    assert present in words
    assert absent not in words


def calls_of(kernels, region, window=(), counts=None, processes=1):
    launches = [Launch(process, name) for process in range(processes) for name in kernels]
    calls = profiled_calls(launches, region, Window(*window), counts and (lambda: counts))
    return ["".join(launch.kernel for launch in call) for call in calls]


@pytest.mark.parametrize(
    ("arguments", "calls"),
    [
        (("abab", Region()), ["abab"]),
        (("abab", Region(kernel=".", skip=1)), ["ab"]),
        (("abab", Region(kernel=".", skip=2), (2,), [[2, 2, 2]]), ["ab"]),
        (("aab", Region(nvtx="r")), ["aab"]),
        (("iaabb", Region(nvtx="r", skip=1), (), [[1, 2, 2]]), ["aa", "bb"]),
        (("abab", Region(nvtx="r"), (), [[2] * 50]), ["ab", "ab"]),
        (("babab", Region(nvtx="r"), (1,), [[2, 2, 2]]), ["ab", "ab"]),
        (("baba", Region(nvtx="r"), (1, 4), [[2, 2, 2]]), ["ab"]),
        (("aabb", Region(nvtx="r", skip=2), (2,), [[2, 2, 2]]), ["bb"]),
        (("ab", Region(nvtx="r", processes=2), (), [[1, 1], [1, 1]], 2), ["aa", "bb"]),
    ],
)
def test_launches_are_divided_into_whole_calls(arguments, calls):
    assert calls_of(*arguments) == calls


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (("a", Region(nvtx="r"), (0, 1), [[2, 2]]), "no whole call"),
        (("aba", Region(nvtx="r"), (), [[2, 2]]), "ncu saw 3 launches in the region, but a trace saw 4"),
        (("a", Region(kernel="."), (0, 1), [[2, 2]]), "no whole call"),
        (("aba", Region(kernel=".")), "not launched equally often"),
        (("ab", Region(kernel="."), (), None, 2), "set processes: 2"),
        (("ab", Region(nvtx="r"), (), [[0, 2]]), "launches no kernel"),
    ],
)
def test_part_of_a_call_never_passes_for_one(arguments, words):
    with pytest.raises(UnusableOutput, match=words):
        calls_of(*arguments)


def test_counts_add_up_over_a_call_and_percentages_are_weighted_by_duration():
    units = {DURATION: "ns", "dram__bytes.sum": "byte", "sm__throughput.avg.pct_of_peak_sustained_elapsed": "%"}
    call = [["a", "", "", [1000, 64, 10]], ["b", "", "", [3000, 32, 50]]]
    figures = reduce_profile({"metrics": units, "instances": [call], "calls_per_instance": 2}).metrics
    assert [figures[name] for name in ("ncu_time_ns", *units, "calls")] == [2000, 2000, 48, 40, 2]


@pytest.mark.parametrize(
    ("way", "metrics"),
    [
        ("sum", ["dram__bytes.sum", "sm__cycles_active.avg", "inst_executed", "sass__inst_executed_global_loads"]),
        ("weighted", ["dram__bytes.sum.per_second", "lts__t_sector_hit_rate.pct", "dram__bytes.sum.peak_sustained"]),
        ("largest", ["launch__grid_size", "profiler__replayer_passes"]),
    ],
)
def test_a_metrics_name_says_how_it_combines(way, metrics):
    assert {combination(metric) for metric in metrics} == {way}


def test_the_roofline_counts_a_matrix_product_on_any_unit():
    half, single, *_, brain = (
        roofline(each.metrics) for each in read_ncu((DATA / "ncu_matmuls.csv").read_text()).launches
    )
    assert half["ncu_flops"] == half["ncu_flops_tensor"] == brain["ncu_flops"] == 2 * 1024**3
    assert single["ncu_flops"] == single["ncu_flops_fp32"] == pytest.approx(2 * 1024**3, rel=0.002)
    assert (single["ncu_peak_tensor_flops_per_s"], half["ncu_flops_per_s"]) == (None, pytest.approx(2**31 / 7776e-9))
    fp16_only = dict.fromkeys(read_ncu((DATA / "ncu_roofline.csv").read_text()).units, 0.0) | {DURATION: 5.0}
    figures = roofline(fp16_only | {INSTRUCTIONS.format("h", "fma"): 10.0})
    assert (figures["ncu_flops_fp16"], figures["ncu_flops"]) == (40, None)
    converting = roofline(fp16_only | {INSTRUCTIONS.format("h", "add"): 10.0, INSTRUCTIONS.format("f", "mul"): 10.0})
    assert converting["ncu_flops"] == 10
    assert set(roofline({DURATION: 5.0}).values()) == {None}


@pytest.mark.parametrize(
    ("log", "words"),
    [
        ("==ERROR== ERR_NVGPUCTRPERM - no permission", "administrator"),
        ((DATA / "ncu_busy.log").read_text(), "dcgmi profile --pause"),
        (
            (DATA / "ncu_lock.log").read_text(),
            "TMPDIR at a folder of your own. ncu: Failed to open/create lock file ./l1",
        ),
        ("==ERROR== Cuda driver is not compatible with Nsight Compute.", "profile.ncu"),
    ],
)
def test_a_fault_of_the_machine_has_its_remedy(log, words):
    assert words in machine_fault(log)


def test_a_crash_or_an_unknown_metric_is_not_the_machines_fault():
    crash, unknown = ((DATA / name).read_text() for name in ("ncu_crash.csv", "ncu_no_metric.log"))
    assert (machine_fault(crash), machine_fault(unknown)) == (None, None)
    assert (unknown_metric(crash), unknown_metric(unknown)) == (None, "dram__bites")


def test_an_older_process_that_holds_ncus_lock_is_found(tmp_path):
    lock = tmp_path / "nvidia" / "nsight_compute" / "lock.1234"
    os.makedirs(lock.parent)
    hold = "import fcntl, sys; fcntl.lockf(file := open(sys.argv[1], 'w'), fcntl.LOCK_EX); print(); input()"
    env, pipes = {"TMPDIR": str(tmp_path)}, {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-u", "-c", hold, lock], **pipes) as holder:
        holder.stdout.readline()
        assert ncu.lock_holder(env, ["GPU-1234"], time.time() + 5) == holder.pid
        assert ncu.lock_holder(env, ["GPU-1234"], time.time() - 60) is None
        assert ncu.lock_holder(env, ["GPU-5678"], time.time() + 5) is None
        holder.communicate(b"\n")
    assert ncu.lock_holder(env, ["GPU-1234"], time.time() + 5) is None


def test_the_sanitizers_own_troubles_are_the_machines_or_one_programs():
    machine, program = (
        read_sanitizer_log(f"========= {said}\n========= ERROR SUMMARY: 1 error\n")
        for said in ("Error: Device not supported", "Internal Sanitizer Error: Unable to allocate enough memory")
    )
    assert (bool(machine.cannot_run), program.cannot_run, bool(program.gave_up)) == (True, None, True)
