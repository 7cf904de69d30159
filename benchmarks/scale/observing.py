"""What observing reads does to a measured time, and what it costs in waiting."""

import shutil
import statistics
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from measuring import SWEEP, Cost, Finding, cost_of, in_turns, make_project, printed, require, sound_rows

from kernelsweep.invalidation import observer

_OFF = {observer.OBSERVE_ENV: "0"}
_COMPARISONS = 10


def observed_reads(folder: Path) -> Iterator[Finding]:
    project = make_project(folder / "times", _with_and_without(), "opens.c")
    cost_of(SWEEP, project)
    rows = sound_rows(project, 2 * _COMPARISONS, "timing")
    observed = [row for row in rows if row["observed"] == "yes"]
    verdicts = sum(row["verdict"] in ("faster", "slower") for row in observed)
    ours, plain = (statistics.median(row["time_ns"] for row in rows if row["observed"] == v) for v in ("yes", "no"))
    yield Finding(
        "The time of a program that only opens files",
        f"{ours / 1e6:.2f} ms",
        f"Not observed: {plain / 1e6:.2f} ms. With the library preloaded: {_preloaded_ns(project) / 1e6:.2f} ms",
        f"a speedup of {statistics.geometric_mean(row['speedup'] for row in observed):.3f}, "
        f"and {verdicts} of {_COMPARISONS} comparisons faster or slower",
        "no difference",
        verdicts == 0,
    )

    project = make_project(folder / "builds", _builds(), "sum.cpp")

    def sweep(env: dict[str, str]) -> Cost:
        shutil.rmtree(project / "results", ignore_errors=True)
        cost = cost_of(SWEEP, project, env)
        sound_rows(project, 10, "check")
        return cost

    on, off = in_turns(partial(sweep, {}), partial(sweep, _OFF))
    ratio = on.seconds / off.seconds
    work = "Build and check ten C++ programs"
    yield Finding(work, f"{on.seconds:.1f} s", f"Not observed: {off.seconds:.1f} s", f"{ratio:.2f}x", "", True)


def _preloaded_ns(project: Path) -> float:
    """It shows that the program would notice."""
    (program,), log = project.glob("results/builds/*/out"), project / "reads.log"
    env = observer.observing_env({}, log, project)
    log.touch()
    times = [printed(r"(\d+) ns", cost_of([program], project, env))[0] for _ in range(9)]
    require(log.stat().st_size, "nothing was observed")
    return statistics.median(times)


def _with_and_without() -> dict[str, Any]:
    timing = {"pattern": r"(?P<value>\d+) (?P<unit>ns)"}
    kernel = {"device": "cpu", "build": "cc -O2 opens.c -o {out}", "run": "{out} {n}", "timing": timing}
    matrix = {"kernel": "opens", "n": [*range(_COMPARISONS)], "observed": {"no": {"env": _OFF}, "yes": {}}}
    experiment = {"matrix": matrix, "stages": "timing", "compare": {"baseline": {"observed": "no"}}}
    return {"kernels": {"opens": kernel}, "experiments": {"e": experiment}}


def _builds() -> dict[str, Any]:
    build = "c++ -std=c++17 -O2 -DN={variant} -I{harness} sum.cpp -o {out}"
    kernel = {"device": "cpu", "build": build, "run": "{out} {cells}", "batch": True, "check": {}}
    matrix = {"kernel": "sum", "variant": [*range(10)], "n": 1, "k": 1, "passes": 1}
    return {"kernels": {"sum": kernel}, "experiments": {"e": {"matrix": matrix, "stages": "check"}}}
