"""Explains one comparison in up to three sentences: the verdict, its main cause, and what bounds the faster arm."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from kernelsweep.backends.nvidia.ncu import cause_counters as counters
from kernelsweep.results.why.arms import Arm, Cause, size, time, times
from kernelsweep.results.why.bounds import describe_bound, has_all_units, main_stall
from kernelsweep.results.why.inside_kernels import KernelEvidence
from kernelsweep.results.why.outside_kernels import (
    has_tiny_launches,
    host_causes,
    launch_causes,
    overlap_causes,
    transfer_causes,
)
from kernelsweep.stats.verdict_and_stopping_rule import fewest_blocks

# The share of a difference in time that a cause must be able to account for.
_ENOUGH = 1 / 3
# Without a verdict, a smaller ratio may be noise.
_SMALLEST_UNTESTED = 1.05
_GPU_TIMERS = ("cupti", "ncu")
_TIMES = {"time_ns": "", "trace_time_ns": " in the trace", "ncu_time_ns": " under ncu"}


class Explanation(NamedTuple):
    """Why one arm is faster than another. Each sentence but the claim may be empty."""

    claim: str
    reason: str = ""
    bound: str = ""
    # The short name of the cause in `reason`. None where that says why no cause is known.
    cause: str | None = None
    # Further causes that could account for much of the difference, as sentences.
    further: Sequence[str] = ()

    @property
    def text(self) -> str:
        return " ".join(filter(None, (self.claim, self.reason, self.bound)))


class _Times(NamedTuple):
    """The slower and the faster arm's time by one clock."""

    slow: float
    fast: float

    @property
    def saved(self) -> float:
        return self.slow - self.fast

    def shows(self, other: "_Times") -> bool:
        """Whether this clock sees a good part of the difference that the other does, as a ratio or as a time."""
        if not (self.slow > self.fast > 0):
            return False
        return self.saved >= other.saved / 2 or math.log(self.slow / self.fast) >= math.log(other.slow / other.fast) / 2


def explain(own: Arm, other: Arm, comparison: Mapping[str, Any] | None = None) -> Explanation | None:
    """Explains `own` against `other`, or returns None if they have no time in common.

    `comparison` has the columns of their comparison, if they were timed in the same blocks.
    """
    comparison = comparison if comparison and comparison.get("baseline_time_ns") else {}
    if not (column := next((name for name in _TIMES if own.row.get(name) and other.row.get(name)), None)):
        return None
    mine, theirs = (
        (comparison["time_ns"], comparison["baseline_time_ns"]) if comparison else (own.row[column], other.row[column])
    )
    speedup, verdict = comparison.get("speedup") or theirs / mine, comparison.get("verdict")
    both_times = f"{time(mine)} against {time(theirs)}{_TIMES[column]}"
    if verdict == "unclear" and comparison["blocks"] < (needed := fewest_blocks(comparison["alpha"])):
        # With so few blocks, even a large difference is unclear.
        verdict, untested = None, _claim(own, other, speedup, None, both_times)
        claim = f"{untested.removesuffix('.')}, which needs a `compare.max_blocks` of {needed}."
    else:
        claim = _claim(own, other, speedup, verdict, both_times)
    own, other = _with_short_names(own, other)
    counts_the_host = column == "time_ns" and own.row.get("timer") not in _GPU_TIMERS
    is_different = verdict in ("faster", "slower") or (not verdict and max(speedup, 1 / speedup) >= _SMALLEST_UNTESTED)
    is_faster = speedup > 1
    measured = _Times(theirs, theirs / speedup) if is_faster else _Times(theirs / speedup, theirs)
    latency = comparison.get("latency_verdict")
    if not counts_the_host and latency in ("faster", "slower") and latency != verdict:
        return _explain_latency(own, other, comparison, claim)
    if not is_different:
        undecided = f"{comparison.get('blocks')} blocks did not decide it; a higher `compare.max_blocks` may."
        reason = (
            "Both run identical machine code." if _has_equal_code(own, other) else undecided * (verdict == "unclear")
        )
        return Explanation(claim, reason, describe_bound(own, mine if counts_the_host else None))
    slow, fast = (other, own) if is_faster else (own, other)
    bound = describe_bound(fast, measured.fast if counts_the_host else None)
    if not (causes := _causes(slow, fast, measured, counts_the_host)):
        return Explanation(claim, _why_no_cause(slow, fast, measured, counts_the_host), bound)
    first, *further = causes
    return Explanation(claim, _reason(first, slow, fast), bound, first.name, [f"{each.evidence}." for each in further])


def _claim(own: Arm, other: Arm, speedup: float, verdict: str | None, both_times: str) -> str:
    ratio = max(speedup, 1 / speedup)
    factor = f"{ratio:.2f}x" if 1.005 <= ratio < 10 else times(ratio)
    difference = f"{factor} {'faster' if speedup > 1 else 'slower'} than {other.name} ({both_times})"
    if verdict == "same":
        return f"{own.name} is the same speed as {other.name}, within the margin ({both_times})."
    if verdict == "unclear":
        return f"{own.name} cannot be told from {other.name}, so the verdict is unclear ({both_times})."
    if not verdict and ratio < 1.0005:
        return f"{own.name} measures the same as {other.name} ({both_times}), without a verdict."
    return f"{own.name} is {difference}." if verdict else f"{own.name} measures {difference}, without a verdict."


def _with_short_names(own: Arm, other: Arm) -> tuple[Arm, Arm]:
    """The arms as they are named after the first sentence: by their kernel alone, if that tells them apart."""
    first, second = (
        arm.name.partition("=")[0].rpartition(" ")[0] if "=" in arm.name else arm.name for arm in (own, other)
    )
    return (
        (own._replace(name=first), other._replace(name=second))
        if first and second and first != second
        else (own, other)
    )


def _explain_latency(own: Arm, other: Arm, comparison: Mapping[str, Any], claim: str) -> Explanation:
    """Explains a verdict on latency that the verdict on GPU time does not share."""
    mine, theirs, verdict = (comparison[name] for name in ("latency_ns", "baseline_latency_ns", "latency_verdict"))
    by_latency = f"{times(max(mine / theirs, theirs / mine))} {verdict} ({time(mine)} against {time(theirs)})"
    claim = f"By GPU time, {claim.removesuffix('.')}, but by latency it is {by_latency}."
    arms = [(own, mine, comparison["time_ns"]), (other, theirs, comparison["baseline_time_ns"])]
    (slow, slow_ns, slow_busy), (fast, fast_ns, fast_busy) = arms if verdict == "slower" else reversed(arms)
    idle = _Times(max(0, slow_ns - slow_busy), max(0, fast_ns - fast_busy))
    if idle.saved < (slow_ns - fast_ns) / 2:
        return Explanation(claim, "", describe_bound(fast, fast_ns))
    (cause,) = host_causes(slow, fast, *idle)
    return Explanation(claim, f"{cause.evidence}.", describe_bound(fast, fast_ns), cause.name)


def _causes(slow: Arm, fast: Arm, measured: _Times, counts_the_host: bool) -> list[Cause]:
    """The causes that the evidence supports, the main one first."""
    busy, outside = _times(slow, fast, "trace_time_ns"), [*transfer_causes(slow, fast)]
    if counts_the_host and _is_the_same_work(busy, measured):
        outside += host_causes(slow, fast, max(0, measured.slow - busy.slow), max(0, measured.fast - busy.fast))
    outside = sorted(_enough(outside, measured.saved), key=lambda cause: -cause.cost_ns)
    in_kernels = _times(slow, fast, "trace_kernel_ns") if all(busy) else measured
    if in_kernels.saved < _ENOUGH * measured.saved and (outside or not in_kernels.shows(measured)):
        return outside
    launches, inside = _enough(launch_causes(slow, fast), in_kernels.saved), _inside_kernels(slow, fast, in_kernels)
    # The counters of tiny launches say little. Longer ones cost more by what they do than by their number.
    inside = [*launches, *inside] if has_tiny_launches(slow) else [*inside, *launches]
    inside[:0] = _enough(overlap_causes(slow, fast), in_kernels.saved)
    causes = [*outside, *inside] if outside and outside[0].cost_ns > in_kernels.saved else [*inside, *outside]
    return [cause for n, cause in enumerate(causes) if cause.name not in (earlier.name for earlier in causes[:n])]


def _inside_kernels(slow: Arm, fast: Arm, measured: _Times) -> list[Cause]:
    profiled = _times(slow, fast, "ncu_time_ns")
    if not (measured.saved > 0 < measured.fast and profiled.shows(measured)):
        return []
    evidence = KernelEvidence(slow, fast)
    roots, amounts = (_enough(found, profiled.saved) for found in (evidence.root_causes(), evidence.amounts_of_work()))
    amounts.sort(key=lambda cause: -cause.cost_ns)

    def share(cause: Cause) -> float:
        return min(cause.cost_ns / profiled.saved, 1)

    # Traffic and instructions are how a root cause shows, so they lead only if they account for far more.
    best = max(map(share, [*roots, *amounts]), default=0)
    leading = [cause for cause in roots if share(cause) >= 0.6 * best]
    return [*leading, *amounts, *(cause for cause in roots if cause not in leading)]


def _enough(causes: Iterable[Cause], saved_ns: float) -> list[Cause]:
    return [cause for cause in causes if cause.cost_ns >= _ENOUGH * saved_ns]


def _times(slow: Arm, fast: Arm, column: str) -> _Times:
    return _Times(slow.total(column), fast.total(column))


def _is_the_same_work(busy: _Times, measured: _Times) -> bool:
    """Whether the traced GPU time fits inside the measured time. If not, the trace covers more than was timed."""
    return all(0 < gpu <= 1.1 * whole for gpu, whole in zip(busy, measured, strict=True))


def _has_equal_code(own: Arm, other: Arm) -> bool:
    return own.has("machine_code") and own.row["machine_code"] == other.row.get("machine_code")


def _reason(cause: Cause, slow: Arm, fast: Arm) -> str:
    sentence = cause.evidence
    # The trace is a run of its own, and copies from pageable memory vary much between runs.
    if cause.name in ("copies", "memsets") and slow.total("trace_time_ns") > 1.1 * slow.total("time_ns") > 0:
        return f"In the trace, which is a slower run, {sentence}."
    if cause.name in ("launches", "copies", "memsets", "host overhead", "overlap"):
        return f"{sentence}."
    if slow.row.get("ncu_sampled") or fast.row.get("ncu_sampled"):
        sentence += ", by a sample of the launches"
    if stall := main_stall(slow):
        sentence += f"; {'it' if sentence.startswith(f'{slow.name} ') else slow.name} {stall}"
    return f"{sentence}."


def _why_no_cause(slow: Arm, fast: Arm, measured: _Times, counts_the_host: bool) -> str:
    """What is missing, or else what the evidence rules out."""
    arms, profiled = (slow, fast), _times(slow, fast, "ncu_time_ns")
    if any(arm.row.get("gpu") == "cpu" for arm in arms):
        return "No counters are collected on the host, so the cause is unknown."
    if not all(profiled):
        return _why_no_profile(next(arm for arm in arms if not arm.total("ncu_time_ns")))
    if not profiled.shows(measured):
        seen = f"Under ncu, {fast.name} takes {time(profiled.fast)} and {slow.name} {time(profiled.slow)}"
        if not all(arm.has("trace_time_ns") for arm in arms):
            return f"{seen}; the stage `trace` would tell whether copies or the host make the difference."
        if counts_the_host and not _times(slow, fast, "trace_time_ns").shows(measured):
            return f"{seen}, and the trace does not show the difference either, so it lies outside the region."
        return f"{seen}; ncu runs each kernel alone, and empties the caches unless `profile.cache_control` is `none`."
    if not all(has_all_units(arm) and arm.has(counters.GLOBAL_SECTORS) for arm in arms):
        # It has the counters that only this evidence needs, so the GPU lacks the others.
        if lacking := next((arm for arm in arms if arm.has("ncu_missing", counters.SMS_ACTIVE)), None):
            return f"This GPU or ncu lacks counters that would tell why: see `ncu_missing` of {lacking.name}."
        more, less = (arm.total(counters.DRAM_BYTES) for arm in arms)
        is_telling = less and more / less >= max(1.5, math.sqrt(measured.slow / measured.fast))
        hint = f"{fast.name} moves {size(less)} to and from DRAM and {slow.name} {size(more)}, but the"
        remedy = "set `profile.why: true`, and run with `-R profile`"
        return f"{hint if is_telling else 'The'} profile lacks the counters that would tell why: {remedy}."
    if _has_equal_code(slow, fast):
        return "Both run identical machine code, and no counter accounts for the difference."
    stall = main_stall(slow)
    return "No counter accounts for the difference" + (f", but {slow.name} {stall}." if stall else ".")


def _why_no_profile(arm: Arm) -> str:
    status = arm.row.get("profile_status")
    if status == "ok":
        return "A profile covers all of a program's cases at once, so only a cell for each case would tell why."
    if status:
        return f"The stage `profile` would tell why, but its status for {arm.name} is {status}."
    stages = "stage `profile`" if arm.has("trace_time_ns") else "stages `profile` and `trace`"
    return f"The {stages} would tell why."
