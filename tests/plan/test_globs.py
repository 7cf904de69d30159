"""`**` matches what `glob` matches, and ends where links form a loop."""

import glob
import itertools
import os

import pytest

from kernelsweep.errors import KernelsweepError
from kernelsweep.plan.deps import project_files
from kernelsweep.plan.deps.project_files import matching_paths


def study(files="data/x.bin", sources="data/x.bin"):
    return {
        "datasets": {"d": {"files": files}},
        "kernels": {"k": {"device": "cpu", "run": "cat {sources}", "sources": sources}},
        "experiments": {"e": {"matrix": {"kernel": "k", "dataset": "d"}}},
    }


def link(project, **targets):
    for name, target in targets.items():
        (project.root / "data" / name).symlink_to(target)


def test_without_a_loop_it_matches_what_glob_does(project):
    for name in ("x.bin", "data/x.bin", "data/.y.bin", "data/.h/x.bin", "data/a/x.bin", "data/a/a/y.c", "o[1]/x.bin"):
        project.write(name, "")
    link(project, again="a", out="../o[1]", file="x.bin", broken="nowhere", itself="itself")
    root = str(project.root)
    steps = ("**", "*", "data", "a", "*.bin", "x.bin", ".*", "", "..", "a**", "missing")
    patterns = ["/".join(each) for length in (1, 2, 3) for each in itertools.product(steps, repeat=length)]
    patterns = [each for each in patterns if not each.startswith(("/", ".."))]
    patterns += [f"{root}/**/*.bin", "./**/a//x.bin", "data/**/a/**/*.c", "data/**/**/"]
    expected = {each: sorted({*glob.glob(each, root_dir=root, recursive=True)}) for each in patterns}
    assert {each: sorted(matching_paths(each, root)) for each in patterns} == expected


@pytest.mark.parametrize("links", [{"a": ".", "b": "."}, {"a": "..", "b": "/"}, {"a": "sub", "b": "."}], ids=str)
def test_with_a_loop_each_file_counts_once_under_its_own_path(project, links):
    for name in ("data/x.bin", "data/sub/y.bin", "beside.bin"):
        project.write(name, "")
    link(project, **links)
    plans = project.plan(study("data/**/*.bin", "data/**/*.bin"))
    assert [plan.cell.member.name for plan in plans] == ["data/sub/y.bin", "data/x.bin"]
    assert [*map(os.path.basename, plans[0].runs["timing"].command[1:])] == ["y.bin", "x.bin"]


def test_folders_that_all_link_to_each_other_count_once(project):
    for one in range(15):
        project.write(f"data/{one}/x.bin", "")
        link(project, **{f"{one}/to{other}": f"../{other}" for other in range(15) if other != one})
    assert {*matching_paths("data/**/*.bin", str(project.root))} == {f"data/{one}/x.bin" for one in range(15)}


@pytest.mark.parametrize("key", ["files", "sources"])
def test_links_that_double_the_paths_at_each_level_are_refused(project, monkeypatch, key):
    monkeypatch.setattr(project_files, "MAX_REPEATED_FOLDERS", 1000)
    project.write("data/x.bin", "")
    for level in range(30):
        project.write(f"data/{level}/x.bin", "")
        link(project, **{f"{level}/{name}": f"../{level + 1}" for name in "ab"})
    with pytest.raises(KernelsweepError, match=rf"{key}: links lead 'data/\*\*/\*\.bin' to the same folders"):
        project.plan(study(**{key: "data/**/*.bin"}))
