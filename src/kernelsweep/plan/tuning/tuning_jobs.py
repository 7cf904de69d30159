"""Creates the jobs of the rule `tune`.

On one machine a single job runs all searches, so that it can keep every compiler away from every timing. For a
cluster, the searches that do not depend on each other are spread over jobs.
"""

import pickle
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from kernelsweep.config.models import Config
from kernelsweep.grouping import grouped, split_into
from kernelsweep.model.builds_and_runs import GpuModel
from kernelsweep.plan.cell import Cell
from kernelsweep.plan.cell_plans import CellPlan
from kernelsweep.plan.machine_capabilities import Machine
from kernelsweep.plan.rerun_decisions import DueWork, Forced
from kernelsweep.plan.tuning.problems import Problem, Side, TunedCells
from kernelsweep.plan.tuning.searches import Searches
from kernelsweep.store.jobs import Job


@dataclass
class TuningTask:
    """What a job needs to plan its own cells. It is the config as the sweep read it, whatever is edited since."""

    config: Config
    config_paths: Sequence[Path]
    tuned: TunedCells
    forced: Forced


def task_of(job: Job) -> TuningTask:
    task: TuningTask = pickle.loads(job.tuning_task)
    return task


def tuning_jobs(
    searches: Searches, due: DueWork, task: TuningTask, machine: Machine, name: Callable[[], str]
) -> Iterator[Job]:
    """The jobs for the searches that have a choice to make or a cell to measure."""
    parts = _independent_parts(searches) if machine.is_cluster else [searches.tuned]
    unfinished = [part for part in parts if _is_due(part, searches, due)]
    for gpu, own in grouped(unfinished, lambda part: _gpu_of([*part.problems, *part.others])).items():
        for chunk in split_into(own, machine.jobs_at_once):
            tuned = TunedCells()
            for part in chunk:
                tuned.add(part)
            sides: list[Side] = [*tuned.problems, *tuned.others]
            samples = [plan for side in sides for plan in searches.samples_of(side)]
            job = Job(name(), gpu=gpu if machine.is_cluster or not _has_several_gpus(sides) else None)
            job.runs = [run for plan in samples for stage, run in plan.runs.items() if stage not in plan.unavailable]
            job.tuning_task = pickle.dumps(TuningTask(task.config, task.config_paths, tuned, task.forced))
            job.cells_to_tune = max(1, _count_cells(tuned, searches, due))
            yield job


def _is_due(part: TunedCells, searches: Searches, due: DueWork) -> bool:
    states = [searches.states[problem] for problem in part.problems]
    return any(state.next_key and state.can_measure for state in states) or bool(_count_cells(part, searches, due))


def _count_cells(part: TunedCells, searches: Searches, due: DueWork) -> int:
    """How many cells are still to be chosen, or have work that is due."""
    states = [state for problem in part.problems if (state := searches.states[problem]).can_measure]
    plans = [*map(searches.others.__getitem__, part.others), *(p for state in states for p in state.plans.values())]
    unchosen = sum(state.problem.budget - len(state.tried) for state in states)
    return unchosen + sum(has_due_work(plan, due) for plan in plans)


def has_due_work(plan: CellPlan, due: DueWork) -> bool:
    works = (plan.generator, plan.build, *plan.runs.values(), *plan.comparisons)
    return any(work.key in due.reasons for work in works if work)


def _independent_parts(searches: Searches) -> list[TunedCells]:
    """The smallest parts that keep every comparison together, and the equal problems of different experiments."""
    tuned = searches.tuned
    owners: dict[Side, Side] = {p.cells[index]: p for p in tuned.problems for index in p.baselines}
    sides: list[Side] = [*tuned.problems, *tuned.others]
    links = [(owners.get(each.arm, each.arm), owners.get(each.baseline, each.baseline)) for each in tuned.pairings]
    equal = grouped(tuned.problems, lambda p: (p.digest, *(r.key for r in searches.samples_of(p)[0].runs.values())))
    links += [(own[0], other) for own in equal.values() for other in own[1:]]
    # A baseline on the host is in one part for each GPU model that it is compared with.
    members: dict[tuple[Side, GpuModel | None], dict[Side, None]] = {}
    for link in links:
        gpu = _gpu_of(link)
        joined = {side: None for end in link for side in members.get((end, gpu), [end])}
        members |= {(side, gpu): joined for side in joined}
    linked = {side for side, _ in members}
    groups = [*{id(each): each for each in members.values()}.values(), *({s: None} for s in sides if s not in linked)]
    pairings = grouped(tuned.pairings, lambda each: owners.get(each.arm, each.arm))
    return [
        TunedCells(
            [side for side in group if isinstance(side, Problem)],
            [side for side in group if isinstance(side, Cell)],
            [each for side in group for each in pairings[side] if owners.get(each.baseline, each.baseline) in group],
        )
        for group in groups
    ]


def _gpus_of(sides: Sequence[Side]) -> list[GpuModel]:
    cells = (side.cells[0] if isinstance(side, Problem) else side for side in sides)
    return [*dict.fromkeys(cell.gpu for cell in cells if cell.gpu)]


def _gpu_of(sides: Sequence[Side]) -> GpuModel | None:
    return next(iter(_gpus_of(sides)), None)


def _has_several_gpus(sides: Sequence[Side]) -> bool:
    return len(_gpus_of(sides)) > 1
