"""Creates the plan file, which lists every cell with the keys of its results.

The summary is made by joining it with the stored results' Parquet parts.
"""

import json
import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from kernelsweep import __version__
from kernelsweep.host.shell_lines import shell_line
from kernelsweep.model.axis_values import WrittenFloat
from kernelsweep.plan.baselines import BaselinePair
from kernelsweep.plan.cell_plans import CellPlan
from kernelsweep.plan.tuning.problems import Problem
from kernelsweep.store.index import Index, RecordHeader


def manifest(
    plans: list[CellPlan],
    batches: Iterable[str],
    outdated: Mapping[str, list[int]] = {},
    fingerprint: Mapping[str, str] = {},
) -> bytes:
    """The plan file's content, as JSON.

    It lists every batch, so that results copied in from another machine change it too. What many cells have in common
    is written once, as a "kind"; `store.plan_file` joins cells and kinds again.
    """
    rows, kinds, known, cells = {plan: row for row, plan in enumerate(plans)}, list[object](), dict[object, int](), []
    problems: dict[Problem, int] = {}
    for plan in plans:
        cell, columns = plan.cell, plan.cell.columns()
        baselines = [(pair.label, pair.criterion) for pair in plan.baselines]
        alike = cell.experiment, cell.settings, plan.build, plan.generator, plan.commit, *cell.stages, *baselines
        if (kind := known.get(name := (alike, *columns, None, *plan.runs, *plan.unavailable.items()))) is None:
            kind = known[name] = len(kinds)
            kinds.append(_kind(plan))
        spellings = number_spellings(columns)
        compared = [(rows[v.baseline], v.key, _has_equal_key(plan, v)) for v in plan.baselines]
        keys, reference = [run.key for run in plan.runs.values()], plan.reference and rows[plan.reference[1]]
        entry = [kind, [*columns.values()], spellings, keys, compared, reference, cell.member and cell.member.file]
        if trial := plan.trial:
            problem = problems.setdefault(trial.problem, len(problems))
            entry.append((problem, trial.number, trial.is_winner, plan.final and plan.final.key))
        cells.append(entry)
    content: dict[str, object] = {"version": __version__, "batches": sorted(batches), "kinds": kinds, "cells": cells}
    content |= {"outdated": outdated, "fingerprint": fingerprint, "problems": [*map(_problem, problems)]}
    return json.dumps(content, separators=(",", ":"), check_circular=False).encode()


def number_spellings(columns: Mapping[str, object]) -> dict[str, str]:
    """The config's spelling of each number that Python would print differently, such as 1.10."""
    return {name: value.text for name, value in columns.items() if type(value) is WrittenFloat}


def records_in_use(plans: list[CellPlan], index: Index) -> Iterator[RecordHeader]:
    """The stored records that these cells use."""
    builds = {build.key for plan in plans for build in (plan.generator, plan.build) if build}
    keys = [run.key for plan in plans for run in plan.runs.values()]
    keys += [pair.key for plan in plans for pair in plan.comparisons if pair.key]
    yield from filter(None, map(index.newest.get, [*builds, *keys]))
    yield from filter(None, map(index.newest_good_build.get, builds))


def covered_files(plans: list[CellPlan], root: Path) -> dict[str, str]:
    """The digest of each file that the keys cover, from which `status` tells what was edited since."""
    distinct = {files for plan in plans for user in (plan.build, *plan.runs.values()) if user for files in user.inputs}
    digests = {path: digest for files in distinct for path, digest in files.digests.items()}
    return {os.path.relpath(path, root): digest for path, digest in digests.items()}


def _has_equal_key(plan: CellPlan, pair: BaselinePair) -> bool:
    return bool(pair.key and (own := plan.timed) and (other := pair.baseline.timed) and own.key == other.key)


def _problem(problem: Problem) -> dict[str, Any]:
    sizes = {"size": len(problem.cells), "budget": problem.budget}
    return {"name": problem.name, "over": problem.tune.over, **sizes, **problem.criterion._asdict()}


def _kind(plan: CellPlan) -> dict[str, Any]:
    """The part of a cell's entry that many cells share."""
    return {
        "columns": [*plan.cell.columns()],
        "axes": [*plan.cell.axes],
        "computed": [*plan.cell.computed],
        "commands": _commands(plan),
        "reference": plan.reference and plan.reference[0],
        "stages": plan.cell.stages,
        "generator": plan.generator and plan.generator.key,
        "build": plan.build and plan.build.key,
        "runs": [*plan.runs],
        "unavailable": plan.unavailable,
        "can_measure": plan.can_measure,
        "timer": plan.timer,
        "categories": [*plan.cell.settings.trace.categories.items()],
        "metrics": plan.cell.settings.profile.metrics,
        "region_kernel": plan.cell.settings.timing.region.kernel,
        "commit": plan.commit,
        "baselines": [{"label": pair.label, **pair.criterion._asdict()} for pair in plan.baselines],
    }


def _commands(plan: CellPlan) -> list[tuple[str, str]]:
    """The cell's commands as shell lines, each with its stage."""
    builds = [build for build in (plan.generator, plan.build) if build]
    built = [("build", shell_line(each.env, words, each.private_cwd)) for each in builds for words in each.commands]
    return built + [
        (stage, shell_line(run.env, (*run.prefix, *run.command), run.cwd)) for stage, run in plan.runs.items()
    ]
