"""A time limit's signals reach a job's processes one by one. What a wrapper prints in between is no result."""

import os
import signal
import subprocess
import sys
import time

import pytest

from kernelsweep.plan.sweep import Request, plan_sweep
from kernelsweep.runner import stop_on_signal
from kernelsweep.snakemake.work_files import write_work_files
from kernelsweep.store import layout
from kernelsweep.store.builds import BuildFolder
from kernelsweep.store.index import read_index
from projects import eventually
from studies import PATTERN

# Under LIMIT, cell 2's child is signalled well after cell 1 has ended. The script goes on, and prints a wrong time.
WRAPPER = f"""
    echo "$1" >> "$STARTS"
    [ "$LIMIT" ] && case $1 in
        2) sh -c 'sleep {stop_on_signal.SECONDS + 0.3}; kill -TERM $$'; echo "time: 999 us"; exit ;;
        3) exec sleep 600 ;;
    esac
    echo "time: $1 us"
"""
# Stands in for the process of a sweep, and ends with its input.
SWEEP = """
import pathlib, sys
from kernelsweep.runner.stop_on_signal import SweepLock
SweepLock(pathlib.Path.cwd()).release_at_signal()
print(flush=True)
sys.stdin.read()
"""


def study(project, cells):
    project.forks_jobs = False
    project.write("wrapper.sh", WRAPPER)
    kernel = {"device": "cpu", "run": "sh wrapper.sh {us}", "timing": {"pattern": PATTERN, "repeats": 1}}
    experiment = {"matrix": {"kernel": "k", "us": cells}, "stages": "timing"}
    project.configure({"kernels": {"k": kernel}, "experiments": {"e": experiment}})
    project.starts.write_text("")
    project.env = {name: value for name, value in project.env.items() if not name.startswith(("SLURM", "PBS"))}


def quick_study(project, *cells, build=None):
    """Cell 3 hangs, and the others end at once."""
    study(project, [*cells])
    kernel = {"device": "cpu", "run": "sh wrapper.sh {us}", "check": {"exit_code": True}, "build": build or []}
    experiment = {"matrix": {"kernel": "k", "us": [*cells]}, "stages": "check"}
    project.configure({"kernels": {"k": kernel}, "experiments": {"e": experiment}})


@pytest.fixture
def start(project):
    """Starts the sweep's stand-in, or with a request the first job of its plan."""
    started = []

    def start(request=None):
        words = ["-c", SWEEP]
        if request:
            write_work_files(sweep := plan_sweep(project.root, request), project.root)
            words = ["-m", "kernelsweep.stages", next(iter(sweep.jobs))]
        streams = dict.fromkeys(("stdin", "stdout"), subprocess.PIPE)
        started.append(
            subprocess.Popen([sys.executable, *words], cwd=project.root, env=project.env | {"LIMIT": "1"}, **streams)
        )
        if not request:
            started[-1].stdout.readline()
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.communicate()


def stored(project):
    index = read_index(project.root)
    return [plan.cell.axes["us"] for plan in project.plan() if any(index.record(r.key) for r in plan.runs.values())]


def has_started(project, cell):
    return eventually(lambda: str(cell) in project.starts.read_text().split())


def test_a_sweep_that_is_terminated_as_a_job_ends_keeps_only_what_finished_well_before(project):
    study(project, [1, 2])
    project.env["LIMIT"] = "1"
    with project.sweeping(until=lambda: any(project.root.glob("results/raw/timing/*.jsonl"))) as sweep:
        os.kill(sweep.pid, signal.SIGTERM)
        assert eventually(lambda: not project.processes())
    assert stored(project) == [1]
    del project.env["LIMIT"]
    assert project.run() == {"2": 2}
    assert [row["time_ns"] for row in project.table()] == [1000, 2000]


@pytest.mark.parametrize(
    ("whom", "number", "kept"),
    [("job", signal.SIGTERM, []), ("sweep", signal.SIGTERM, []), ("sweep", signal.SIGINT, [1])],
)
def test_sigterm_takes_back_a_running_jobs_last_results_and_ctrl_c_does_not(project, start, whom, number, kept):
    quick_study(project, 1, 3)
    processes = {"sweep": start(), "job": start(Request())}
    assert has_started(project, 3)
    processes[whom].send_signal(number)
    assert processes["job"].wait(60) == 128 + number
    assert stored(project) == kept


def test_a_build_is_taken_back_by_a_sweep_that_failed_just_before_the_signal(project, start):
    quick_study(project, 1, build="touch {out}")
    sweep, key = start(), project.plan()[0].build.key
    assert start(Request()).wait(60) == 0
    assert BuildFolder(project.root, key).built_with() is not None
    sweep.stdin.close()
    sweep.stdin = None
    time.sleep(0.2)
    sweep.terminate()
    sweep.wait(60)
    assert (read_index(project.root).record(key), BuildFolder(project.root, key).built_with()) == (None, None)


def test_on_a_cluster_even_sigkill_leaves_only_what_finished_well_before(project, start):
    quick_study(project, 1, 2, 3)
    job = start(Request(on_a_cluster=True))
    assert has_started(project, 3)
    job.kill()
    job.wait(60)
    assert stored(project) == [1]


def test_a_clusters_job_that_has_run_its_last_cell_is_still_there_for_the_signal(project, start):
    quick_study(project, 1)
    job = start(Request(on_a_cluster=True))
    assert b" ok" in job.stdout.readline()
    time.sleep(0.5)
    job.terminate()
    assert job.wait(60) == 128 + signal.SIGTERM
    assert stored(project) == []
    assert not [*(project.root / layout.JOBS).glob("*/*.done")]
