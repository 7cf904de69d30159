"""The report's "Provenance" section: at which commits, where, when and with what the results were measured."""

import json
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from kernelsweep.grouping import grouped
from kernelsweep.model.commit_labels import split_commits
from kernelsweep.present.views.load_results import Study

_PROPERTIES = {
    **{"gpu_name": "GPU", "gpu_uuid": "GPU UUID", "driver": "Driver", "host": "Host", "cpu": "CPU"},
    **{"ncu_version": "Nsight Compute", "cupti_version": "CUPTI", "timer": "Timer"},
}
_MAX_VALUES = 12


class Machine(NamedTuple):
    """The hardware and tools behind one GPU label."""

    label: str
    facts: dict[str, str]


class Measurements(NamedTuple):
    """The rows that one version of kernelsweep measured at one commit of the user's sources."""

    # Each repository's commit, and whether the sources differed from it. Empty if git tracked none.
    commits: list[tuple[str, bool]]
    version: str | None
    rows: int
    experiments: str
    kernels: str
    period: str


def measurements_of(study: Study) -> list[Measurements]:
    rows = study.own_rows("summary", "commit", "kernelsweep_version", "experiment", "kernel", "measured_at")
    found = []
    for (commit, version), own in grouped((row for row in rows if row[-1]), lambda row: row[:2]).items():
        *_, experiments, kernels, times = zip(*own, strict=True)
        commits = split_commits(commit)
        found.append(Measurements(commits, version, len(own), _named(experiments), _named(kernels), _period(times)))
    return sorted(found, key=lambda each: each.period, reverse=True)


def machines_of(study: Study) -> list[Machine]:
    """The facts of each GPU label. A property with several values lists each with its number of rows."""
    measured = [row for row in study.own_rows("summary", "gpu", *_PROPERTIES, "tools", "measured_at") if row[-1]]
    found = []
    for label, rows in grouped(measured, lambda row: row[0]).items():
        _, *properties, tools, _ = zip(*rows, strict=True)
        titles = _PROPERTIES.values()
        values = {title: Counter(filter(None, own)) for title, own in zip(titles, properties, strict=True)}
        for text, count in Counter(filter(None, tools)).items():
            for tool, version in json.loads(text).items():
                values.setdefault(tool, Counter())[version] += count
        found.append(Machine(label or "", {title: _with_counts(own) for title, own in values.items() if own}))
    return found


def _period(times: tuple[str, ...]) -> str:
    return " to ".join(dict.fromkeys((min(times), max(times))))


def _with_counts(values: Counter[str]) -> str:
    return _named(f"{value} ({count:,} rows)" if len(values) > 1 else value for value, count in values.most_common())


def _named(values: Iterable[str]) -> str:
    names = [*dict.fromkeys(values)]
    return "; ".join(names[:_MAX_VALUES]) + f"; and {len(names) - _MAX_VALUES:,} more" * (len(names) > _MAX_VALUES)
