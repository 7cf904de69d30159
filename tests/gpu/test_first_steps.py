"""What a newcomer does first: doctor, init, and the README's config."""

import re

import pytest

from manual import examples
from projects import AWKWARD, Project

pytestmark = [pytest.mark.gpu, pytest.mark.xdist_group("gpu")]

STATUSES = [f"{stage}_status" for stage in ("build", "check", "timing", "profile", "trace")]


def test_doctor_finds_that_everything_works(tmp_path):
    project = Project(tmp_path, with_gpu=True)
    project.kernelsweep("doctor")
    assert re.findall(r"^ok +(\S+)", project.output, re.MULTILINE)[-3:] == ["launch", "counters", "trace"]
    assert list(project.root.iterdir()) == []


def test_a_new_project_in_an_awkward_folder_passes_every_stage_and_stores_nothing_inherited(tmp_path):
    project = Project(tmp_path, with_gpu=True, name=AWKWARD)
    project.env["ACCESS_TOKEN"] = "not-for-the-results"
    project.kernelsweep("init")
    project.edit_in_place("config/config.yaml", "kernel: [on_gpu, on_host]", "kernel: on_gpu")
    project.edit_in_place("config/config.yaml", "  on_host:", "    profile: {keep_report: true}\n  on_host:")
    project.kernelsweep("run", "--cores", "4", "results/summary.parquet")
    assert [[row[status] for status in STATUSES] for row in project.table()] == [["ok"] * 5] * 4
    assert project.row(flags="tiled", n=1024)["verdict"] == "faster"
    assert list(project.root.glob("results/raw/reports/*"))
    assert project.stored_with(b"not-for-the-results") == []
    assert list(tmp_path.rglob("ran")) == []


def test_the_readmes_config_gives_a_verdict(tmp_path):
    project = Project(tmp_path, with_gpu=True)
    project.add_example("gemm")
    project.configure(*examples("README.md", "yaml"))
    project.kernelsweep("run")
    row = project.row(flags="tiled", n=1024)
    assert [row[status] for status in STATUSES] == ["ok"] * 5
    assert (row["verdict"], row["calls"], row["shared_memory_bytes"]) == ("faster", 5, 2048)
    assert sorted(path.stem for path in project.root.glob("results/figures/*.pdf")) == [
        f"tiling-{ending}" for ending in ("speedup", "time", "trace")
    ]
    assert "as fast as the baseline plain" in (project.root / "results/report.html").read_text()
