"""Both arms of a comparison have the same places in their processes, at little more cost than two processes."""

import itertools
from collections import Counter
from random import Random
from types import SimpleNamespace

import pytest

from kernelsweep.stages.timing_order import Arm, BlockLayout, Pair

BLOCKS = 3000


def arm(key, program):
    return Arm(SimpleNamespace(key=key, process=program, gpu=None))


def study(baselines, rivals):
    """`rivals` has the program of each rival of every baseline. The baselines' own is "a"."""
    return [
        Pair(None, arm(f"r{size}.{number}", program), baseline)
        for size, baseline in enumerate(arm(f"b{size}", "a") for size in range(baselines))
        for number, program in enumerate(rivals)
    ]


def layouts(pairs, count, decided=()):
    random = Random(0)
    return [BlockLayout(pairs, decided, [], random) for _ in range(count)]


def earlier(layout, slot):
    (process,) = [slots for slots in layout.processes if slot in slots]
    assert len({each.arm.run.process for each in process}) == 1
    return [each.arm.run.key for each in process[: process.index(slot)]]


def distance(one, other):
    return (Counter(one) - Counter(other)).total() / len(one)


@pytest.mark.parametrize(("baselines", "rivals"), [(1, "a"), (1, "aa"), (1, "a" * 10), (3, "a"), (3, "aaaa")])
def test_in_one_program_both_arms_have_the_same_positions_and_predecessors(baselines, rivals):
    pair = (pairs := study(baselines, rivals))[0]
    drawn = layouts(pairs, BLOCKS)
    cell, baseline = ([earlier(layout, layout.slots[pair][side]) for layout in drawn] for side in (0, 1))
    assert [*map(len, cell)] == [*map(len, baseline)]
    assert distance(*([tuple(keys[-1:]) for keys in side] for side in (cell, baseline))) < 0.06
    assert not any({*layout.slots[pair]} <= {*process} for layout in drawn for process in layout.processes)


@pytest.mark.parametrize(("baselines", "rivals"), [(1, "b" * 10), (5, "b"), (4, "bbb"), (4, "bbcd"), (3, "abb")])
def test_in_two_programs_both_arms_have_the_same_position_after_the_same_sizes(baselines, rivals):
    pairs = study(baselines, rivals)
    positions = set()
    for layout in layouts(pairs, 50):
        for pair in (pair for pair in pairs if pair.cell.run.process != "a"):
            cell, baseline = ([key[1] for key in earlier(layout, slot)] for slot in layout.slots[pair])
            assert cell == baseline
            positions |= {len(cell)} if pair is pairs[-1] else set()
    assert len(positions) > 2


@pytest.mark.parametrize("baselines", [1, 2, 7])
def test_a_block_costs_at_most_half_more_than_one_process_for_each_role_and_program(baselines):
    for counts in itertools.product([0, 1, 2, 3, 4, 11], repeat=4):
        rivals = "".join(program * count for program, count in zip("abcd", counts, strict=True))
        (layout,) = layouts(study(baselines, rivals), 1)
        # Rivals in the baseline's own program need other runs of it than those in other programs do.
        allowed = 2 if "a" in rivals and {*rivals} != {"a"} else 1.5
        assert len(layout.processes) <= allowed * (1 + len(set(rivals))), rivals
        assert sum(map(len, layout.processes)) <= allowed * baselines * (1 + len(rivals)), rivals


def test_decided_cells_keep_several_programs_in_step_with_one_baseline_process():
    pairs = study(8, "bcdef")
    decided = pairs[::6]
    (layout,) = layouts([pair for pair in pairs if pair not in decided], 1, decided)
    assert [*map(len, layout.processes)] == [8] * 6


def test_a_rival_of_a_program_that_takes_one_cell_runs_alone_too():
    baseline = arm("b", None)
    (layout,) = layouts([Pair(None, arm(f"r{number}", "a"), baseline) for number in range(4)], 1)
    assert [*map(len, layout.processes)] == [1] * 5


def test_a_run_that_is_compared_with_itself_gets_two_slots():
    pair = Pair(None, arm("same", "a"), arm("same", "a"))
    (layout,) = layouts([pair], 1)
    assert [slot.arm for slot in layout.slots[pair]] == [pair.cell, pair.baseline]
    assert len(layout.processes) == 2
