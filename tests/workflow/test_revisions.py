"""The axis `revision`: each is built from its own files, and the work tree is never touched."""

import subprocess

import pytest

from kernelsweep.errors import KernelsweepError
from manual import examples
from studies import PATTERN

PROGRAM = """
    #include <stdio.h>
    #include <stdlib.h>
    #include "work.h"
    int main() {
      fprintf(fopen(getenv("STARTS"), "a"), "%d\\n", WORK);
      printf("time: %d us\\n", WORK);
    }
"""


def git(folder, *words):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid", "-c", "protocol.file.allow=always"]
    return subprocess.check_output(["git", *identity, *words], cwd=folder, text=True).strip()


def commit(folder):
    git(folder, "add", "--all")
    git(folder, "commit", "--quiet", "--message", "work")


def branched(project, folder="."):
    """WORK is 100 on main, 200 on the branch, and 50 in the work tree."""
    repository = project.write(f"{folder}/bench.c", PROGRAM).parent
    project.write(f"{folder}/work.h", "#define WORK 100")
    project.write(f"{folder}/.gitignore", "results\n.snakemake\nconfig")
    project.write(f"{folder}/.gitattributes", "work.h export-ignore")
    git(repository, "init", "--quiet", "--initial-branch", "main")
    commit(repository)
    git(repository, "switch", "--quiet", "--create", "topic")
    project.write(f"{folder}/work.h", "#define WORK 200")
    commit(repository)
    project.write(f"{folder}/work.h", "#define WORK 50")
    return repository


def study(revisions=("main", "HEAD", "."), compare=None, **settings):
    kernel = {"device": "cpu", "sources": "bench.c", "build": "cc {sources} -o {out}", "run": "{out}"}
    kernel |= {"timing": {"pattern": PATTERN, "repeats": 1}, **settings}
    experiment = {"matrix": {"kernel": "k", "revision": list(revisions)}, "compare": compare}
    return {"kernels": {"k": kernel}, "experiments": {"e": experiment}}


def times(project, config):
    project.configure(config)
    project.run()
    return [row["time_ns"] and row["time_ns"] / 1000 for row in project.table()]


def snapshot(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    ours = {"results", ".snakemake", "config"}
    return {path: (path.stat().st_mtime_ns, path.read_bytes()) for path in files if not ours & set(path.parts)}


def test_a_branch_is_gated_against_main_and_nothing_is_touched(project):
    branched(project)
    before = snapshot(project.root)
    config = study(compare={"baseline": {"revision": "main"}, "gate": True})
    assert times(project, config) == [100, 200, 50]
    assert [row["verdict"] for row in project.table()] == [None, "slower", "faster"]
    assert project.row(revision="main")["commit"] == git(project.root, "rev-parse", "main")[:12]
    assert project.gate() == 1
    assert "slower: e: kernel=k gpu=cpu revision=HEAD" in project.output
    assert snapshot(project.root) == before

    # The new HEAD has the files that were measured as the work tree.
    commit(project.root)
    assert project.run() == {}
    assert project.gate() == 0
    assert len(list(project.root.glob("results/work/revisions/*"))) == 2
    project.write("work.h", "#define WORK 25")
    assert project.run() == {"25": 11, "100": 11}


def test_a_branch_that_leaves_the_sources_alone_is_an_identical_arm(project):
    branched(project)
    project.write("work.h", "#define WORK 100 // as on main")
    assert times(project, study(["main", "."], compare={"baseline": {"revision": "main"}})) == [100, 100]
    assert "identical arms" in project.row(revision=".")["warning"]


@pytest.mark.parametrize("folder", ["vendor/library", "../library"])
def test_the_repository_is_that_of_the_sources_and_may_build_in_its_tree(project, folder):
    project.write(f"{folder}/Makefile", "bench: bench.c\n\tcc bench.c -o bench")
    repository = branched(project, folder)
    assert times(project, study(sources=folder, cwd=folder, build="make", run="./bench")) == [100, 200, 50]
    assert not (repository / "bench").exists()


def test_a_driver_that_the_revision_lacks_comes_from_the_work_tree(project):
    branched(project)
    project.write("driver.c", PROGRAM)
    assert times(project, study(build="cc driver.c -o {out}")) == [100, 200, 50]


def test_a_program_opens_its_revisions_sources_and_the_projects_other_files(project):
    branched(project)
    project.write("show.sh", "echo time: $(cut -d' ' -f3 work.h) $(cat unit.txt)")
    project.write("unit.txt", "us")
    assert times(project, study(sources=["bench.c", "work.h"], run="sh show.sh")) == [100, 200, 50]


def test_a_submodule_is_at_the_commit_that_the_revision_records(project):
    library = branched(project, "../library")
    git(project.root, "init", "--quiet", "--initial-branch", "main")
    git(project.root, "submodule", "--quiet", "add", "--branch", "main", str(library), "library")
    project.write("driver.c", PROGRAM)
    commit(project.root)
    git(project.root / "library", "switch", "--quiet", "topic")
    assert times(project, study(["main", "."], sources="driver.c", build="cc -Ilibrary {sources} -o {out}")) == [
        100,
        200,
    ]


def test_the_manuals_example_shares_one_build_between_equal_revisions(project):
    project.write("gemm.cu", "")
    branched(project)
    cells = project.plan(*examples("docs/gate.md", "yaml"))
    assert (len(cells), len({plan.build.key for plan in cells}), len({plan.commit for plan in cells})) == (4, 1, 2)


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"revisions": ["mian"]}, "'mian' is not a revision"),
        ({"revisions": ["--help"]}, "'--help' is not a revision"),
        ({"sources": ["bench.c", "new.c"]}, "'new.c' matches no file in commit"),
        ({"sources": "ROOT/bench.c"}, "would be the work tree's at every revision"),
        ({"build": "cc -IROOT {sources} -o {out}"}, "would be the work tree's at every revision"),
        ({"sources": "../outside.c"}, "needs git"),
    ],
)
def test_what_cannot_be_built_from_a_revision_is_refused(project, settings, words):
    branched(project)
    for name in ("new.c", "../outside.c"):
        project.write(name, "")
    filled = {key: v.replace("ROOT", str(project.root)) if isinstance(v, str) else v for key, v in settings.items()}
    with pytest.raises(KernelsweepError, match=words):
        project.plan(study(**filled))
