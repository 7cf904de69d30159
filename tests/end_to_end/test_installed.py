"""Real installs, into a new environment outside the checkout. They fetch packages from pip's index."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from projects import AWKWARD, REPOSITORY, Project, git

MAIN_JOB = ["snakemake", "--cores", "1", "results/summary.parquet"]
OWN_COMMAND = ["kernelsweep", "run", "results/summary.parquet"]
PIP = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"]
PINS = ["--constraint", REPOSITORY / "requirements.txt"]


@pytest.fixture
def clone(tmp_path):
    """The working tree, edits included, as a repository of its own."""
    for name in git(REPOSITORY, "ls-files", "-z", "--cached", "--others", "--exclude-standard").split("\0"):
        if (REPOSITORY / name).is_file():
            (copy := tmp_path / "clone" / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(REPOSITORY / name, copy)
    for words in (["init"], ["add", "--all"], ["commit", "--message", "All"]):
        git(tmp_path / "clone", *words)
    return tmp_path / "clone"


@pytest.fixture(scope="module")
def shared_environment(tmp_path_factory):
    folder = tmp_path_factory.mktemp("installed") / "environment"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
    return folder


@pytest.fixture
def environment(shared_environment):
    """Without kernelsweep. The first install fetches its dependencies, which then stay."""
    yield shared_environment
    subprocess.run([*PIP, "--python", shared_environment, "uninstall", "--yes", "kernelsweep"], check=True)


def as_a_wheel(clone):
    subprocess.run([*PIP, "wheel", "--no-deps", "--wheel-dir", clone / "dist", clone], check=True)
    return next(clone.glob("dist/*.whl"))


def as_a_git_url(clone):
    return f"git+{clone.as_uri()}"


@pytest.mark.xdist_group("installed")
@pytest.mark.parametrize(
    ("source", "first", "second"), [(as_a_wheel, MAIN_JOB, OWN_COMMAND), (as_a_git_url, OWN_COMMAND, MAIN_JOB)]
)
def test_a_new_project_gives_a_verdict_and_a_figure(tmp_path, clone, environment, source, first, second):
    subprocess.run([*PIP, "--python", environment, "install", "--no-compile", *PINS, source(clone)], check=True)
    shutil.rmtree(clone)
    project = Project(tmp_path, name=AWKWARD)
    elsewhere = [folder for folder in project.env["PATH"].split(os.pathsep) if folder != f"{sys.prefix}/bin"]
    project.env["PATH"] = os.pathsep.join([str(environment / "bin"), *elsewhere])
    project.env["ACCESS_TOKEN"] = "not-for-the-results"
    for variable in ("PYTHONPATH", "PYTHONDONTWRITEBYTECODE"):
        project.env.pop(variable, None)

    project.count_starts([environment / "bin/python", "-m", "kernelsweep", "schema"])
    assert project.output == (REPOSITORY / "workflow/schemas/config.schema.json").read_text()
    project.count_starts(["kernelsweep", "init"])
    project.count_starts(first)
    assert {(row["kernel"], row["status"]) for row in project.table()} == {("on_gpu", "skipped"), ("on_host", "ok")}
    assert project.row(kernel="on_host", flags="tiled", n=1024)["verdict"] in ("faster", "slower", "same", "unclear")
    project.count_starts(second)
    assert project.had_nothing_to_do
    project.count_starts([*first[:-1], "--cores", "2"])
    assert (project.root / "results/figures/tiling-speedup.pdf").exists()
    assert (project.root / "results/report.html").exists()
    assert project.stored_with(b"not-for-the-results") == list(tmp_path.rglob("ran")) == []

    (package,) = environment.glob("lib/*/site-packages/kernelsweep")
    for name in git(REPOSITORY, "ls-files", "src/kernelsweep/harness", "src/kernelsweep/backends").splitlines():
        assert (package / Path(name).relative_to("src/kernelsweep")).read_bytes() == (REPOSITORY / name).read_bytes()
