"""The time that a dry run estimates from earlier jobs."""

from types import SimpleNamespace

import pytest

from kernelsweep.snakemake.dry_run_summary import dry_run_summary
from kernelsweep.store import layout
from kernelsweep.store.durations import note_duration
from kernelsweep.store.jobs import Job


def checks(program, cells, stage="check"):
    runs = [SimpleNamespace(key=n, build=None, command=(program,)) for n in range(cells)]
    return Job(f"{stage}/x", runs=runs)


@pytest.mark.parametrize(
    ("due", "at_once", "expected"),
    [
        ([checks("slow", 2)], 1, "about 20 s, going by"),
        ([checks("fast", 1)], 1, "about 3 s, going by"),
        ([checks("fast", 101)], 1, "about 13 s, going by"),
        ([checks("new", 1)], 1, "about 3 s, going by"),
        ([checks("slow", 2)] * 4, 2, "about 40 s, going by"),
        ([checks("slow", 2), checks("slow", 2, "timing")], 1, "about 20 s, plus timing, with no earlier run"),
        ([checks("slow", 2, "timing")], 1, "There is no estimate"),
    ],
)
def test_it_goes_by_the_newest_jobs_of_the_same_program(tmp_path, due, at_once, expected):
    (tmp_path / layout.WORK).mkdir(parents=True)
    for program, cells, seconds in (("slow", 2, 900), ("slow", 2, 20), ("fast", 100, 10), ("fast", 1, 3)):
        note_duration(tmp_path, checks(program, cells), seconds, cells)
    with (tmp_path / layout.durations_file("check")).open("ab") as file:
        file.write(b'7\n[1, 2, null, 3]\n\xff[0.5, "cut')
    assert expected in dry_run_summary(tmp_path, due, {}, at_once).splitlines()[-1]
