"""The plan file: every cell with the keys of its results. The summary is made from it and the parts."""

import json
from collections.abc import Iterable
from typing import Any

from kernelsweep import __version__
from kernelsweep.config.scalars import WrittenFloat
from kernelsweep.plan.cell_plans import CellPlan
from kernelsweep.store.index import Index


def manifest(plans: list[CellPlan], batches: Iterable[str]) -> bytes:
    """It lists every batch, so that results copied in from another machine change it too."""
    rows = {plan: row for row, plan in enumerate(plans)}
    content = {"version": __version__, "batches": sorted(batches), "cells": [_entry(plan, rows) for plan in plans]}
    return json.dumps(content, separators=(",", ":")).encode()


def batches_in_use(plans: list[CellPlan], index: Index) -> set[str]:
    keys: set[str | None] = set()
    for plan in plans:
        keys.update(build.key for build in (plan.generator, plan.build) if build)
        keys.update(run.key for run in plan.runs.values())
        keys.update(versus.key for versus in plan.baselines)
    return {table[key].batch for table in (index.newest, index.newest_good_build) for key in keys if key in table}


def _timed_key(plan: CellPlan) -> str | None:
    return plan.timed.key if plan.timed else None


def _entry(plan: CellPlan, rows: dict[CellPlan, int]) -> dict[str, Any]:
    columns = plan.cell.columns()
    return {
        "columns": columns,
        "spellings": {name: value.text for name, value in columns.items() if isinstance(value, WrittenFloat)},
        "stages": plan.cell.stages,
        "generator": plan.generator and plan.generator.key,
        "build": plan.build and plan.build.key,
        "runs": {stage: run.key for stage, run in plan.runs.items()},
        "unavailable": plan.unavailable,
        "can_measure": plan.can_measure,
        "timer": plan.timer,
        "categories": [*plan.cell.settings.trace.categories.items()],
        "commit": plan.commit,
        "baselines": [
            {"label": versus.label, "row": rows[versus.baseline], "key": versus.key, **versus.criterion._asdict()}
            | {"has_equal_key": bool(versus.key) and _timed_key(plan) == _timed_key(versus.baseline)}
            for versus in plan.baselines
        ],
    }
