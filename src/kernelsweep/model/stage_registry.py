"""The registry of stages. The planner, the store, the summary and the commands all take their lists from here.

A stage's worker is `work` in the module of its name under `stages/`, and its rule has that name too.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class Stage:
    """One kind of job that a cell goes through."""

    name: str
    # Part of every key. Raise it when the stage's earlier results would no longer mean the same.
    protocol: int = 1
    # The values of `device` for which it runs where an experiment lists no stages.
    default_for: tuple[str, ...] = ()
    needs_gpu: bool = False
    # Whether its metrics, which cover a whole process, become columns of the summary.
    adds_columns: bool = False
    # The table that has its detailed rows.
    table: str | None = None

    @property
    def status_column(self) -> str:
        return f"{self.name}_status"


# In the order in which they run.
STAGES = {
    stage.name: stage
    for stage in (
        Stage("build"),
        Stage("check", default_for=("cpu", "cuda")),
        Stage("timing", default_for=("cpu", "cuda"), table="samples"),
        Stage("profile", default_for=("cuda",), needs_gpu=True, adds_columns=True, table="launches"),
        Stage("trace", default_for=("cuda",), needs_gpu=True, adds_columns=True, table="activities"),
    )
}
# The stages that start the kernel's program.
RUN_STAGES = tuple(name for name in STAGES if name != "build")
COLUMN_STAGES = tuple(name for name, stage in STAGES.items() if stage.adds_columns)
STATUS_COLUMNS = tuple(stage.status_column for stage in STAGES.values())
# The rule that searches. It runs the stages' jobs itself, and stores its choices as batches of this kind.
TUNE = "tune"
BATCH_KINDS = (*STAGES, TUNE)

STATUSES = ("ok", "wrong", "failed", "timeout", "unsupported", "skipped", "unchecked")
# The statuses that somebody should look into.
FAULTS = ("wrong", "failed", "timeout")


def default_stages(device: str) -> list[str]:
    return [name for name, stage in STAGES.items() if device in stage.default_for]
