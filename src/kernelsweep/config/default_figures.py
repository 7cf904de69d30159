"""The default figures of an experiment for which the config has none."""

from kernelsweep.config.figure_and_table_models import TUNING_KINDS, Figure, Presentation, file_name_for
from kernelsweep.config.models import Config, Experiment
from kernelsweep.model.axis_values import as_text
from kernelsweep.model.stage_registry import default_stages


def with_default_figures(config: Config) -> Presentation:
    """The config's figures and tables, with default figures for each experiment that has none.

    The results decide how the default figures are laid out.
    """
    figures = dict(config.figures)
    for name, experiment in config.experiments.items():
        if not any(name in (figure.experiment or [name]) for figure in config.figures.values()):
            for ending, keys in _default_figures(config, experiment).items():
                file_name = f"{file_name_for(name)}-{ending}"
                while file_name in figures:
                    file_name += "_"
                figures[file_name] = Figure.model_validate({"experiment": name, **keys})
    return Presentation(derived=config.derived, labels=config.labels, figures=figures, tables=config.tables)


def _default_figures(config: Config, experiment: Experiment) -> dict[str, dict[str, str]]:
    """The keys of an experiment's default figures, by the suffix of each one's name."""
    if experiment.tune:
        return {kind: {"kind": kind} for kind in TUNING_KINDS}
    stages = {*(experiment.stages or default_stages("cuda" if _uses_a_gpu(config, experiment) else "cpu"))}
    defaults = {}
    if "timing" in stages and experiment.compare:
        defaults["speedup"] = {"y": "speedup"}
    if "timing" in stages or "profile" in stages:
        defaults["time"] = {"y": "time_ns" if "timing" in stages else "ncu_time_ns"}
    if "trace" in stages:
        defaults["trace"] = {"kind": "stacked"}
    return defaults


def _uses_a_gpu(config: Config, experiment: Experiment) -> bool:
    names = {as_text(each.value) for product in experiment.matrix for each in product.get("kernel", ())}
    kernels = [kernel for name, kernel in config.kernels.items() if name in names]
    return any((each if "device" in each.model_fields_set else config.defaults).device == "cuda" for each in kernels)
