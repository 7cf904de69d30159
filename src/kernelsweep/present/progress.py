"""Puts the progress of a running sweep into words: cells and blocks done, failures so far, and time left."""

from collections.abc import Sequence

from kernelsweep.grouping import grouped
from kernelsweep.model.stage_registry import TUNE
from kernelsweep.store.progress import JobProgress

_Stages = dict[str, list[JobProgress]]


def progress_line(jobs: Sequence[JobProgress], now: float) -> str:
    """The progress of every stage and the time left, for a log and for `status`."""
    return f"{work_done(jobs)}; {_time_left(grouped(jobs, lambda job: job.stage), now)}"


def work_done(jobs: Sequence[JobProgress]) -> str:
    cells = _cell_counts(grouped(jobs, lambda job: job.stage))
    return "; ".join(filter(None, [f"{cells} done", _block_count(jobs), _went_wrong(jobs)]))


def short_progress_line(jobs: Sequence[JobProgress], now: float) -> str:
    """The progress of the stages that are under way, to fit a terminal's line. Some job must be unfinished."""
    stages = grouped(jobs, lambda job: job.stage)
    unfinished = {stage: own for stage, own in stages.items() if not all(job.has_ended for job in own)}
    begun = {stage: own for stage, own in unfinished.items() if any(job.started for job in own)}
    shown = begun or dict([*unfinished.items()][:1])
    blocks = _block_count([job for own in shown.values() for job in own])
    faults = _went_wrong(jobs) if any(job.faulty for job in jobs) else ""
    return "; ".join(filter(None, [_cell_counts(shown), blocks, _time_left(stages, now), faults]))


def format_duration(seconds: float) -> str:
    if seconds < 90:
        return f"{max(1, round(seconds))} s"
    hours, minutes = divmod(round(seconds / 60), 60)
    return f"{hours} h {minutes} min" if hours else f"{minutes} min"


def format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def _cell_counts(stages: _Stages) -> str:
    return ", ".join(
        f"{stage} {sum(job.done for job in own):,}/{sum(job.size for job in own):,}" for stage, own in stages.items()
    )


def _went_wrong(jobs: Sequence[JobProgress]) -> str:
    return f"{sum(job.faulty for job in jobs):,} went wrong"


def _block_count(jobs: Sequence[JobProgress]) -> str:
    """The blocks done and expected, in words. Empty until a job has said how many it expects."""
    if not (counting := [job for job in jobs if job.expected_blocks]):
        return ""
    done, expected = sum(job.blocks for job in counting), sum(job.expected_blocks for job in counting)
    own = [job for job in jobs if job.stage == counting[0].stage]
    if all(job.has_ended for job in own):
        return format_count(done, "block")
    # A job that has not started is taken to need as many for each cell as the others.
    waiting = sum(job.size for job in own if not job.expected_blocks and not job.has_ended)
    return f"{done:,} of about {expected + round(waiting * expected / sum(job.size for job in counting)):,} blocks"


def _time_left(stages: _Stages, now: float) -> str:
    """The estimated time left, in words. Stages differ a hundredfold in cost, so each is estimated separately."""
    left = {stage: _seconds_left(jobs, now) for stage, jobs in stages.items()}
    running = sum(job.started is not None and not job.has_ended for jobs in stages.values() for job in jobs)
    seconds = sum(filter(None, left.values())) / max(1, running)
    unknown = [stage for stage, each in left.items() if each is None]
    if not unknown:
        return f"about {format_duration(seconds)} left"
    return f"about {format_duration(seconds)} left before {unknown[0]}" if seconds else "time left not yet known"


def _seconds_left(jobs: Sequence[JobProgress], now: float) -> float | None:
    """The seconds of work left in one stage's jobs; None until one of its blocks or cells has been measured."""
    if all(job.done >= job.size for job in jobs):
        # A search's final round comes after its last cell.
        return None if any(job.stage == TUNE and not job.has_ended for job in jobs) else 0
    if not (measured := sum(map(_cells_measured, jobs))):
        return None
    seconds_per_cell = sum(job.seconds for job in jobs if _cells_measured(job)) / measured
    return sum(_seconds_left_in(job, seconds_per_cell, now) for job in jobs if job.done < job.size)


def _cells_measured(job: JobProgress) -> float:
    """How many cells' worth a job has measured. The cells of a comparison finish only with its last block."""
    return job.size * job.blocks / job.expected_blocks if job.blocks else job.measured


def _seconds_left_in(job: JobProgress, seconds_per_cell: float, now: float) -> float:
    if job.blocks:
        seconds_per_step, steps = job.seconds / job.blocks, job.expected_blocks - job.blocks
    else:
        seconds_per_step, steps = seconds_per_cell, job.size - job.done
    # A batch's cells finish together, so the time since the last did has already gone into the next.
    spent = max(0, now - job.updated) if job.started else 0
    # A job that is overdue is taken to need as long again.
    return max(abs(seconds_per_step * steps - spent), seconds_per_step)
