"""`kernelsweep run` names a target that an option before it has taken for a value."""

import pytest

from projects import KERNELSWEEP

TARGET = "results/summary.parquet"
CONFIG = "kernels: {k: {device: cpu, run: 'true'}}\nexperiments: {e: {matrix: {kernel: k}}}"


@pytest.mark.parametrize(
    "options",
    [
        ("--config", "x-a=1"),
        ("--resources", "gpu=1"),
        ("--set-threads", "build=1"),
        ("--configfile", "config/config.yaml"),
    ],
)
def test_a_target_belongs_before_an_option_that_takes_many_values(project, options):
    project.configure(CONFIG)
    assert project.call([*KERNELSWEEP, "run", "-n", *options, TARGET]) != 0
    assert (TARGET in project.output, " before " in project.output, "Traceback" in project.output) == (
        True,
        True,
        False,
    )
    assert project.call([*KERNELSWEEP, "run", TARGET, "-n", *options]) == 0, project.output
