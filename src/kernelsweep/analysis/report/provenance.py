"""Where, when and with what a study was measured."""

import json
from collections import Counter
from typing import NamedTuple

from kernelsweep.analysis.views.study import Study
from kernelsweep.grouping import grouped

_TRAITS = {
    **{"gpu_name": "GPU", "gpu_uuid": "GPU UUID", "driver": "Driver", "host": "Host", "cpu": "CPU"},
    **{"ncu_version": "Nsight Compute", "cupti_version": "CUPTI", "commit": "Commit", "timer": "Timer"},
}
_MOST_VALUES = 12


class Origin(NamedTuple):
    label: str
    facts: dict[str, str]


def origins(study: Study) -> list[Origin]:
    """One for each GPU label. A trait with several values gives the rows of each."""
    names = [*_TRAITS, "tools", "measured_at"]
    columns = (study.column("gpu"), *(study.column(study.own(name)) for name in names))
    measured = [row for row in zip(*columns, strict=True) if row[-1]]
    found = []
    for label, rows in grouped(measured, lambda row: row[0]).items():
        _, *traits, tools, moments = zip(*rows, strict=True)
        values = {title: Counter(filter(None, own)) for title, own in zip(_TRAITS.values(), traits, strict=True)}
        for text, count in Counter(filter(None, tools)).items():
            for tool, version in json.loads(text).items():
                values.setdefault(tool, Counter())[version] += count
        facts = {title: _listed(own) for title, own in values.items() if own}
        facts.setdefault("Commit", "none: not measured in a git checkout")
        found.append(
            Origin(label or "", facts | {"Measured": " to ".join(dict.fromkeys((min(moments), max(moments))))})
        )
    return found


def _listed(values: Counter[str]) -> str:
    shown = [
        f"{value} ({count:,} rows)" if len(values) > 1 else value for value, count in values.most_common(_MOST_VALUES)
    ]
    return "; ".join(shown) + f"; and {len(values) - _MOST_VALUES} more" * (len(values) > _MOST_VALUES)
