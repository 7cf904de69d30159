"""What `kernelsweep run -n` prints: the cells due in each stage, and their time as earlier jobs suggest it."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from kernelsweep.backends.nvidia.devices import devices_for
from kernelsweep.grouping import grouped
from kernelsweep.model.stage_registry import BATCH_KINDS
from kernelsweep.present.progress import format_count, format_duration
from kernelsweep.store.durations import Duration, gpu_of, programs_of, read_durations
from kernelsweep.store.jobs import Job

# Snakemake's sum, and the rules that only name targets.
_NOT_WORK = ("total", "all", "default", "sweep")


def dry_run_summary(root: Path, jobs: Sequence[Job], job_counts: Mapping[str, int], at_once: int) -> str:
    """Takes the measuring jobs that would run, Snakemake's number of jobs for each rule, and how many run at once."""
    stages = grouped(jobs, lambda job: job.stage)
    seconds = {stage: _stage_seconds(own, read_durations(root, stage), at_once) for stage, own in stages.items()}
    lines = ["A run would do:" if stages else "Nothing would be measured."]
    lines += [_stage_line(stage, own, seconds[stage]) for stage, own in stages.items()]
    if others := {rule: count for rule, count in job_counts.items() if rule not in (*BATCH_KINDS, *_NOT_WORK)}:
        names = (rule + f" ({count:,} jobs)" * (count > 1) for rule, count in others.items())
        lines.append(f"{'Then these' if stages else 'These'} rules would run: {', '.join(names)}.")
    return "\n".join([*lines, _total_line(seconds)] if stages else lines)


def _stage_line(stage: str, jobs: Sequence[Job], seconds: float | None) -> str:
    cells = format_count(sum(job.size for job in jobs), "build" if stage == "build" else "cell")
    gpus = ", ".join(sorted({job.gpu.label for job in jobs if job.gpu and job.gpu.label}))
    estimate = "" if seconds is None else f", about {format_duration(seconds)}"
    return f"  {stage}: {cells} in {format_count(len(jobs), 'job')}{gpus and f' ({gpus})'}{estimate}"


def _total_line(seconds: Mapping[str, float | None]) -> str:
    unknown = [stage for stage, each in seconds.items() if each is None]
    if len(unknown) == len(seconds):
        return "There is no estimate of the time: this project has no earlier run of these stages to go by."
    total = format_duration(sum(filter(None, seconds.values())))
    if unknown:
        return f"Measuring would take about {total}, plus {' and '.join(unknown)}, with no earlier run to go by."
    return f"Measuring would take about {total}, going by this project's earlier runs."


def _stage_seconds(jobs: Sequence[Job], earlier: Sequence[Duration], at_once: int) -> float | None:
    """The time that one stage's jobs would take. None if the stage has never run on one of their devices."""
    total = 0.0
    for gpu, own in grouped(jobs, gpu_of).items():
        if not (on_this_device := [each for each in earlier if each.gpu == gpu]):
            return None
        seconds = [_job_seconds(job, on_this_device) for job in own]
        total += max(*seconds, sum(seconds) / _jobs_side_by_side(own[0], at_once))
    return total


def _job_seconds(job: Job, earlier: Sequence[Duration]) -> float:
    """A job's time, at the pace of the newest jobs of the same programs, or else of any."""
    programs, size = programs_of(job), job.size
    seconds, cells = 0.0, 0
    for each in [each for each in earlier if programs.intersection(each.programs)] or earlier:
        seconds, cells = seconds + each.seconds, cells + each.cells
        # A smaller job alone would overstate the pace, since much of its time goes into starting.
        if cells >= size:
            break
    return seconds / cells * size


def _jobs_side_by_side(job: Job, at_once: int) -> int:
    if job.is_remote:
        return at_once
    if job.tuning_task:
        return 1
    if job.gpu:
        return max(1, min(at_once, len(devices_for(job.gpu)) // max(1, job.gpu_count)))
    return 1 if job.stage == "timing" else at_once
