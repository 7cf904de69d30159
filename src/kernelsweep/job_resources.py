"""Gives each job its GPU's `resources`. Their names are the user's, so the rules cannot list them."""

from collections import defaultdict
from typing import Any

from kernelsweep.config.scalars import as_text
from kernelsweep.store.jobs import Job


class JobResources:
    def __init__(self, workflow: Any) -> None:
        self._workflow = workflow
        # By stage and resource, each batch's value.
        self._values: dict[tuple[str, str], dict[str, object]] = defaultdict(dict)

    def add(self, job: Job) -> None:
        """Before Snakemake works out the job's resources."""
        resources = self._workflow.get_rule(job.stage).resources
        written = {name: value if type(value) is int else as_text(value) for name, value in job.resources.items()}
        # It turns `mem: 4GB` into mem_mb, and `runtime: 2h` into minutes.
        for name, value in resources.from_mapping(written).unwrapped_items():
            if (job.stage, name) not in self._values:
                resources[name] = _by_batch(self._values[job.stage, name], resources.get(name))
            self._values[job.stage, name][job.batch.partition("/")[2]] = value


def _by_batch(values: dict[str, object], default: Any) -> Any:
    """A job whose GPU does not set it keeps what the profile gives."""

    def value(wildcards: Any, input: Any, attempt: int, threads: int, rulename: str, async_run: Any) -> object:
        if wildcards.batch in values:
            return values[wildcards.batch]
        context = {"input": input, "attempt": attempt, "threads": threads, "rulename": rulename, "async_run": async_run}
        return default.evaluate(wildcards, **context).value

    return value
