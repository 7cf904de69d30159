"""After a kill or a full disk, the bare command goes on, and nothing of the sweep is left running."""

import os
import random
import re
import signal
import tempfile
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from namespaces import entered
from projects import eventually
from studies import PATTERN, batch_study

# A child that has left the session, and a program that has cleared its environment, are the hardest to find.
PROGRAM = """
    #!/bin/sh
    echo "$1 $2" >> "$STARTS"
    [ "$2" = "$FILLS_THE_DISK" ] && { cat /dev/zero > results/filler; exit; }
    [ "$2" = "$HANGS" ] && { (setsid sleep 600 > /dev/null 2>&1 &); exec env -i STARTS="$STARTS" sleep 600; }
    [ "$1" = check ] && [ "$PAUSE" ] && sleep "$PAUSE"
    echo "Results agree, time: $2 us"
"""


def study(project, times, **experiment):
    project.write("bench.sh", PROGRAM, executable=True)
    kernel = {"device": "cpu", "build": "cp bench.sh {out}", "run": "{out} {stage} {us}"}
    kernel |= {"check": {"require": "agree"}, "timing": {"pattern": PATTERN, "repeats": 1}}
    return {"kernels": {"k": kernel}, "experiments": {"e": {"matrix": {"kernel": "k", "us": times}, **experiment}}}


def kill_workers(sweep):
    """Between two jobs, it waits for the next."""
    has_killed = False
    while not has_killed and sweep.poll() is None:
        for process in sweep.children(recursive=True):
            with suppress(psutil.NoSuchProcess):
                if re.search(r"kernelsweep\.stages|scripts/\w+\.py", " ".join(process.cmdline())):
                    has_killed = True
                    process.kill()


KILLS = {
    "SIGKILL to the group": lambda sweep: os.killpg(sweep.pid, signal.SIGKILL),
    "Ctrl-C": lambda sweep: os.killpg(sweep.pid, signal.SIGINT),
    "SIGKILL to Snakemake": lambda sweep: sweep.kill(),
    "SIGKILL to the job": kill_workers,
}


def nothing_is_left(project):
    return eventually(lambda: not project.processes(), 30)


@pytest.mark.parametrize("seed", [1, 2])
def test_kills_at_random_moments_cost_only_what_was_in_flight(project, seed):
    rng, times, started = random.Random(seed), [*range(1, 25)], Counter()
    config = study(project, times, compare={"baseline": {"arm": "a"}})
    config["experiments"]["e"]["matrix"]["arm"] = {"a": {"env": {"ARM": "a"}}, "b": {"env": {"ARM": "b"}}}
    project.configure(config)
    project.env["PAUSE"] = "0.01"

    def after(starts):
        return lambda: project.starts.read_text().count("\n") >= starts

    def once(name):
        return (project.root / "results" / name).exists

    # While the plan is handed over, in the checks, twice in the comparisons, and in parsing or the summary.
    moments = [once("work/lock"), after(rng.randint(5, 30)), after(rng.randint(60, 120)), after(rng.randint(20, 120))]
    moments.append(once(["logs/parse.log", "logs/summary.log"][seed % 2]))
    for moment, way in zip(moments, ["SIGKILL to the group", *rng.sample([*KILLS], 4)], strict=True):
        with project.sweeping(until=moment) as sweep:
            time.sleep(rng.uniform(0, 0.05))
            KILLS[way](sweep)
            assert nothing_is_left(project), way
        started.update(project.starts.read_text().splitlines())
        assert "Traceback" not in project.sweep_log.read_text(), way
    started += project.run()

    rows = project.table()
    assert [(row["status"], row["time_ns"]) for row in rows] == [("ok", us * 1000) for us in times for _ in "ab"]
    assert {(row["verdict"], row["blocks"]) for row in rows if row["arm"] == "b"} == {("same", 10)}
    assert len(project.table("samples")) == len(times) * 30
    assert "damaged" not in project.output
    # Both arms are checked once, and timed in a warm-up and ten blocks.
    again = [start for start, count in started.items() if count > (2 if start.startswith("check") else 22)]
    assert len(again) <= 3
    assert not [*project.root.glob("results/**/*.partial"), *project.root.glob("results/raw/*/*.journal")]


@pytest.mark.parametrize("way", ["SIGKILL to the group", "SIGKILL to the job"])
def test_a_kill_leaves_no_program_and_no_scratch_folder(project, tmp_path, way):
    project.configure(study(project, [1, 2], stages="check"))
    project.env |= {"HANGS": "2", "TMPDIR": tempfile.mkdtemp(dir=tmp_path)}
    with project.sweeping(until=lambda: len(project.processes("sleep")) == 2) as sweep:
        KILLS[way](sweep)
        assert nothing_is_left(project)
    assert not [*Path(project.env["TMPDIR"]).glob("kernelsweep-*")]


def test_the_next_run_clears_up_after_a_kill_of_everything_but_the_program(project):
    project.configure(study(project, [1, 2], stages="check"))
    project.env["HANGS"] = "2"
    detached = []

    def kill_the_others():
        """As the condition, since `sweeping` would kill whatever descends from the sweep once that holds."""
        if len(sleeps := project.processes("sleep")) == 2:
            detached.extend(each for each in sleeps if "KERNELSWEEP_JOB" in each.info["environ"])
            others = [each for each in project.processes() if each not in detached]
            for action in ("suspend", "kill"):
                for process in others:
                    with suppress(psutil.NoSuchProcess):
                        getattr(process, action)()
        return detached and eventually(lambda: project.processes() == detached)

    with project.sweeping(until=kill_the_others):
        del project.env["HANGS"]
    assert len(detached) == 1
    assert project.processes() == detached
    assert project.run() == {"check 2": 1}
    assert nothing_is_left(project)


def test_a_program_that_times_out_leaves_no_detached_child_beside_the_next(project):
    config = study(project, [1, 2], stages="check")
    config["kernels"]["k"] |= {"timeout": 2, "env": {"HANGS": "1"}}
    config["kernels"]["later"] = {"device": "cpu", "run": "sh -c 'echo later >> $STARTS; exec sleep 600'"}
    config["kernels"]["later"] |= {"build": "cp bench.sh {out}", "check": {"exit_code": True}}
    config["experiments"]["e"]["matrix"]["kernel"] = ["k", "later"]
    project.configure(config)
    with project.sweeping(until="later"):
        assert eventually(lambda: len(project.processes("sleep")) == 1, 5)


def test_a_kill_keeps_the_checks_that_a_batch_had_reported_unless_it_may_yet_print_what_is_forbidden(project):
    config = batch_study(project, [1, "slow", "hang", 3], forbid=[])
    config["kernels"]["other"] = config["kernels"]["bench"] | {"build": "touch {out}", "forbid": "mismatch"}
    config["experiments"]["other"] = {"matrix": {"kernel": "other", "does": [5, "hang"]}, "stages": "check"}
    config["experiments"]["e"]["stages"] = "check"
    project.configure(config)

    def has_stored():
        stored = b"".join(path.read_bytes() for path in project.root.glob("results/raw/check/*.journal"))
        return stored.count(b"\n") >= 2 and "check 5" in project.starts.read_text()

    with project.sweeping(until=has_stored, arguments=["--cores", "2"]) as sweep:
        time.sleep(0.5)
        KILLS["SIGKILL to the group"](sweep)
    for experiment in config["experiments"].values():
        experiment["matrix"]["does"].remove("hang")
    project.configure(config)
    assert project.run() == {"check 3": 1, "check 5": 1}


def test_a_full_disk_stops_the_sweep_and_no_result_comes_of_it(project):
    project.configure(study(project, [1, 2, 3]))
    (results := project.root / "results").mkdir()
    mount = ["unshare", "--mount", "sh", "-c", 'mount -t tmpfs -o size=4m none "$0" && exec "$@"', str(results)]
    with entered(project, mount, "--mount"):
        project.env["FILLS_THE_DISK"] = "2"
        for _ in ("while measuring", "while planning"):
            assert project.call(project.snakemake_command()) != 0
            assert "is full. Make room" in project.output
            assert "Traceback" not in project.output
        del project.env["FILLS_THE_DISK"]
        project.call(["rm", "results/filler"])
        assert project.run() == {"check 2": 1, "check 3": 1, "timing 1": 2, "timing 2": 2, "timing 3": 2}
        project.call(["cp", "results/summary.parquet", "."])
    (project.root / "summary.parquet").rename(results / "summary.parquet")
    assert [(row["status"], row["time_ns"]) for row in project.table()] == [("ok", 1000), ("ok", 2000), ("ok", 3000)]


def test_a_flood_of_output_fills_neither_memory_nor_disk(project):
    # Under this limit, a job that kept or split up the output would die.
    project.prefix = ["prlimit", f"--data={1 << 30}", "env", "OPENBLAS_NUM_THREADS=1"]
    kernels = {
        "lines": {"run": "yes abc"},
        "one_line": {"run": "sh -c 'cat /dev/zero >&2'"},
        "batch": {"run": "yes {cells}", "batch": True},
    }
    experiment = {"matrix": {"kernel": [*kernels], "n": [1, 2]}, "stages": "check"}
    defaults = {"device": "cpu", "check": {"require": "agree"}}
    project.configure({"defaults": defaults, "kernels": kernels, "experiments": {"e": experiment}})
    project.run()
    assert {(row["status"], "printed more than 64 MiB" in row["reason"]) for row in project.table()} == {
        ("failed", True)
    }
    assert sum(path.stat().st_size for path in project.root.glob("results/**/*")) < 1 << 20


def test_a_cell_leaves_nothing_to_the_next_but_a_build_and_a_hook_may_leave_a_server(project):
    project.forks_jobs = False
    project.write("leave.sh", '(setsid env -i sleep 60 > /dev/null 2>&1 & echo $! > "$STARTS.$1"); sleep 0.1')
    program = """
        for name in build hook cell; do
            grep -qs sleeping /proc/$(cat "$STARTS.$name")/status && echo "$name lives" >> "$STARTS"
        done
        sh leave.sh cell
    """
    project.write("cell.sh", program)
    kernel = {"device": "cpu", "build": ["sh leave.sh build", "touch {out}"], "run": "sh cell.sh {n}"}
    experiment = {"matrix": {"kernel": "k", "n": [1, 2, 3]}, "stages": "check"}
    config = {"kernels": {"k": kernel | {"check": {"exit_code": True}}}, "experiments": {"e": experiment}}
    project.configure(config | {"hooks": {"before": "sh leave.sh hook"}})
    assert project.run() == {"build lives": 3, "hook lives": 3}
    for name in ("build", "hook"):
        server = psutil.Process(int(Path(f"{project.starts}.{name}").read_text()))
        assert server.status() == psutil.STATUS_SLEEPING
        server.kill()
