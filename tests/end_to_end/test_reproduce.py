"""`kernelsweep reproduce` prints scripts that run from another folder, and show what the sweep saw."""

import json
import os
import re
import shutil
import sys
from pathlib import Path

import pytest

from kernelsweep.cli.gate import run_gate
from kernelsweep.cli.status import run_status
from kernelsweep.errors import KernelsweepError
from projects import AWKWARD, Project, git
from reproducing import execute, kept_folder, printed_script, script_of, stored_scripts, tree_of

pytestmark = pytest.mark.xdist_group("reproduce")

VALUE = "a 'b' \"c\" $HOME `id` \\ \x1b[0m\r\nend"
SHOW = """
    import json, os, sys
    open(os.path.join(sys.argv[1], "note"), "w").close()
    names = ("VALUE", "odd-name", "PREFIXED", "INHERITED")
    print(json.dumps([os.getcwd(), os.listdir(sys.argv[2]), sys.argv[3], sys.stdin.read(), *map(os.getenv, names)]))
    open(os.path.join(sys.argv[2], "from_" + os.environ["INHERITED"][:3]), "w").close()
    sys.exit(7)
"""
FUNCTIONS = """
    import numpy, os, time

    def inputs():
        return (numpy.random.rand(8),)

    def right(x):
        return x * 2

    calls = []

    def tires(x):
        calls.append(x)
        time.sleep(float(os.environ["SLOW"]))
        return x * (2 if len(calls) < 5 else 3)
"""
PYTHON = f"{sys.executable} -S"
KERNELS = {
    "shows": {
        "run": f"{PYTHON} ../show.py {{scratch}} {{cache}} {{text}}",
        "cwd": "sub",
        "prefix": "env PREFIXED=yes",
        "prime": "sh -c 'touch {cache}/primed'",
        "vars": {"text": VALUE},
        "env": {"VALUE": VALUE, "odd-name": "odd"},
    },
    "batch": {"run": f"{PYTHON} batcher.py {{cells}}", "batch": True},
    "hangs": {"run": "sh -c 'echo started; sleep 600; true'", "timeout": 0.3},
    "cases": {"run": "printf 'case,time_us\\nsmall,1\\nbig,9\\n'", "timing": {"format": "csv"}},
    "call": {"call": "ops.py:tires", "inputs": "ops.py:inputs", "reference": "ops.py:right", "python": sys.executable},
    "unbuilt": {
        "build": "sh -c 'echo error: $WHY >&2; touch {out}; exit 4'",
        "build_env": {"WHY": "no luck"},
        "run": "{out}",
    },
    "built": {"sources": "tool.sh", "build": "cp {sources} {out}", "run": "sh {out} {dataset.path}"},
    # The first leaves a file beside its sources, and the second has no {out}. Both build and run in a copy.
    "litters": {"build": ["cp tool.sh made.sh", "cp made.sh {out}"], "run": "sh made.sh tool.sh"},
    "private": {"sources": "many", "build": "cp many/0.sh made.sh", "run": "sh made.sh tool.sh"},
    "versioned": {"sources": "version.sh", "build": "cp version.sh {out}", "run": "sh version.sh"},
}
MATRIX = [
    {"kernel": ["shows", "hangs", "cases", "call", "unbuilt", "litters", "private"]},
    {"kernel": "batch", "does": [5, "crash"]},
    {"kernel": "batch", "does": 5, "extra": [1, 2]},
    {"kernel": "built", "dataset": "made"},
    {"kernel": "versioned", "revision": ["HEAD", "."]},
]
DATASETS = {
    "made": {
        "generate": "sh -c 'test {dataset.size} = 1 && echo generated > {out}'",
        "items": {"good": {"size": 1}, "bad": {"size": 2}},
    }
}


@pytest.fixture(scope="module")
def swept(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("reproduce"), name=AWKWARD)
    project.add_program("batcher.py")
    project.write("show.py", SHOW)
    project.write("ops.py", FUNCTIONS)
    project.write("sub/empty", "")
    for name in ("tool.sh", *(f"many/{number}.sh" for number in range(30))):
        project.write(name, 'echo "read: $(head -c 9 "$1")"; exit 5\n')
    project.write("version.sh", "echo committed; exit 6\n")
    for words in (["init"], ["add", "."], ["commit", "-m", "first"]):
        git(project.root, *words)
    project.write("version.sh", "echo edited; exit 6\n")
    defaults = {"device": "cpu", "timing": {"repeats": 1}}
    project.configure(
        {"defaults": defaults, "kernels": KERNELS, "datasets": DATASETS, "experiments": {"e": {"matrix": MATRIX}}}
    )
    project.env |= {"INHERITED": "the sweep's", "TOKEN": "s3cret", "PYTHONPATH": "/s3cret", "SLOW": "0.03"}
    project.run()
    return project


def test_the_summary_has_the_printed_script_of_each_failure_and_nothing_inherited(swept):
    stored = stored_scripts(swept, "kernel", "dataset", "does", "revision")
    assert len(stored) == sum(row["status"] != "ok" for row in swept.table()) == 11
    assert {selection: script_of(swept, selection) for selection in stored} == stored
    assert swept.stored_with(b"s3cret") == []


def test_a_run_gets_its_folder_variables_prefix_scratch_and_a_copy_of_its_cache(swept):
    script, before = script_of(swept, "kernel=shows"), tree_of(swept.root)
    for shell in ("sh", "bash"):
        ran = execute(swept, script, shell, INHERITED="mine", TMPDIR=str(swept.root))
        cwd, cache, *rest = json.loads(ran.stdout)
        assert (ran.returncode, cwd, sorted(cache)) == (7, str(swept.root / "sub"), ["from_the", "primed"])
        assert rest == [VALUE, "", VALUE, "odd", "yes", "mine"]
        assert os.listdir(f"{kept_folder(ran)}/timing/scratch") == ["note"]
        shutil.rmtree(kept_folder(ran))
    assert tree_of(swept.root) == before


def test_a_log_has_the_variables_and_a_script_in_place_of_a_temporary_file(swept):
    row = swept.row(does="crash")
    head, _, script = (swept.root / row["log"]).read_text().partition("--- to run it again\n")
    assert head.endswith("batcher.py {cells}\n")
    assert execute(swept, script).returncode == 3
    assert "$ WHY='no luck' sh -c" in swept.row(kernel="unbuilt")["log_end"]
    assert "$ cd {project}/sub && VALUE=" in swept.row(kernel="shows")["log_end"]


def test_a_batch_program_gets_this_one_cell_and_leaves_nothing_behind(swept):
    before = {*swept.root.parent.glob("kernelsweep-*")}
    swept.starts.write_text("")
    ran = execute(swept, printed_script(swept, "kernel=batch", "does=5", "extra=2"))
    assert (ran.returncode, ran.stderr, swept.starts.read_text()) == (0, "", "timing 5\n")
    assert '"time_ns": [5, 5, 5]' in ran.stdout
    assert {*swept.root.parent.glob("kernelsweep-*")} == before


def test_a_hang_ends_at_its_time_limit(swept):
    ran = execute(swept, script_of(swept, "kernel=hangs"))
    assert (ran.returncode, ran.stdout, ran.stderr) == (124, "started\n", "no result within 0.3 s\n")


def test_a_call_is_wrong_in_the_same_call_with_the_same_inputs(swept):
    ran = execute(swept, script_of(swept, "kernel=call"), SLOW="0")
    reason = swept.row(kernel="call")["reason"]
    assert int(re.search(r"timed call \d+ of (\d+), harness_seed", reason)[1]) < 32
    assert f"timing: {json.loads(ran.stdout[ran.stdout.index('{') :])['reason']}" == reason


@pytest.mark.parametrize(
    ("selection", "code", "made"),
    [
        ("kernel=unbuilt", 4, ""),
        ("kernel=built dataset=bad", 1, None),
        ("kernel=litters", 0, "read"),
        ("kernel=versioned revision=HEAD", 0, "committed"),
        ("kernel=versioned revision=.", 0, "edited"),
    ],
)
def test_a_build_changes_neither_the_project_nor_the_stored_build(swept, selection, code, made):
    script, before = script_of(swept, selection, "build"), tree_of(swept.root)
    ran = execute(swept, script)
    assert (ran.returncode, "error: no luck" in ran.stderr) == (code, code == 4)
    outs = [path.read_text() for path in Path(kept_folder(ran)).glob("results/builds/*/out")]
    assert [made in out for out in outs] == [True] * (made is not None)
    assert tree_of(swept.root) == before


@pytest.mark.parametrize(
    ("selection", "code", "output"),
    [
        ("kernel=built dataset=good", 5, "read: generated\n"),
        ("kernel=litters", 5, 'read: echo "rea\n'),
        ("kernel=private", 5, 'read: echo "rea\n'),
        ("kernel=versioned revision=HEAD", 6, "committed\n"),
    ],
)
def test_a_program_runs_with_its_build_which_is_made_again_if_it_is_gone(swept, selection, code, output):
    ran = execute(swept, stored := script_of(swept, selection))
    assert (ran.returncode, ran.stdout, ran.stderr) == (code, output, "")
    hidden = (swept.root / "results/builds").rename(swept.root / "results/hidden")
    try:
        stale, again = execute(swept, stored), execute(swept, script_of(swept, selection))
    finally:
        hidden.rename(swept.root / "results/builds")
    assert (stale.returncode, stale.stdout) == (1, "")
    assert "is gone. In the project's folder, `kernelsweep reproduce` prints" in stale.stderr
    assert (again.returncode, again.stdout) == (code, output)


@pytest.mark.parametrize(
    ("selection", "stage", "message"),
    [
        ("kernel=versioned", None, r"2 cells match. Choose one:\n.*revision=HEAD\n.*revision=\.$"),
        ("", None, r"15 cells match(?s:.*)and 5 more$"),
        ("kernel=batc", None, "Did you mean 'batch'"),
        ("kernel=batch does=crash extra=2", None, r"closest cells are:\n  kernel=batch does=crash\n"),
        ("kernel=cases case=smal", None, "Did you mean 'small'"),
        ("kernel=cases", "build", "has no stage build. Choose from timing"),
        ("kernel=cases", "profile", "has no stage profile"),
    ],
)
def test_a_selection_must_leave_one_cell_that_has_the_stage(swept, selection, stage, message):
    with pytest.raises(KernelsweepError, match=message):
        script_of(swept, selection, stage)


def test_a_case_or_a_cell_that_lacks_an_axis_can_be_selected(swept):
    assert execute(swept, script_of(swept, "kernel=cases case=big")).stdout == "case,time_us\nsmall,1\nbig,9\n"
    assert script_of(swept, "kernel=batch does=5").splitlines()[1].endswith("does=5")


def test_status_and_the_gate_give_commands_that_select_the_failures(swept):
    commands = re.findall("^  kernelsweep reproduce (.*)", run_status(swept.root, [], {}, False), re.MULTILINE)
    assert {script_of(swept, words) for words in commands} == {row["reproduce"] for row in swept.table()} - {None}
    assert "again: kernelsweep reproduce kernel=shows\nThe gate fails" in str(run_gate(swept.root, []))


def test_a_project_that_was_moved_gets_a_script_for_its_new_place(swept, tmp_path):
    moved = Project(tmp_path)
    shutil.copytree(swept.root, moved.root, symlinks=True, dirs_exist_ok=True)
    script = script_of(moved, "kernel=built dataset=good")
    assert str(swept.root.parent) not in script
    assert execute(moved, script).stdout == "read: generated\n"
