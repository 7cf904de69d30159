"""The manual's examples work, and its reference is whole."""

import re

import pytest

from kernelsweep.analysis.columns import SUMMARY
from kernelsweep.config.schema import config_schema
from manual import examples
from projects import REPOSITORY


def test_the_readmes_config_is_short_and_plans_all_stages(project):
    (config,) = examples("README.md", "yaml")
    project.write("gemm.cu", "")
    assert len(config.splitlines()) < 25
    assert [list(cell.runs) for cell in project.plan(config)] == [["check", "timing", "profile", "trace"]] * 4


def test_the_harness_example_is_checked_and_timed(project):
    project.write("twice.cpp", *examples("docs/harness.md", "cpp"))
    project.configure(*examples("docs/harness.md", "yaml"))
    project.kernelsweep("run")
    rows = project.table()
    assert [(row["check_status"], row["timing_status"], row["n"]) for row in rows] == [
        ("ok", "ok", 1000),
        ("ok", "ok", 100_000),
    ]


def test_the_config_pages_examples_make_a_study(project):
    project.write("data/0.9/conv.smtx", "")
    kernels = "kernels: {dense: {run: ./dense}, sparse: {run: ./sparse}}\n"
    assert len(project.plan(kernels + "".join(examples("docs/config.md", "yaml")))) == 5


@pytest.mark.parametrize(
    ("page", "names"),
    [
        ("config.md", {key for model in config_schema()["$defs"].values() for key in model["properties"]}),
        ("results.md", set(SUMMARY)),
    ],
)
def test_every_key_and_column_is_described(page, names):
    assert names - set(re.findall(r"\w+", (REPOSITORY / "docs" / page).read_text())) == set()
