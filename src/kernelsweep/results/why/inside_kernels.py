"""The causes that a profile shows inside kernels.

A cause needs two things: the arms differ in its counter, and the unit that it loads was among the slower arm's
busiest. Its cost is the part of that unit's busy time that the faster arm does without.
"""

import math
from collections.abc import Iterator

from kernelsweep.backends.nvidia.ncu import cause_counters as counters
from kernelsweep.results.why.arms import Arm, Cause, number, size, times
from kernelsweep.results.why.bounds import SATURATED_PCT, busiest_unit, has_all_units

_MEMORY = (counters.L1_BUSY, counters.L2_BUSY, counters.DRAM_BUSY)
_ARITHMETIC = (counters.ISSUE_BUSY, counters.FMA_BUSY, counters.ALU_BUSY, counters.XU_BUSY, counters.FP64_BUSY)
_SECTOR_BYTES = 32
# A unit that is less busy than this share of the busiest one does not hold the kernel up.
_AMONG_THE_BUSIEST = 0.6
_SMALLEST_RATIO = 1.1
# Compilers also send a few moves through the tensor pipe.
_PIPE_IN_USE_PCT = 15


class KernelEvidence:
    """The profiles of a slower and a faster arm."""

    def __init__(self, slow: Arm, fast: Arm) -> None:
        self._slow, self._fast = slow, fast
        self._time_ns = slow.total("ncu_time_ns")
        self._busiest_pct = busiest_unit(slow)[1]

    def root_causes(self) -> Iterator[Cause]:
        """Faults in how a kernel is written or launched, each of which also shows as traffic or instructions."""
        yield from self._tensor_cores()
        yield from self._spills()
        yield from self._atomics()
        yield from self._bank_conflicts()
        yield from self._uncoalesced_access()
        yield from self._double_precision()
        yield from self._divergence()
        yield from self._parallelism()

    def amounts_of_work(self) -> Iterator[Cause]:
        yield from self._traffic()
        yield from self._instructions()

    def _both(self, *columns: str) -> tuple[float, float]:
        """The slower and the faster arm's sum of the columns. Both are 0 unless both arms have them all."""
        is_known = self._slow.has(*columns) and self._fast.has(*columns)
        return (self._slow.total(*columns), self._fast.total(*columns)) if is_known else (0, 0)

    def _cost(self, removed: float, *units: str) -> float:
        """The time saved by removing this share of the work of the busiest of `units`."""
        busy = max(map(self._slow.total, units))
        if not busy or busy < _AMONG_THE_BUSIEST * self._busiest_pct:
            return 0
        # Where nothing is saturated, the busiest unit's latency still sets the pace. An idle one's does not.
        # A profile that lacks some units may lack the busiest.
        pace = max(self._busiest_pct, SATURATED_PCT / 2) if has_all_units(self._slow) else 100
        return self._time_ns * min(removed, 1) * busy / pace

    def _excess(self, actual: str, ideal: str) -> tuple[float, float, float] | None:
        """Each arm's ratio of a count to its ideal, and the count that the slower one would save at the other's."""
        counts, ideals = self._both(actual), self._both(ideal)
        if not (counts[0] and ideals[0]):
            return None
        slow, fast = (count / best if count and best else 1 for count, best in zip(counts, ideals, strict=True))
        return (slow, fast, counts[0] * (1 - fast / slow)) if slow >= 1.2 * fast else None

    def _l1_work(self) -> float:
        """About the number of cycles for which the slower arm occupies L1. A cycle moves up to four sectors."""
        sectors = self._slow.total(counters.GLOBAL_SECTORS, *counters.LOCAL_SECTORS)
        return max(self._slow.total(counters.L1_WAVEFRONTS), self._slow.total(counters.SHARED_WAVEFRONTS), sectors / 4)

    def _tensor_cores(self) -> Iterator[Cause]:
        tensor, busy, fast = self._both("ncu_flops_tensor"), self._both(counters.TENSOR_BUSY), self._fast
        if tensor[0]:
            return
        if tensor[1] > fast.total("ncu_flops_fp16", "ncu_flops_fp32", "ncu_flops_fp64"):
            evidence = f"does {number(tensor[1])} operations on the tensor cores, which {self._slow.name} does not use"
        elif busy[1] >= _PIPE_IN_USE_PCT > 2 * busy[0]:
            # Integer operations are not counted, and a profile may lack the counts.
            evidence = f"keeps the tensor cores {busy[1]:.0f}% busy, against {busy[0]:.0f}% for {self._slow.name}"
        else:
            return
        yield Cause("tensor cores", f"{fast.name} {evidence}", self._cost(1, *_ARITHMETIC, counters.L1_BUSY))

    def _spills(self) -> Iterator[Cause]:
        slow, (local, theirs) = self._slow, self._both(*counters.LOCAL_SECTORS)
        if local > 2 * theirs:
            moved = f"{size(local * _SECTOR_BYTES)} through local memory"
            moved += f", against {size(theirs * _SECTOR_BYTES) if theirs else 'none'} for {self._fast.name}"
            others = slow.total(counters.GLOBAL_SECTORS) + 4 * slow.total(counters.SHARED_WAVEFRONTS)
            cost = self._cost((local - theirs) / (local + others), *_MEMORY)
            if slow.total("spill_store_bytes"):
                limit = f"at {number(slow.total('registers'))} a thread"
                yield Cause("spills", f"{slow.name} spills registers {limit}, and moves {moved}", cost)
            else:
                # ptxas reports no spill for an array that is indexed at run time.
                kind = "arrays on its stack" if slow.has("spill_store_bytes") else "spills or arrays on its stack"
                yield Cause("local memory", f"{slow.name} has {kind}, and moves {moved}", cost)

    def _atomics(self) -> Iterator[Cause]:
        slow = self._slow
        for place, columns in (("global", counters.GLOBAL_ATOMICS), ("shared", (counters.SHARED_ATOMICS,))):
            count, theirs = self._both(*columns)
            if count > 1.5 * theirs:
                removed = count - theirs
                if place == "shared":
                    cost = self._cost(removed / max(self._l1_work(), count), counters.L1_BUSY)
                else:
                    share = removed / max(slow.total(counters.GLOBAL_SECTORS), count)
                    cost = max(self._cost(removed / count, counters.ATOMICS_BUSY), self._cost(share, *_MEMORY))
                against = f"against {number(theirs) if theirs else 'none'} for {self._fast.name}"
                yield Cause(
                    "atomics", f"{slow.name} makes {number(count)} atomic accesses to {place} memory, {against}", cost
                )

    def _bank_conflicts(self) -> Iterator[Cause]:
        if excess := self._excess(counters.SHARED_WAVEFRONTS, counters.IDEAL_WAVEFRONTS):
            slow, fast, wasted = excess
            evidence = f"{self._slow.name} has bank conflicts: its shared memory accesses take {times(slow)} the ideal"
            evidence += f" number of wavefronts, against {_near_one(fast)} for {self._fast.name}"
            yield Cause("bank conflicts", evidence, self._cost(wasted / self._l1_work(), counters.L1_BUSY))

    def _uncoalesced_access(self) -> Iterator[Cause]:
        if excess := self._excess(counters.GLOBAL_SECTORS, counters.IDEAL_SECTORS):
            slow, fast, wasted = excess
            evidence = f"{self._slow.name} has uncoalesced accesses: it touches {times(slow)} the ideal number of"
            evidence += f" sectors in global memory, against {_near_one(fast)} for {self._fast.name}"
            sectors = self._slow.total(counters.GLOBAL_SECTORS, *counters.LOCAL_SECTORS)
            in_l1 = wasted / (sectors + self._slow.total(counters.SHARED_WAVEFRONTS))
            # L1 may absorb the waste, and then the traffic beyond it has other causes.
            beyond = min(wasted / sectors, _removed(*self._both(counters.L2_READ_BYTES, counters.L2_WRITE_BYTES)))
            costs = self._cost(in_l1, counters.L1_BUSY), self._cost(beyond, counters.L2_BUSY, counters.DRAM_BUSY)
            yield Cause("uncoalesced access", evidence, max(costs))

    def _double_precision(self) -> Iterator[Cause]:
        (count, theirs), busy = self._both("ncu_flops_fp64"), self._both(counters.FP64_BUSY)
        if count > 2 * theirs:
            evidence = f"does {number(count)} operations in double precision"
            evidence += f", against {number(theirs) if theirs else 'none'}"
        elif not count and busy[0] >= _PIPE_IN_USE_PCT > 2 * busy[1]:
            evidence = f"computes in double precision: its FP64 pipe is {busy[0]:.0f}% busy, against {busy[1]:.0f}%"
        else:
            return
        # Conversions to and from double go through the special function unit.
        units = (counters.FP64_BUSY,) if theirs else (counters.FP64_BUSY, counters.XU_BUSY)
        cost = self._cost(_removed(count, theirs) or 1, *units)
        yield Cause("double precision", f"{self._slow.name} {evidence} for {self._fast.name}", cost)

    def _divergence(self) -> Iterator[Cause]:
        warps, threads = self._both(counters.WARP_INSTRUCTIONS), self._both(counters.THREAD_INSTRUCTIONS)
        if all(warps) and all(threads) and (fast := threads[1] / warps[1]) >= 1.2 * (slow := threads[0] / warps[0]):
            evidence = f"{self._slow.name} diverges: an instruction runs for {slow:.1f} of a warp's 32 threads"
            evidence += f", against {fast:.1f} for {self._fast.name}"
            yield Cause("divergence", evidence, self._cost(min(1 - slow / fast, _removed(*warps)), *_ARITHMETIC))

    def _parallelism(self) -> Iterator[Cause]:
        """Too few warps in flight. That can only explain as much as the faster arm uses the GPU better."""
        slow, fast = self._slow, self._fast
        occupancy, active = self._both(counters.OCCUPANCY), self._both(counters.SMS_ACTIVE)
        if not (all(occupancy) and all(active) and has_all_units(slow) and has_all_units(fast) and self._busiest_pct):
            return
        in_flight = occupancy[1] * active[1] / (occupancy[0] * active[0])
        gain = min(in_flight, busiest_unit(fast)[1] / self._busiest_pct)
        if in_flight < 1.2 or gain < _SMALLEST_RATIO:
            return
        cost = self._time_ns * (1 - 1 / gain)
        # Warps that finish unevenly also leave few in flight. So the grid or a limit must account for half the ratio.
        needed, allowed = max(1.15, math.sqrt(in_flight)), self._both(counters.THEORETICAL_OCCUPANCY)
        if self._gain_from_the_grid() >= needed:
            grid = f"{_blocks(slow)} for {number(slow.total(counters.SM_COUNT))} SMs"
            evidence = (
                f"{slow.name} has too small a grid to fill the GPU: {grid}, against {_blocks(fast)} for {fast.name}"
            )
            yield Cause("small grid", evidence, cost)
        elif allowed[1] >= needed * allowed[0] > 0 and occupancy[1] > allowed[0] and slow.has("ncu_occupancy_limiter"):
            reached = f"it reaches {occupancy[0]:.0f}%, against {occupancy[1]:.0f}% for {fast.name}"
            yield Cause("occupancy", f"{slow.name} has its occupancy limited by {_limiter(slow)}: {reached}", cost)
        elif active[1] >= 1.3 * active[0]:
            evidence = f"{slow.name} leaves SMs idle: they work for {active[0]:.0f}% of its time"
            yield Cause("idle SMs", f"{evidence}, against {active[1]:.0f}% for {fast.name}", cost)

    def _gain_from_the_grid(self) -> float:
        """How many times more warps the faster arm's grid can keep in flight. More than one wave adds none."""
        blocks, sizes = self._both("ncu_main_blocks"), self._both("ncu_main_threads")
        if not (blocks[0] and sizes[0] and self._slow.has("ncu_main_waves")):
            return 1
        larger, waves = blocks[1] / blocks[0] * max(1, sizes[1] / sizes[0]), self._slow.total("ncu_main_waves")
        # ncu rounds the waves of a few blocks to 0.
        return min(larger, 1 / waves) if waves else larger

    def _traffic(self) -> Iterator[Cause]:
        reads, writes = self._both(counters.L2_READ_BYTES), self._both(counters.L2_WRITE_BYTES)
        in_l2 = _removed(*self._both(counters.L2_READ_BYTES, counters.L2_WRITE_BYTES))
        in_dram, in_l1 = self._both(counters.DRAM_BYTES), self._both(counters.L1_WAVEFRONTS)
        found = [
            (in_dram, "moves {} fewer bytes to and from DRAM", size, self._cost(_removed(*in_dram), counters.DRAM_BUSY))
        ]
        if reads[0] - reads[1] >= writes[0] - writes[1]:
            found.append((reads, "reads {} fewer bytes from L2", size, self._cost(in_l2, counters.L2_BUSY)))
        else:
            found.append((writes, "writes {} fewer bytes to L2", size, self._cost(in_l2, counters.L2_BUSY)))
        found.append(
            (
                in_l1,
                "makes {} fewer accesses to L1 and shared memory",
                number,
                self._cost(_removed(*in_l1), counters.L1_BUSY),
            )
        )
        for (slow, fast), wording, unit, cost in found:
            if slow >= _SMALLEST_RATIO * fast > 0:
                evidence = f"{self._fast.name} {wording.format(times(slow / fast))} ({unit(fast)} against {unit(slow)})"
                yield Cause("memory traffic", evidence, cost)

    def _instructions(self) -> Iterator[Cause]:
        slow, fast = self._both(counters.WARP_INSTRUCTIONS)
        if slow >= _SMALLEST_RATIO * fast > 0:
            counts = f"{number(fast)} against {number(slow)}"
            evidence = f"{self._fast.name} executes {times(slow / fast)} fewer instructions ({counts})"
            yield Cause("instruction count", evidence, self._cost(_removed(slow, fast), *_ARITHMETIC))


def _removed(slow: float, fast: float) -> float:
    return max(0, 1 - fast / slow) if slow else 0


def _near_one(ratio: float) -> str:
    return f"{ratio:.1f}x"


def _blocks(arm: Arm) -> str:
    count = arm.total("ncu_main_blocks")
    return f"{number(count)} block{'s' * (count != 1)} of {number(arm.total('ncu_main_threads'))} threads"


def _limiter(arm: Arm) -> str:
    amounts = {
        "registers": f" ({number(arm.total('ncu_main_registers'))} a thread)",
        "shared memory": f" ({size(arm.total('ncu_main_shared_bytes'))} a block)",
        "block size": f" ({number(arm.total('ncu_main_threads'))} threads)",
    }
    return f"{arm.row['ncu_occupancy_limiter']}{amounts.get(arm.row['ncu_occupancy_limiter'], '')}"
