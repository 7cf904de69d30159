"""The time left, from what each job has finished."""

import pytest

from kernelsweep.present.progress import progress_line, short_progress_line
from kernelsweep.store import layout
from kernelsweep.store.progress import JobProgress, ProgressWriter, progress_of

CHECKED = JobProgress("check", 10, done=10, faulty=2, measured=10, started=1, updated=2, has_ended=True)
TIMING = JobProgress("timing", 100, done=10, measured=10, started=10, updated=110)
IN_BLOCKS = JobProgress("timing", 4, started=10, updated=30, blocks=10, expected_blocks=40)


@pytest.mark.parametrize(
    ("jobs", "now", "ending"),
    [
        ([JobProgress("check", 5)], 0, "check 0/5 done; 0 went wrong; time left not yet known"),
        ([CHECKED, TIMING], 110, "check 10/10, timing 10/100 done; 2 went wrong; about 15 min left"),
        ([CHECKED, TIMING], 950, "about 60 s left"),
        ([CHECKED, TIMING], 1010, "about 10 s left"),
        ([CHECKED, TIMING], 1610, "about 10 min left"),
        ([TIMING, TIMING], 110, "timing 20/200 done; 0 went wrong; about 15 min left"),
        ([TIMING, JobProgress("timing", 1000)], 110, "about 3 h 2 min left"),
        ([TIMING._replace(done=55)], 110, "about 8 min left"),
        ([TIMING, JobProgress("profile", 1)], 110, "about 15 min left before profile"),
    ],
)
def test_each_stage_goes_by_the_cells_that_it_has_measured(jobs, now, ending):
    assert progress_line(jobs, now).endswith(ending)


@pytest.mark.parametrize(
    ("jobs", "now", "ending"),
    [
        ([IN_BLOCKS._replace(blocks=0)], 30, "0 of about 40 blocks; 0 went wrong; time left not yet known"),
        ([IN_BLOCKS], 30, "timing 0/4 done; 10 of about 40 blocks; 0 went wrong; about 60 s left"),
        ([IN_BLOCKS], 31, "about 59 s left"),
        ([IN_BLOCKS, JobProgress("timing", 8)], 30, "10 of about 120 blocks; 0 went wrong; about 4 min left"),
        ([IN_BLOCKS._replace(done=4, has_ended=True), JobProgress("trace", 1)], 30, "10 blocks; 0 went wrong; time"),
    ],
)
def test_blocks_give_the_time_left_before_any_cell_is_done(jobs, now, ending):
    assert ending in progress_line(jobs, now)


def test_a_terminal_gets_only_the_stage_that_is_under_way():
    line = short_progress_line([CHECKED, IN_BLOCKS, JobProgress("trace", 4)], 30)
    assert line == "timing 0/4; 10 of about 40 blocks; about 60 s left before trace; 2 went wrong"


def test_counts_of_blocks_and_cells_share_a_file(tmp_path):
    (tmp_path / layout.JOBS / "timing").mkdir(parents=True)
    writer = ProgressWriter(tmp_path, "timing/a")
    writer.count_blocks(0, 10)
    writer.count("first", "ok")
    writer.count_blocks(9, 1000)
    writer.count("second", "wrong")
    job = progress_of(tmp_path, "timing/a", 3)
    assert (job.done, job.faulty, job.blocks, job.expected_blocks) == (2, 1, 9, 1000)
    (tmp_path / layout.done_file("timing/a")).touch()
    assert progress_of(tmp_path, "timing/a", 3).expected_blocks == 9
