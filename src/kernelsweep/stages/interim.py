"""Stores a batch's checks as the program reports them, so that a kill does not take a whole process's worth."""

from collections.abc import Mapping

from kernelsweep.stages.outcome import Outcome
from kernelsweep.stages.workspace import Workspace
from kernelsweep.store.work import Run

_IN_DOUBT = "what its batch's process did later put the result in doubt, and it has not yet run again"


class InterimResults:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._stored: dict[Run, tuple[str, str | None]] = {}

    def update(self, outcomes: Mapping[Run, Outcome]) -> None:
        """With all that the running process stands for. What it no longer does is taken back."""
        for run in [run for run in self._stored if run not in outcomes]:
            self._workspace.store_run(run, Outcome("failed", _IN_DOUBT), is_final=False)
            del self._stored[run]
        for run, outcome in outcomes.items():
            if self._stored.get(run) != (outcome.status, outcome.reason):
                self._workspace.store_run(run, outcome)
                self._stored[run] = outcome.status, outcome.reason

    def conclude(self, outcomes: Mapping[Run, Outcome]) -> None:
        self.update(outcomes)
        self._stored.clear()
