"""Expands each experiment's matrix into cells, and works out the GPU models on its `gpu` axis."""

import itertools
import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from kernelsweep.config import result_columns
from kernelsweep.config.merge_settings import MergedSettings, merge_layers
from kernelsweep.config.models import AxisValue, Config, Experiment, Gpu, Settings
from kernelsweep.errors import ConfigError, KeyPath, suggestion
from kernelsweep.model.axis_values import Scalar, as_text
from kernelsweep.model.builds_and_runs import GpuModel
from kernelsweep.model.stage_registry import default_stages
from kernelsweep.model.timer_registry import source_stage
from kernelsweep.plan.cell import NAMED_AXES, Cell, SuiteMember, selected
from kernelsweep.plan.datasets import members_of

# Keeps a GPU kernel's cells in the summary, as skipped, where no model is known.
NO_GPU = GpuModel(label=None, pattern="(?!)", arch=None)

MAX_CELLS = 2_000_000


class _Combinations(NamedTuple):
    """The legal combinations of one Cartesian product, each with its computed values. They are made on demand."""

    product: dict[str, Sequence[Any]]
    size: int
    values: Iterable[tuple[tuple[Any, ...], dict[str, Scalar]]]


class Matrix:
    """Expands the matrices of a config's experiments into cells."""

    def __init__(self, config: Config, gpus: Sequence[GpuModel], root: Path) -> None:
        self._config = config
        self._gpus = gpus
        self._root = root
        self._members: dict[str, list[SuiteMember]] = {}
        self._merged_settings: dict[tuple[int, ...], MergedSettings] = {}

    def cells(self) -> dict[str, list[Cell]]:
        """The cells of each experiment, by its name."""
        experiments = self._config.experiments
        products = {name: self._combinations(name, experiment) for name, experiment in experiments.items()}
        sized = [(each.size, name, each.product) for name in products for each in products[name]]
        if (total := sum(size for size, _, _ in sized)) > MAX_CELLS:
            _, name, largest = max(sized, key=lambda entry: entry[0])
            factors = " x ".join(f"{len(values):,} {axis}" for axis, values in largest.items() if len(values) > 1)
            problem = f"the config has {total:,} cells, and the limit is {MAX_CELLS:,}. Shorten an axis of {factors}."
            raise ConfigError(("experiments", name, "matrix"), problem)
        return {name: self._expand(name, experiments[name], products[name]) for name in experiments}

    def _combinations(self, name: str, experiment: Experiment) -> list[_Combinations]:
        where = ("experiments", name)
        products = [self._axis_values(each, (*where, "matrix", n)) for n, each in enumerate(experiment.matrix)]
        if not (experiment.where or experiment.computed):
            return [
                _Combinations(each, math.prod(map(len, each.values())), _all_combinations(each)) for each in products
            ]
        # Imported here, so that other configs do not wait for numpy.
        from kernelsweep.plan.legal_combinations import Constraints, LegalCombinations

        constraints = Constraints(name, experiment, products)
        legal = [LegalCombinations(constraints, product) for product in products]
        if not any(each.count for each in legal):
            raise ConfigError((*where, "where"), "leaves no cell. Loosen a condition, or add values to an axis.")
        return [_Combinations(product, each.count, each) for product, each in zip(products, legal, strict=True)]

    def _axis_values(self, product: Mapping[str, list[AxisValue]], where: KeyPath) -> dict[str, Sequence[Any]]:
        """The validated values of each axis in one Cartesian product of a matrix."""
        if len(self._config.experiments[str(where[1])].matrix) == 1:
            where = where[:-1]
        if "kernel" not in product:
            raise ConfigError(where, "every product needs the axis 'kernel'.")
        for axis, values in product.items():
            if axis in NAMED_AXES and any(value.settings for value in values):
                raise ConfigError((*where, axis), "takes a name or a list of names. Settings go in its section.")
            if axis not in NAMED_AXES and (axis in result_columns.COLUMNS or axis in result_columns.PLACEHOLDERS):
                raise ConfigError((*where, axis), "is the name of a column or placeholder. Rename the axis.")

        def named(axis: str, known: Sequence[str]) -> list[str]:
            names = [as_text(value.value) for value in product.get(axis, [])]
            for name in names:
                if name not in known:
                    raise ConfigError((*where, axis), f"unknown {axis} '{name}'. {suggestion(name, known)}")
            return names

        config = self._config
        gpus = named("gpu", [*(gpu.label for gpu in self._gpus if gpu.label), "cpu"])
        items = [item for suite in config.datasets.values() for item in suite.items or ()]
        datasets = named("dataset", [*config.datasets, *items])
        members = [member for name in datasets for member in self._dataset(name, where)]
        for axis in product.keys() & {f"dataset_{name}" for member in members for name in member.attributes}:
            raise ConfigError((*where, axis), "is the column of a dataset's attribute. Rename the axis.")
        return {
            "kernel": named("kernel", list(config.kernels)),
            "dataset": members or [None],
            "gpu": [gpu for gpu in self._gpus if not gpus or gpu.label in gpus] or [None],
            "flags": named("flags", list(config.flags)) or [None],
            **{axis: values for axis, values in product.items() if axis not in NAMED_AXES},
        }

    def _dataset(self, name: str, where: KeyPath) -> list[SuiteMember]:
        """A suite's members, or one item by its own name."""
        suites = self._config.datasets
        if name not in suites:
            owners = [suite for suite in suites if name in (suites[suite].items or ())]
            if len(owners) > 1:
                raise ConfigError((*where, "dataset"), f"'{name}' is an item of {owners}. Name a suite.")
            return [member for member in self._dataset(owners[0], where) if member.name == name]
        if name not in self._members:
            self._members[name] = members_of(name, suites[name], self._root)
        return self._members[name]

    def _expand(self, name: str, experiment: Experiment, products: list[_Combinations]) -> list[Cell]:
        where = ("experiments", name)
        union: dict[tuple[object, ...], Cell] = {}
        for product in products:
            for cell in self._product(name, experiment, product):
                axes = frozenset((axis, as_text(value)) for axis, value in cell.axes.items())
                first = union.setdefault((cell.kernel, cell.member, cell.gpu, cell.flags, axes), cell)
                if first.settings is not cell.settings and vars(first.settings) != vars(cell.settings):
                    raise ConfigError(
                        (*where, "matrix"), f"two products give {cell} different settings. Rename a value."
                    )
        cells = list(union.values())
        excluded: set[Cell] = set()
        for index, selection in enumerate(experiment.exclude):
            excluded.update(selected(cells, selection, (*where, "exclude", *[index] * (len(experiment.exclude) > 1))))
        if len(excluded) == len(cells):
            raise ConfigError((*where, "exclude"), "leaves no cell. Narrow it.")
        return [cell for cell in cells if cell not in excluded]

    def _product(self, name: str, experiment: Experiment, combinations: _Combinations) -> Iterator[Cell]:
        config, free_axes = self._config, list(combinations.product)[len(NAMED_AXES) :]
        for (kernel, member, gpu, flags, *values), computed in combinations.values:
            layers = [config.defaults, config.kernels[kernel], config.flags.get(flags), *(v.settings for v in values)]
            settings = self._merged([layer for layer in layers if layer])
            on_host = settings.common.device == "cpu"
            if gpu is None and not on_host:
                raise ConfigError(("experiments", name, "matrix"), f"'{kernel}' needs device: cpu to run on gpu: cpu.")
            stages = experiment.stages or default_stages(settings.common.device)
            source = source_stage("timing", settings.timing.timer)
            is_timer_only = source != "timing" and source not in stages
            if source != "timing" and {"timing", source} & {*stages}:
                stages = [*dict.fromkeys([*stages, "timing", source])]
            axes = {axis: value.value for axis, value in zip(free_axes, values, strict=True)}
            own_gpu = None if on_host else gpu
            yield Cell(name, kernel, member, own_gpu, flags, axes, settings, stages, is_timer_only, computed)

    def _merged(self, layers: list[Settings]) -> MergedSettings:
        identity = tuple(map(id, layers))
        if identity not in self._merged_settings:
            self._merged_settings[identity] = merge_layers(layers)
        return self._merged_settings[identity]


def _all_combinations(product: Mapping[str, Sequence[Any]]) -> Iterator[tuple[tuple[Any, ...], dict[str, Scalar]]]:
    return zip(itertools.product(*product.values()), itertools.repeat({}))


def gpu_models(declared: Mapping[str, Gpu], known_archs: Mapping[str, str]) -> list[GpuModel]:
    """The GPU models of a sweep: those declared, or else those on this machine and in the stored results.

    `known_archs` maps the name of each GPU that has been seen to its architecture.
    """
    if not declared:
        return [GpuModel(_label(name), f"^{re.escape(name)}$", arch) for name, arch in sorted(known_archs.items())] or [
            NO_GPU
        ]
    models = []
    for label, gpu in declared.items():
        model = GpuModel(label, gpu.match or re.escape(label), gpu.arch)
        seen = next((arch for name, arch in sorted(known_archs.items()) if model.matches(name)), None)
        models.append(GpuModel(label, model.pattern, gpu.arch or seen, is_declared=True))
    return models


def resources_of(gpu: Gpu, count: int) -> dict[str, Scalar]:
    """The resources to request from a cluster for `count` GPUs. A `gres` that names GPUs already has the count."""
    if "gpu" in str(gpu.resources.get("gres", "")):
        return dict(gpu.resources)
    # Slurm counts a job's GPUs over all its nodes.
    return {"gpu": count, **({"nodes": 1} if count > 1 else {}), **gpu.resources}


def _label(name: str) -> str:
    return "-".join(re.findall("[a-z0-9]+", name.lower().removeprefix("nvidia")))
