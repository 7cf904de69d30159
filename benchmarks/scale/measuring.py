"""Times whole commands, and sets up the projects that they run in."""

import os
import re
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow.parquet as pq
import yaml

PROGRAMS = Path(__file__).with_name("programs")
SNAKEMAKE = (sys.executable, "-m", "snakemake", "--cores", "1")
SWEEP = (*SNAKEMAKE, "--snakefile", str(Path(__file__).parents[2] / "Snakefile"), "results/summary.parquet")
# A child starts with its parent's peak memory, so a small process stands between.
_TIMER = """
import os, sys, time
started = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawnp(sys.argv[2], sys.argv[2:], os.environ), 0)
print(time.perf_counter() - started, usage.ru_maxrss * 1024 / 1e6, file=open(sys.argv[1], "w"))
sys.exit(os.waitstatus_to_exitcode(status))
"""


class Finding(NamedTuple):
    work: str
    ours: str
    beside: str
    result: str
    target: str
    is_met: bool


class Cost(NamedTuple):
    seconds: float
    # The peak of its largest process.
    megabytes: float
    output: str


def cost_of(command: Sequence[str | Path], folder: Path, env: Mapping[str, str] = {}) -> Cost:
    timed = [sys.executable, "-S", "-c", _TIMER, folder / "cost.txt", *command]
    finished = subprocess.run(
        timed, cwd=folder, env=os.environ | env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )
    with (folder / "commands.log").open("a") as log:
        log.write(f"[{time.strftime('%H:%M:%S')}] $ {' '.join(map(str, command))}\n{finished.stdout[-20000:]}\n")
    require(finished.returncode == 0, f"{command} failed:\n{finished.stdout[-3000:]}")
    seconds, megabytes = map(float, (folder / "cost.txt").read_text().split())
    return Cost(seconds, megabytes, finished.stdout)


def in_turns(*measurements: Callable[[], Cost], rounds: int = 3) -> list[Cost]:
    """Each one's median time and highest peak. Taking turns, they meet the same state of the machine."""
    costs = zip(*[[measure() for measure in measurements] for _ in range(rounds)], strict=True)
    return [
        Cost(statistics.median(c.seconds for c in own), max(c.megabytes for c in own), "".join(c.output for c in own))
        for own in costs
    ]


def make_project(folder: Path, config: Mapping[str, Any], *programs: str) -> Path:
    (folder / "config").mkdir(parents=True, exist_ok=True)
    (folder / "config/config.yaml").write_text(yaml.safe_dump(config, sort_keys=False))
    for program in programs:
        shutil.copy(PROGRAMS / program, folder)
    return folder


def sound_rows(project: Path, count: int, stage: str) -> list[dict[str, Any]]:
    """A sweep that skipped its work would look fast."""
    rows: list[dict[str, Any]] = pq.read_table(project / "results/summary.parquet").to_pylist()
    reasons = {row["reason"] for row in rows if row[f"{stage}_status"] != "ok"}
    require(
        len(rows) == count and not reasons, f"{project} has {len(rows)} rows of {count}, and these faults: {reasons}"
    )
    return rows


def printed(pattern: str, cost: Cost) -> list[float]:
    return [*map(float, re.findall(pattern, cost.output))]


def require(condition: object, problem: str) -> None:
    if not condition:
        sys.exit(f"The benchmark stops: {problem}")
