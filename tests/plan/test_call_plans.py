"""How `call` and `preload` are planned."""

import pytest

from kernelsweep.errors import KernelsweepError
from kernelsweep.plan.sweep import plan_sweep
from kernelsweep.plan.unused_axes import unused_axis_warnings
from kernelsweep.runner.fork_servers import can_fork_together


def plan(project, kernels, matrix=None, **more):
    project.write("f.py", "import numpy, missing_package\nimport helper\ndef f(x, rows): ...\n")
    project.write("helper.py", "import os\n")
    experiment = {"matrix": {"kernel": [*kernels], **(matrix or {})}, **more.pop("experiment", {})}
    defaults = {"device": "cpu", **more.pop("defaults", {})}
    return project.plan({"defaults": defaults, "kernels": kernels, "experiments": {"e": experiment}})


def test_a_call_is_a_checked_batch_program_whose_key_covers_its_imports(project):
    kernels = {"a": {"call": "f.py:f", "reference": "helper:g"}, "b": {"call": "f.py:f"}}
    checked, unchecked = plan(project, kernels, {"rows": 3})
    assert ([*checked.runs], [*unchecked.runs], checked.unavailable) == (["check", "timing"], ["timing"], {})
    run = checked.runs["timing"]
    assert (run.params, run.preload.optional_modules) == ({"rows": 3}, ("numpy", "numpy.random"))
    assert {str(project.root / name) for name in ("f.py", "helper.py")} <= run.files.digests.keys()
    assert [tool.name for tool in run.tools if tool.python] == ["missing_package", "numpy"]


def test_every_setting_of_a_call_is_in_the_keys_of_all_its_stages(project):
    changes = [
        *({}, {"call": "f.py:g"}, {"inputs": "f.py:g"}, {"reference": "f.py:g"}, {"init": "f.py:g"}, {"mutates": 0}),
        *({"backward": True}, {"backward": "only"}, {"check": {"rtol": 0.1}}, {"check": {"atol": 0}}),
        *({"python": "python"}, {"preload": False}, {"preload": "json"}),
    ]
    plans = plan(
        project, {f"k{n}": each for n, each in enumerate(changes)}, defaults={"call": "f.py:f", "reference": "f.py:f"}
    )
    assert len({run.key for each in plans for run in each.runs.values()}) == 2 * len(changes)


def test_of_call_and_run_the_later_layer_counts(project):
    kernels = {"function": {"check": {"run": "true", "exit_code": True}}, "program": {"run": "true"}}
    function, program = plan(project, kernels, defaults={"call": "f.py:f", "reference": "f.py:f"})
    assert (function.runs["timing"].is_a_call, function.runs["check"].command) == (True, ("true",))
    assert ([*program.runs], program.runs["timing"].params, program.runs["timing"].preload) == (["timing"], None, None)


@pytest.mark.parametrize(
    ("kernel", "expected"),
    [
        ({"call": "f.py"}, "kernels.k.call: expected FILE:NAME"),
        ({"call": "ff.py:f"}, "kernels.k.call: there is no file ff.py.*Did you mean 'f.py'"),
        ({"call": "f.py:f", "inputs": "f.py:{nothing}"}, "kernels.k.inputs: the placeholder"),
        ({"call": "f.py:f", "run": "true"}, "only one of call and run"),
        ({"call": "f.py:f", "check": {}}, "could not fail. Give the kernel a `reference`"),
        ({"call": "f.py:f", "check": {"rtol": 0.1}}, "a tolerance needs `call` and `reference`"),
        ({"call": "f.py:f", "backward": "both"}, "expected true, false or only"),
        ({"call": "f.py:f", "mutates": [-1]}, "kernels.k.mutates"),
        ({"call": "f.py:f", "timing": {"timer": "wall"}}, "would time the whole interpreter"),
        ({"run": "python3 f.py", "preload": "f.py/x"}, "modules' names"),
        ({"run": "python3 -I f.py", "preload": "numpy"}, "kernels.k.preload: only a command such as"),
        ({"run": "python3 f.py", "prefix": "nice", "preload": "numpy"}, "with no prefix"),
    ],
)
def test_mistakes_are_named(project, kernel, expected):
    with pytest.raises(KernelsweepError, match=expected):
        plan(project, {"k": kernel})


@pytest.mark.parametrize(
    ("own", "helper", "is_preloaded"),
    [
        ("import os, numpy\nos.environ['A'] = '1'", "", True),
        ("import os\nif True:\n    os.environ['A'] = '1'\nimport helper", "import numpy", False),
        ("import helper, numpy", "import os\nos.environ.setdefault('A', '1')", False),
        ("import helper, numpy", "import os\nA = os.environ['A']\ndef f():\n    os.environ['A'] = '1'", True),
        ("import json", "", False),
    ],
)
def test_libraries_are_not_preloaded_ahead_of_a_variable_that_the_code_sets(project, own, helper, is_preloaded):
    project.write("own.py", own)
    project.write("helper.py", helper)
    (cell,) = project.plan("kernels: {k: {device: cpu, call: 'own.py:f'}}\nexperiments: {e: {matrix: {kernel: k}}}")
    assert bool(cell.runs["timing"].preload) == is_preloaded


@pytest.mark.parametrize("axis", ["colums", "cache"])
def test_an_axis_that_no_function_names_gets_a_warning(project, axis):
    plan(project, {"k": {"call": "f.py:f"}}, {"rows": [1, 2], axis: [1, 2]})
    sweep = plan_sweep(project.root)
    (warning,) = unused_axis_warnings(sweep.config, sweep.cells)
    assert f"'{axis}'" in warning


def test_arms_are_forked_only_if_all_can_be_and_on_the_host_only_from_one_parent(project):
    kernels = {"a": {}, "b": {"call": "f.py:g"}, "fresh": {"preload": False}, "other": {"env": {"THREADS": 1}}}
    a, b, fresh, other = (each.runs["timing"] for each in plan(project, kernels, defaults={"call": "f.py:f"}))
    assert [can_fork_together([a, each]) for each in (b, fresh, other)] == [True, False, False]


def test_a_wall_time_without_the_imports_is_not_compared_with_one_that_has_them(project):
    kernels = {"a": {"run": "python3 f.py"}, "b": {"run": "python3 f.py", "preload": "numpy"}}
    with pytest.raises(KernelsweepError, match="timed by wall with numpy preloaded and its baseline by wall"):
        plan(project, kernels, experiment={"compare": {"baseline": {"kernel": "a"}}})
