"""One sweep on a real Slurm. Its nodes replay an H100's readings, and its login node has no GPU."""

import os
import re
import shutil
import subprocess
import sys
import time
from collections import Counter

import pytest

from kernelsweep.runner import stop_on_signal
from namespaces import entered, unavailable
from projects import REPOSITORY, Project, eventually
from replayed_gpus import READY, replay_gpus
from studies import PATTERN

pytestmark = pytest.mark.xdist_group("slurm")

PLUGIN = os.path.join(sys.prefix, "slurm-plugin")
ON_SLURM = (
    *("--profile", str(REPOSITORY / "profiles/slurm"), "--slurm-no-account", "--slurm-status-command", "squeue"),
    *("--slurm-init-seconds-before-status-checks", "1", "--seconds-between-status-checks", "1"),
)
# Slurm signals a job's processes one by one, so the program may die before the job does. Each order has a cell:
# 3 gets the signal first, and 4 ignores it until the job stops it.
PROGRAM = """
    #!/bin/sh
    echo "$1 $2" >> "$STARTS"
    mkdir "$STARTS.first-of-$2" 2> /dev/null && case $2 in
        3) kill -TERM $$ ;;
        4) trap '' TERM; echo "job $SLURM_JOB_ID" >> "$STARTS"; exec sleep 600 ;;
    esac
    echo "time: $2 us"
"""
CONFIG = {
    "gpus": {
        "h100": {"arch": "sm_90", "resources": {"gpu_model": "h100", "slurm_partition": "gpu", "runtime": "2h"}},
        # The cluster has none, and this asks for any GPU.
        "a100": {"arch": "sm_80", "resources": {"constraint": "sm90", "mem": "3GB"}},
    },
    "kernels": {
        "bench": {
            "build": "cp bench.sh {out}",
            "run": "{out} {gpu} {us}",
            "timing": {"pattern": PATTERN, "repeats": 1},
        }
    },
    "experiments": {"e": {"matrix": {"kernel": "bench", "us": [1, 2, 3, 4, 5]}, "stages": "timing"}},
}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    if not (shutil.which("slurmctld") and os.path.isdir(PLUGIN)):
        unavailable("needs Slurm, and its plugin as `make test` installs it")
    project = Project(tmp_path_factory.mktemp("slurm"))
    project.write("bench.sh", PROGRAM, executable=True)
    project.configure(CONFIG)
    replay_gpus(project, READY, READY)
    # Slurm sets it for a job that has asked for a GPU.
    project.env["CUDA_VISIBLE_DEVICES"] = ""
    project.env["PYTHONPATH"] += os.pathsep + PLUGIN
    with entered(project, ["bash", str(REPOSITORY / "tests/with-slurm")], "--mount", "--net", "--pid"):
        with project.sweeping(until="job ", arguments=ON_SLURM) as sweep:
            job = re.search(r"job (\d+)", project.starts.read_text())[1]
            time.sleep(stop_on_signal.SECONDS)
            slurm(project, "scontrol", "update", f"JobId={job}", "EndTime=now+1")
            assert eventually(lambda: sweep.poll() is not None, 300)
            assert sweep.returncode == 0, project.sweep_log.read_text()
        project.started = Counter(line for line in project.starts.read_text().splitlines() if "job" not in line)
        yield project


def slurm(project, *command):
    return subprocess.check_output([*project.prefix, *command], text=True)


def jobs_of(project):
    lines = slurm(project, "scontrol", "--oneliner", "show", "jobs").splitlines()
    return [dict(re.findall(r"(\w+)=(\S*)", line)) for line in lines]


def test_each_gpus_resources_reach_sbatch_and_nothing_else_asks_for_a_gpu(cluster):
    fields = ("TresPerJob", "Partition", "MinMemoryNode", "Features")
    asked = Counter((job["Comment"].split("_")[1], *map(job.get, fields)) for job in jobs_of(cluster))
    assert {tuple(field and re.sub("^gres[:/]", "", field) for field in job): n for job, n in asked.items()} == {
        ("build", None, "main", "8000M", "(null)"): 1,
        ("timing", "gpu:h100:1", "gpu", "8000M", "(null)"): 2,
        ("timing", "gpu:1", "main", "3000M", "sm90"): 1,
    }
    completed = [job for job in jobs_of(cluster) if job["JobState"] == "COMPLETED"]
    limits = sorted((job["Partition"], job["TimeLimit"]) for job in completed)
    assert limits == [("gpu", "02:00:00"), ("main", "04:00:00"), ("main", "04:00:00")]


def test_a_job_on_another_model_measures_nothing(cluster):
    rows = [row for row in cluster.table() if row["gpu"] == "a100"]
    assert [(row["status"], row["time_ns"]) for row in rows] == [("skipped", None)] * 5
    assert "no a100 GPU. It had: NVIDIA H100" in rows[0]["reason"]
    assert not any(start.startswith("a100") for start in cluster.started)


def test_a_job_that_hits_its_time_limit_keeps_its_finished_cells(cluster):
    assert [job["JobState"] for job in jobs_of(cluster)].count("TIMEOUT") == 1
    assert cluster.started == {"h100 1": 2, "h100 2": 2, "h100 3": 3, "h100 4": 3, "h100 5": 2}
    assert [row["time_ns"] for row in cluster.table() if row["gpu"] == "h100"] == [1000, 2000, 3000, 4000, 5000]


def test_a_dry_run_plans_for_the_cluster_and_cached_cells_submit_nothing(cluster):
    submitted = len(jobs_of(cluster))
    cluster.run(*ON_SLURM, "--dry-run")
    assert re.findall(r"timing: \d+ cells on \w+", cluster.output) == ["timing: 5 cells on a100"]
    cluster.pretend_measured_with("driver", "another")
    cluster.configure(CONFIG | {"gpus": {"h100": CONFIG["gpus"]["h100"]}})
    assert cluster.run(*ON_SLURM) == {}
    assert len(jobs_of(cluster)) == submitted
    assert [row["status"] for row in cluster.table()] == ["ok"] * 5


def test_tuning_problems_are_jobs_of_their_own_that_share_their_builds(cluster):
    submitted = len(jobs_of(cluster))
    cluster.write("build.sh", 'echo "build $1" >> "$STARTS"; echo "echo time: $1 us" > "$2"')
    kernel = {"build": "sh build.sh {us} {out}", "run": "sh {out} {n}", "timing": {"pattern": PATTERN, "repeats": 1}}
    experiment = {"matrix": {"kernel": "k", "us": [9, 7], "n": [1, 2]}, "tune": {"over": "us"}, "stages": "timing"}
    gpus = {"h100": CONFIG["gpus"]["h100"]}
    cluster.configure({"gpus": gpus, "kernels": {"k": kernel}, "experiments": {"e": experiment}})
    assert cluster.run(*ON_SLURM, "--set-threads", "tune=1") == {"build 9": 1, "build 7": 1}
    assert [job["Partition"] for job in jobs_of(cluster)[submitted:]] == ["gpu", "gpu"]
    assert [(row["n"], row["us"], row["verdict"]) for row in cluster.table("best")] == [
        (n, 7, "faster") for n in (1, 2)
    ]
    assert cluster.run(*ON_SLURM) == {}
    assert len(jobs_of(cluster)) == submitted + 2


def test_figures_and_the_report_are_drawn_without_a_job(cluster):
    submitted = len(jobs_of(cluster))
    cluster.configure(CONFIG | {"gpus": {"h100": CONFIG["gpus"]["h100"]}, "tables": {"t": {}}})
    assert cluster.kernelsweep("run", *ON_SLURM) == {}
    assert len(jobs_of(cluster)) == submitted
    assert all(
        (cluster.root / "results" / name).exists() for name in ("figures/e-time.pdf", "tables/t.md", "report.html")
    )
