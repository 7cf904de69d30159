"""A small config that stands for a huge one either works or is refused."""

import pytest

from kernelsweep.cli import run
from kernelsweep.config.yaml_document import reject_alias_explosion
from kernelsweep.errors import KernelsweepError

STUDY = """
kernels: {k: {device: cpu, run: 'echo {n}', vars: *m}}
experiments: {e: {matrix: {kernel: k}}}
"""
PLAIN = "x-m: &m {n: 5}\n"


def levels(first, template, width, count):
    lines = [f"x-{n + 1}: &l{n + 1} " + template % ", ".join([f"*l{n}"] * width) for n in range(count)]
    return "\n".join([f"x-0: &l0 {first}", *lines, ""])


MERGES = levels("{n: 5}", "{<<: [%s]}", 4, 20) + "x-m: &m {<<: *l20}"
LISTS = levels("a", "[%s]", 9, 12) + PLAIN


@pytest.mark.parametrize("anchors", [MERGES, LISTS], ids=["merges", "lists"])
def test_in_the_default_config_they_work(project, anchors):
    assert project.plan(anchors + STUDY)[0].runs["timing"].command == ("echo", "5")


@pytest.mark.parametrize(
    ("anchors", "place"),
    [
        (MERGES, "11: x-10"),
        (LISTS, "8: x-7"),
        (levels("a" * 100_000, "[%s]", 9, 5) + PLAIN, "5: x-4"),
        ("x-0: &l0 {a: *l0}\n" + PLAIN, "1: x-0"),
    ],
    ids=["merges", "lists", "long texts", "itself"],
)
def test_they_are_refused_before_snakemake_reads_them(project, monkeypatch, anchors, place):
    monkeypatch.delattr(run.os, "execv")
    path = project.write("other.yaml", anchors + STUDY)
    with pytest.raises(KernelsweepError, match=f"other.yaml:{place}: aliases make over 1,000,000 values"):
        run.run_snakemake(["--configfile", str(path)])


def test_plain_snakemake_refuses_them_too(project):
    project.write("other.yaml", LISTS + STUDY)
    assert project.call(project.snakemake_command("--configfile", "other.yaml")) == 2
    assert "other.yaml:8: x-7: aliases make over 1,000,000 values" in project.output


def test_a_few_aliases_are_not_refused(project):
    assert reject_alias_explosion(project.write("other.yaml", levels("a", "[%s]", 9, 5) + PLAIN + STUDY)) is None


def test_a_long_chain_of_merges_is_told_from_a_loop(project):
    with pytest.raises(KernelsweepError, match="nested over 32 deep"):
        project.plan(levels("{n: 5}", "{<<: [%s]}", 1, 40) + "x-m: &m {<<: *l40}" + STUDY)
