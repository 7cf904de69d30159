"""The registry of timers, which are the values of `timing.timer`."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Timer:
    """One way to get the time of a call."""

    name: str
    # Its class under `kernelsweep`, which only a timing job imports. None where it has no runs of its own.
    instrument: str | None
    # The stage whose runs give the time.
    stage: str = "timing"
    needs_gpu: bool = False
    # The field that a batch program must report for it.
    needs_field: str | None = None
    # Whether it leaves out what the host does, and needs the tracer for that.
    is_gpu_time: bool = False
    times_the_process: bool = False
    # Whether one process can give several named times.
    has_cases: bool = False
    # Where another stage gives the time: that stage's metric, and the tools that two arms must share.
    metric: str = ""
    tools: tuple[str, ...] = ()

    @property
    def gives_verdicts(self) -> bool:
        """Whether its comparisons get a verdict. That needs blocks, which only the timing stage runs."""
        return self.stage == "timing"


TIMERS = {
    timer.name: timer
    for timer in (
        Timer("cupti", "backends.nvidia.cupti.instruments:CuptiTimer", needs_gpu=True, is_gpu_time=True),
        Timer("output", "stages.timers:output_timer", has_cases=True),
        Timer("wall", "stages.timers:WallTimer", times_the_process=True),
        Timer("ncu", None, stage="profile", needs_gpu=True, metric="ncu_time_ns", tools=("gpu", "driver", "ncu")),
        Timer("latency", "stages.timers:LatencyTimer", needs_field="latency_ns"),
    )
}


def source_stage(stage: str, timer: str | None) -> str:
    """The stage whose run gives this stage's result: itself, unless the timer takes its time from another."""
    return TIMERS[timer].stage if timer and stage == "timing" else stage
