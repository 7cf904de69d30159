"""Pairs each cell with its baselines, and gives each comparison its significance level and margin."""

from collections import defaultdict
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from kernelsweep.backends.nvidia.ncu.command import ncu_clock
from kernelsweep.config.models import Compare, Config
from kernelsweep.errors import ConfigError, KeyPath
from kernelsweep.host.file_digests import digest_value
from kernelsweep.model.axis_values import Scalar, as_text
from kernelsweep.model.builds_and_runs import Run
from kernelsweep.model.measure_registry import SECONDARY
from kernelsweep.model.timer_registry import TIMERS
from kernelsweep.plan.cell import Cell, selected
from kernelsweep.plan.commands_and_keys import comparison_key
from kernelsweep.stats.verdict_and_stopping_rule import Criterion, gate_share

if TYPE_CHECKING:
    from kernelsweep.plan.cell_plans import CellPlan

ErrorOfCell = Callable[[Cell], ConfigError]


class BaselinePair(NamedTuple):
    """A cell's pairing with one baseline: the comparison's key, and the criterion that decides it."""

    label: str
    baseline: "CellPlan"
    # None on the baseline's own row.
    key: str | None
    criterion: Criterion


def pair_with_baselines(
    config: Config, experiments: dict[str, dict[Cell, "CellPlan"]], missing_sources_error: ErrorOfCell, more_gated: int
) -> float:
    """Fills in each plan's `baselines`, from its experiment's `compare`.

    Returns one comparison's share of the gate's chance of a false alarm. `more_gated` comparisons are planned later.
    """
    gated: list[CellPlan] = []
    for name, plans in experiments.items():
        if compare := config.experiments[name].compare:
            _add_baselines(name, compare, plans, missing_sources_error)
            gated += [plan for plan in plans.values() if compare.gate and plan.baselines]
    share = gate_share(more_gated + sum(bool(pair.key and pair.baseline.timed) for p in gated for pair in p.baselines))
    for plan in gated:
        plan.baselines = [v._replace(criterion=v.criterion._replace(gate_alpha=share)) for v in plan.baselines]
    return share


def criterion_of(compare: Compare) -> Criterion:
    margins = {measure.name: getattr(compare, measure.columns.margin, measure.default_margin) for measure in SECONDARY}
    gated = tuple((name, margin) for name, margin in margins.items() if margin is not None)
    return Criterion(compare.alpha, compare.margin, compare.max_blocks, secondary_margins=gated)


def baselines_of(name: str, compare: Compare) -> Iterator[tuple[str, Mapping[str, Scalar], KeyPath]]:
    """Each baseline's label, values and place in the config."""
    for index, values in enumerate(compare.baseline):
        where: KeyPath = ("experiments", name, "compare", "baseline", *[index] * (len(compare.baseline) > 1))
        yield _label(values), values, where


def add_baseline(
    plan: "CellPlan", baseline: "CellPlan", label: str, criterion: Criterion, where: KeyPath, finals: Sequence[str] = ()
) -> None:
    """Pairs a cell with a baseline. `finals` names the final rounds that they won, so each new one gets new blocks."""
    plan.reference = plan.reference or (label, baseline)
    own, other = plan.timed, baseline.timed
    if own and baseline.is_kernel_missing:
        # Nothing is ever stored under this key.
        plan.baselines.append(BaselinePair(label, baseline, f"no baseline for {own.key}", criterion))
    if not (own and other):
        return
    if clock_of(own) != clock_of(other):
        raise ConfigError(
            where,
            f"[{plan.cell}] is timed by {clock_of(own)} and its baseline by {clock_of(other)}. "
            "Each timer has its own offset, so give both the same timing.timer and settings.",
        )
    key = None if plan is baseline else comparison_key(own, other)
    if key and finals:
        key = digest_value([key, *finals])
    plan.baselines.append(BaselinePair(label, baseline, key, criterion))


def _add_baselines(
    name: str, compare: Compare, plans: dict[Cell, "CellPlan"], missing_sources_error: ErrorOfCell
) -> None:
    criterion, cells = criterion_of(compare), [*plans]
    for label, values, where in baselines_of(name, compare):
        baselines = selected(cells, {axis: [value] for axis, value in values.items()}, where)
        for cell, baseline in match_baselines(cells, baselines, values, where).items():
            if compare.gate and plans[baseline].timed and plans[cell].is_kernel_missing:
                # Otherwise a branch could pass the gate by deleting a source.
                raise missing_sources_error(cell)
            add_baseline(plans[cell], plans[baseline], label, criterion, where)
    timers = (TIMERS[plan.timer] for plan in plans.values() if plan.timer)
    if compare.gate and (timer := next((each for each in timers if not each.gives_verdicts), None)):
        problem = f"the {timer.name} timer gives no verdict, so this gate could not fail. Choose another timing.timer."
        raise ConfigError(("experiments", name, "compare", "gate"), problem)
    if compare.gate and not any(pair.key for plan in plans.values() for pair in plan.baselines):
        problem = "this gate could not fail. It needs the timing stage, and a cell besides the baseline."
        raise ConfigError(("experiments", name, "compare", "gate"), problem)


def _label(values: Mapping[str, Scalar]) -> str:
    if list(values) == ["kernel"]:
        return as_text(values["kernel"])
    return ", ".join(f"{axis}={as_text(value)}" for axis, value in values.items())


def match_baselines(
    cells: Sequence[Cell], baselines: Sequence[Cell], ignored: Container[str], where: KeyPath
) -> dict[Cell, Cell]:
    """Maps each cell to the baseline that equals it on all axes but the `ignored` ones. A baseline maps to itself."""
    # A baseline may lack axes that its cells have, so there is one index for each set of axes.
    by_axes: dict[tuple[str, ...], dict[tuple[object, ...], list[Cell]]] = defaultdict(lambda: defaultdict(list))
    for baseline in baselines:
        position = _position(baseline, ignored)
        by_axes[tuple(position)][tuple(position.values())].append(baseline)

    matched = {baseline: baseline for baseline in baselines}
    for cell in (cell for cell in cells if cell not in matched):
        position = _position(cell, ignored)
        found = [
            baseline
            for axes, index in by_axes.items()
            for baseline in index.get(tuple(position.get(axis) for axis in axes), [])
            # Two arms run side by side: on one GPU, or on it and its host.
            if cell.gpu == baseline.gpu or not (cell.gpu and baseline.gpu)
        ]
        if not found:
            remedy = "Add that cell to the matrix, or give the baseline a value for the axis that differs."
            raise ConfigError(where, f"no baseline has the other values of [{cell}]. {remedy}")
        if len(found) > 1:
            remedy = "Give the baseline a value for the axis that tells them apart."
            raise ConfigError(where, f"[{cell}] has several baselines: [{found[0]}] and [{found[1]}]. {remedy}")
        matched[cell] = found[0]
    return matched


def _position(cell: Cell, ignored: Container[str]) -> dict[str, object]:
    position: dict[str, object] = {"kernel": cell.kernel, "flags": cell.flags, "dataset": cell.member}
    position |= {axis: as_text(value) for axis, value in sorted(cell.axes.items())}
    return {axis: value for axis, value in position.items() if value is not None and axis not in ignored}


def clock_of(run: Run) -> str:
    """Describes what times a run. Both arms of a comparison must have the same description."""
    if run.stage == "profile":
        return ncu_clock(run.options)
    if run.preload and TIMERS[run.options["timer"]].times_the_process:
        modules = ", ".join(run.preload.modules + run.preload.optional_modules)
        return f"{run.options['timer']} with {modules or 'the interpreter'} preloaded"
    return "its own CUPTI log" if "log" in run.options else str(run.options["timer"])
