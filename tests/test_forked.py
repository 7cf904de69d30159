"""The tests' forks behave as new processes do, and give way to one where they could not."""

import subprocess

import pytest

from forked import forked
from projects import KERNELSWEEP

PROGRAM = 'tr "\\0" " " < /proc/$PPID/cmdline | grep -o -e fork_parent -e "-m kernelsweep.stages" >> "$STARTS"'


@pytest.fixture(autouse=True)
def _with_forks(monkeypatch):
    monkeypatch.delenv("KERNELSWEEP_TESTS_FORK", raising=False)


@pytest.mark.parametrize(("forks_jobs", "parent"), [(True, "fork_parent"), (False, "-m kernelsweep.stages")])
def test_jobs_are_forked_unless_the_test_says_otherwise(project, forks_jobs, parent):
    project.write("parent.sh", PROGRAM)
    kernel = {"device": "cpu", "run": "sh parent.sh", "check": {"exit_code": True}}
    project.configure({"kernels": {"k": kernel}, "experiments": {"e": {"matrix": {"kernel": "k"}, "stages": "check"}}})
    project.forks_jobs = forks_jobs
    assert project.run("--until", "check") == {parent: 1}


def test_a_fork_has_the_status_and_the_streams_of_a_new_process(project):
    def outcome(command):
        finished = subprocess.run(command, cwd=project.root, env=project.env, capture_output=True)
        return finished.returncode, finished.stdout, finished.stderr

    project.env.pop("PYTHONUNBUFFERED", None)
    for command in ([*KERNELSWEEP, "--help"], [*KERNELSWEEP, "read", "missing.csv"]):
        assert forked(command) != command
        assert outcome(forked(command)) == outcome(command)


@pytest.mark.parametrize("folder", [".", "elsewhere"])
def test_a_module_that_hides_a_preloaded_one_is_imported(project, folder):
    project.write(f"{folder}/argparse.py", "raise SystemExit(7)")
    project.env["PYTHONPATH"] = f"elsewhere:{project.env.get('PYTHONPATH', 'nowhere')}"
    assert project.call([*KERNELSWEEP, "--help"]) == 7
