"""The column `commit` names the commit of the sources that were measured, and is dirty if that lacks any."""

import pytest

from kernelsweep.plan.sweep import plan_sweep
from projects import git


def commit(folder, *paths):
    git(folder, "init", "--quiet")
    git(folder, "add", *paths)
    git(folder, "commit", "--quiet", "--message", f"In {folder.name}")
    return git(folder, "rev-parse", "HEAD")[:12]


def commit_of(project, run="sh kernel.sh"):
    experiments = {"e": {"matrix": {"kernel": "k"}, "stages": "timing"}}
    project.configure({"kernels": {"k": {"device": "cpu", "run": run}}, "experiments": experiments})
    (found,) = {job.commit for job in plan_sweep(project.root).jobs.values()}
    return found


def test_changed_and_untracked_sources_are_dirty_but_other_new_files_are_not(project):
    project.write("kernel.sh", "true")
    head = commit(project.root, "kernel.sh")
    project.write("notes.txt", "Not a source")
    project.write("new.sh", "true")
    assert commit_of(project) == head
    assert commit_of(project, "sh kernel.sh new.sh") == f"{head}-dirty"
    assert commit_of(project, "sh kernel.sh notes.txt") == f"{head}-dirty"
    project.write("kernel.sh", "false")
    assert commit_of(project) == f"{head}-dirty"


@pytest.mark.parametrize(("ignored", "mark"), [("input.bin", ""), ("generated.sh", "-dirty")])
def test_an_ignored_program_is_dirty_and_ignored_data_is_not(project, ignored, mark):
    for name, text in {"kernel.sh": "true", ".gitignore": ignored, ignored: "true"}.items():
        project.write(name, text)
    head = commit(project.root, ".")
    assert commit_of(project, f"sh kernel.sh {ignored}") == head + mark


@pytest.mark.parametrize("ignores", ["*/", ""])
def test_a_repository_that_only_surrounds_the_project_is_not_named(project, tmp_path, ignores):
    (tmp_path / ".gitignore").write_text(ignores)
    commit(tmp_path, ".gitignore")
    project.write("kernel.sh", "true")
    assert commit_of(project) is None


def test_sources_in_another_repository_have_that_ones_commit(project):
    project.write("library/kernel.sh", "true")
    project.write("driver.sh", "true")
    inner, outer = commit(project.root / "library", "."), commit(project.root, "driver.sh")
    assert commit_of(project, "sh library/kernel.sh") == f"library@{inner}"
    project.write("library/kernel.sh", "false")
    assert commit_of(project, "sh driver.sh library/kernel.sh") == f"{outer}, library@{inner}-dirty"


def test_an_installed_program_has_the_commit_of_the_config(project):
    assert commit_of(project, "sleep 0") is None
    head = commit(project.root, "config")
    assert commit_of(project, "sleep 0") == head
