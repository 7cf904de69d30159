"""An axis that reaches no program gets a warning, and no other does."""

import pytest

from kernelsweep.cli.status import run_status
from kernelsweep.config.load import load
from kernelsweep.config.models import Suite
from kernelsweep.model.builds_and_runs import GpuModel
from kernelsweep.plan.cell_plans import CellPlan
from kernelsweep.plan.matrix import Matrix
from kernelsweep.plan.unused_axes import unused_axis_warnings
from projects import REPOSITORY


def warnings(project, matrix, settings=None, experiment=None, **top):
    kernel = {"device": "cpu", "run": "echo {tile}", "vars": {"tile": 4}, **(settings or {})}
    products = [{"kernel": "k", **each} for each in (matrix if isinstance(matrix, list) else [matrix])]
    experiments = {name: {"matrix": products, **(experiment or {})} for name in ("e", "f")}
    kernels = {"k": kernel, "other": {"device": "cpu", "run": "echo {size}", "vars": {"size": 1}}}
    project.configure({"kernels": kernels, "experiments": experiments, **top})
    return warnings_of(load(project.root, [], {})[0], project.root, [GpuModel("any", "any", "sm_90")])


def warnings_of(config, root, gpus):
    cells = Matrix(config, gpus, root).cells()
    return unused_axis_warnings(config, [CellPlan(cell, None, None) for own in cells.values() for cell in own])


@pytest.mark.parametrize("values", [[8, 16], 8])
def test_a_misspelt_axis_is_named_once_with_what_was_meant(project, values):
    assert warnings(project, {"tiel": values}, experiment={"compare": {"baseline": {"tiel": 8}}}) == [
        "nothing uses the axis 'tiel' of the experiments e, f, so it does not change what is measured. "
        "Did you mean 'tile'?"
    ]


def test_a_run_and_status_both_say_so(project):
    (warning,) = warnings(project, {"tiel": [8, 16]})
    project.run("--dry-run")
    assert project.output.count(f"kernelsweep: warning: {warning}\n") == 1
    assert f"Warning: {warning}" in run_status(project.root, [], {}, False)


def test_an_axis_that_only_repeats_cells_is_named(project):
    (warning,) = warnings(project, {"tile": [8, 16], "n": [1, 2]})
    assert warning.endswith("Put {n} into a command, or remove the axis.")


@pytest.mark.parametrize(
    "settings",
    [
        *({key: "echo {n}"} for key in ("run", "prefix", "build", "prime", "cwd", "sources")),
        *({key: {"N": "{n}"}} for key in ("env", "build_env")),
        {"batch": True},
        {"check": {"batch": True}},
        {"check": {"run": "echo {n}"}},
        {"timing": {"file": "{scratch}/{n}"}},
        {"profile": {"extra_args": "--launch-count {n}"}},
        {"profile": {"ncu": "ncu-{n}"}},
    ],
    ids=str,
)
def test_any_setting_may_use_it(project, settings):
    assert warnings(project, {"n": [1, 2]}, settings) == []


@pytest.mark.parametrize(
    "study",
    [
        {"matrix": {"n": {"on": {"env": {"A": 1}}, "off": None}}},
        {"matrix": {"revision": ["main", "HEAD"]}},
        {"matrix": {"kernel": ["k", "other"], "size": [1, 2]}},
        {"matrix": [{"family": "dense"}, {"kernel": "other", "family": "sparse"}]},
        {"matrix": {"arm": ["a", "b"]}, "experiment": {"compare": {"baseline": {"arm": "a"}}}},
        {"matrix": {"n": [1, 2]}, "derived": {"rate": "n / time_ns"}},
        {"matrix": {"n": [1, 2], "flags": "f"}, "flags": {"f": {"env": {"N": "{n}"}}}},
    ],
    ids=str,
)
def test_an_axis_with_another_purpose_gets_no_warning(project, study):
    assert warnings(project, **study) == []


SHIPPED = [REPOSITORY, REPOSITORY / "template", *REPOSITORY.glob("examples/*/"), REPOSITORY / "benchmarks/calibration"]


@pytest.mark.parametrize("root", [root for root in SHIPPED if (root / "config").is_dir()])
def test_no_shipped_study_gets_one(root):
    config = load(root, [], {})[0]
    # Their files are downloaded, and so not here.
    stand_ins = {name: Suite(items={"one": {}}) for name, suite in config.datasets.items() if suite.files}
    experiments = {name: each.model_copy(update={"exclude": []}) for name, each in config.experiments.items()}
    config = config.model_copy(update={"datasets": config.datasets | stand_ins, "experiments": experiments})
    assert warnings_of(config, root, [GpuModel(name, name, "sm_90") for name in config.gpus or ["any"]]) == []
