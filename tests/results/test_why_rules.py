"""The rules and the wording of explanations, on rows that are made up to isolate one rule each."""

import random

import pytest

from kernelsweep.backends.nvidia.ncu import cause_counters as c
from kernelsweep.results.why.arms import Arm
from kernelsweep.results.why.explanation import explain

BUSY = ("trace_time_ns", "trace_kernel_ns", "trace_sum_ns")
CLOCKS = ("time_ns", "ncu_time_ns", *BUSY)


def row(time_us, changes=()):
    """A kernel that streams through DRAM at 90% of peak, unless `changes` says otherwise."""
    counters = dict.fromkeys(c.COLUMNS, 0.0) | {c.DRAM_BUSY: 90, c.L2_BUSY: 30, c.L1_BUSY: 20, c.ISSUE_BUSY: 10}
    counters |= {c.OCCUPANCY: 90, c.THEORETICAL_OCCUPANCY: 100, c.SMS_ACTIVE: 98, c.SM_COUNT: 132, c.SM_BUSY: 10}
    counters |= dict.fromkeys((c.GLOBAL_SECTORS, c.IDEAL_SECTORS, c.L1_WAVEFRONTS, c.WARP_INSTRUCTIONS), 1e6)
    counters |= {c.THREAD_INSTRUCTIONS: 32e6, c.DRAM_BYTES: 32e6, c.L2_READ_BYTES: 32e6}
    launch = {"ncu_launches": 1, "trace_launches": 1, "ncu_main_kernel_pct": 100, "ncu_main_kernel": "k"}
    launch |= {"ncu_main_blocks": 4096, "ncu_main_threads": 256, "ncu_main_waves": 4, "ncu_main_registers": 128}
    launch |= dict.fromkeys(("trace_copy_ns", "trace_memset_ns", "ncu_flops_tensor", "ncu_flops_fp64"), 0)
    return {"timer": "cupti", **counters, **launch, **dict.fromkeys(CLOCKS, time_us * 1000), **dict(changes)}


def explained(slow, fast=None, verdict="faster", **comparison):
    fast = fast or row(100)
    comparison = {"blocks": 40, "alpha": 0.01, **comparison}
    comparison |= {"time_ns": fast["time_ns"], "baseline_time_ns": slow["time_ns"], "verdict": verdict}
    return explain(Arm("new", fast), Arm("old", slow), comparison)


IDLE = {c.DRAM_BUSY: 30, c.L2_BUSY: 10, c.L1_BUSY: 7, c.ISSUE_BUSY: 3, c.SM_BUSY: 3}
IN_L1, ISSUING = IDLE | {c.L1_BUSY: 95}, IDLE | {c.ISSUE_BUSY: 95}
CONFLICTS = {c.SHARED_WAVEFRONTS: 16e6, c.IDEAL_WAVEFRONTS: 1e6, c.L1_WAVEFRONTS: 17e6}
LOCAL = IN_L1 | {c.LOCAL_SECTORS[0]: 9e6}
COPYING = {"ncu_time_ns": 1e5, "trace_kernel_ns": 1e5, "trace_copy_ns": 2e5, "trace_copy_bytes": 8e6}


@pytest.mark.parametrize(
    ("slow", "cause", "words"),
    [
        ({c.DRAM_BYTES: 96e6}, "memory traffic", "new moves 3.0x fewer bytes to and from DRAM (32 MB against 96 MB)"),
        (IDLE | {c.L2_BUSY: 90, c.L2_READ_BYTES: 128e6}, "memory traffic", "reads 4.0x fewer bytes from L2"),
        (IN_L1 | {c.GLOBAL_SECTORS: 8e6}, "uncoalesced access", "touches 8.0x the ideal number"),
        (IN_L1 | CONFLICTS, "bank conflicts", "16.0x the ideal number of wavefronts"),
        (LOCAL | {"spill_store_bytes": 64, "registers": 32}, "spills", "at 32 a thread, and moves 288 MB"),
        (LOCAL | {"spill_store_bytes": 0}, "local memory", "has arrays on its stack"),
        (IDLE | {c.ATOMICS_BUSY: 95, c.GLOBAL_ATOMICS[1]: 2e6}, "atomics", "2 million atomic accesses to global"),
        (ISSUING | {c.WARP_INSTRUCTIONS: 4e6}, "divergence", "runs for 8.0 of a warp's 32 threads"),
        (ISSUING | {c.WARP_INSTRUCTIONS: 4e6, c.THREAD_INSTRUCTIONS: 128e6}, "instruction count", "4.0x fewer"),
        (IDLE | {c.FP64_BUSY: 90, "ncu_flops_fp64": 3e9}, "double precision", "3 billion operations"),
        (IDLE | {c.FP64_BUSY: 90, "ncu_flops_fp64": None}, "double precision", "90% busy"),
        (IDLE | {c.SMS_ACTIVE: 24, "ncu_main_blocks": 32, "ncu_main_waves": 0.03}, "small grid", "32 blocks of 256"),
        (IDLE | {c.SMS_ACTIVE: 1, "ncu_main_blocks": 1, "ncu_main_waves": 0.0}, "small grid", "1 block of 256"),
        (
            IDLE | {c.OCCUPANCY: 24, c.THEORETICAL_OCCUPANCY: 25, "ncu_occupancy_limiter": "registers"},
            "occupancy",
            "limited by registers (128 a thread): it reaches 24%, against 90%",
        ),
        (IDLE | {c.SMS_ACTIVE: 35}, "idle SMs", "work for 35% of its time"),
        (IDLE | {"trace_launches": 120}, "launches", "120x fewer launches"),
        (COPYING, "copies", "spends 200 us copying 8 MB, against none in new"),
        (COPYING | {"trace_migrated_bytes": 8e6}, "copies", "migrates 8 MB of unified memory"),
        (
            COPYING | {"timer": "wall", "trace_copy_ns": 0} | dict.fromkeys(BUSY, 1e5),
            "host overhead",
            "idle for 200 us",
        ),
    ],
)
def test_each_cause_is_named_with_its_numbers(slow, cause, words):
    found = explained(row(300, slow), row(100, {"timer": slow.get("timer", "cupti")}))
    assert found.claim == "new is 3.00x faster than old (100 us against 300 us)."
    assert (found.cause, words in found.reason) == (cause, True), found
    assert found.bound == "new is bound by DRAM bandwidth, at 90% of peak."


@pytest.mark.parametrize(
    ("slow", "fast", "cause"),
    [
        (IN_L1, {"ncu_flops_tensor": 2e9}, "tensor cores"),
        (ISSUING, {c.TENSOR_BUSY: 70}, "tensor cores"),
        ({"trace_launches": 4}, {"trace_launches": 4, "trace_sum_ns": 3e5, "ncu_time_ns": 3e5}, "overlap"),
    ],
)
def test_causes_that_show_in_the_faster_arm(slow, fast, cause):
    assert explained(row(300, slow), row(100, fast)).cause == cause


def test_a_fault_in_a_unit_that_is_not_busy_is_no_cause():
    found = explained(row(300, CONFLICTS | {c.DRAM_BYTES: 96e6}))
    assert (found.cause, found.further) == ("memory traffic", [])


def test_the_slower_arm_may_be_the_new_one_and_its_stall_has_a_line():
    stall = {"ncu_main_stall": "long_scoreboard", "ncu_main_stall_pct": 80, "ncu_main_stall_line": "gemm.cu:14"}
    found = explained(row(100), row(300, {c.DRAM_BYTES: 96e6, "ncu_sampled": True} | stall), "slower")
    assert found.text == (
        "new is 3.00x slower than old (300 us against 100 us). old moves 3.0x fewer bytes to and from DRAM (32 MB "
        "against 96 MB), by a sample of the launches; new mostly waits for global or local memory, at gemm.cu:14. "
        "old is bound by DRAM bandwidth, at 90% of peak."
    )


def test_a_difference_with_too_few_blocks_for_any_verdict_is_still_explained():
    found = explained(row(300, {c.DRAM_BYTES: 96e6}), verdict="unclear", blocks=8)
    assert found.claim == (
        "new measures 3.00x faster than old (100 us against 300 us), without a verdict, "
        "which needs a `compare.max_blocks` of 10."
    )
    assert found.cause == "memory traffic"


def test_latency_that_gpu_time_hides_is_host_overhead():
    found = explained(row(100), verdict="same", latency_verdict="slower", latency_ns=6e5, baseline_latency_ns=1.1e5)
    assert (found.cause, "by latency it is 5.5x slower" in found.claim) == ("host overhead", True)


@pytest.mark.parametrize(
    ("slow", "verdict", "words"),
    [
        ({"machine_code": "1", c.DRAM_BYTES: 96e6}, "same", "Both run identical machine code."),
        ({c.DRAM_BYTES: 96e6}, "unclear", "40 blocks did not decide it"),
        ({"machine_code": "1"}, "faster", "identical machine code, and no counter accounts"),
        ({}, "faster", "No counter accounts for the difference."),
        ({"ncu_time_ns": None}, "faster", "The stage `profile` would tell why."),
        ({"ncu_time_ns": None, "profile_status": "timeout"}, "faster", "its status for old is timeout"),
        ({"ncu_time_ns": 1e5, c.DRAM_BYTES: 96e6}, "faster", "Under ncu, new takes 100 us and old 100 us"),
        ({"ncu_time_ns": 1e5} | dict.fromkeys(BUSY), "faster", "the stage `trace` would tell"),
        (dict.fromkeys(c.COLUMNS), "faster", "set `profile.why: true`"),
    ],
)
def test_without_evidence_no_cause_is_named_and_the_text_says_what_would_tell(slow, verdict, words):
    found = explained(row(300, slow), row(100, {"machine_code": "1"}), verdict)
    assert (found.cause, words in found.reason) == (None, True), found


def test_the_bound_agrees_with_the_percentage_as_it_is_shown():
    assert explained(row(300), row(100, {c.DRAM_BUSY: 59.8})).bound == "new is bound by DRAM bandwidth, at 60% of peak."


def test_copies_that_hide_behind_kernels_are_no_bound():
    assert "copies" not in explained(row(300), row(100, {"trace_copy_ns": 6e4, "trace_kernel_ns": 9.5e4})).bound


def test_no_mix_of_missing_and_zero_metrics_raises():
    draw = random.Random(0)

    def damaged(time_us):
        sound = row(time_us, IN_L1 | CONFLICTS)
        numbers = [name for name, value in sound.items() if not isinstance(value, str) and name != "time_ns"]
        own = sound | {name: draw.choice([None, 0.0, 1.0, 1e9]) for name in draw.sample(numbers, 12)}
        # A profile with a time has a launch.
        return own | {"ncu_launches": 1}

    for _ in range(3000):
        assert explained(damaged(300), damaged(100)).claim.startswith("new is 3.00x faster")
