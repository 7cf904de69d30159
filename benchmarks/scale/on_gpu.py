"""The GPU time that a profile, a verdict and a trace cost."""

import json
import os
import shutil
import statistics
import sys
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from measuring import PROGRAMS, SWEEP, Cost, Finding, cost_of, in_turns, make_project, printed, require, sound_rows

from kernelsweep.backends.nvidia.cupti.tracer import tracer_library, tracing_env
from kernelsweep.backends.nvidia.devices import visible_devices
from kernelsweep.backends.nvidia.toolkit import find_cupti, find_ncu

_KERNEL = {
    "sources": "chain.cu",
    "build": "nvcc -std=c++17 -O3 -arch={gpu.arch} -I{harness} {sources} -o {out}",
    "run": "{out} {cells}",
    "batch": True,
}
# On an H100, a call takes this long besides its steps.
_LAUNCH_US, _STEPS_PER_US = 1.65, 433


def profiles(folder: Path) -> Iterator[Finding]:
    steps, metric = [*range(100, 1100)], "gpu__time_duration.sum"
    project, program = _built(folder, _KERNEL | {"profile": {"metrics": metric}}, {"steps": steps}, ["profile"])
    ncu = [find_ncu() or "ncu", "--config-file", "off", "--clock-control", "none", "--csv", "--metrics", metric]
    ncu += ["--nvtx", "--nvtx-include", "regex:cell.*/", str(program), "cells.jsonl"]

    def bare(chosen: list[int]) -> Cost:
        cells = ({"id": f"cell{n}", "stage": "profile", "path": None, "params": {"steps": n}} for n in chosen)
        (project / "cells.jsonl").write_text("".join(f"{json.dumps(cell)}\n" for cell in cells))
        cost = cost_of(ncu, project)
        require(cost.output.count(f'"{metric}"') == len(chosen), "bare ncu did not profile one launch for each cell")
        return cost

    ours, together = in_turns(lambda: _measured_anew(project, len(steps), "profile"), lambda: bare(steps))
    apart = statistics.mean(bare([n]).seconds for n in steps[::50]) * len(steps)
    work, time = "Profile 1,000 batch cells, one metric", f"{ours.seconds:.1f} s"
    ratio, gain = ours.seconds / together.seconds, apart / ours.seconds
    yield Finding(work, time, f"One bare ncu: {together.seconds:.1f} s", f"{ratio:.2f}x", "at most 2x", ratio <= 2)
    beside = f"An ncu for each cell: {apart:.0f} s, from 20 cells"
    yield Finding("The same", time, beside, f"{gain:.0f}x faster", "at least 50x", gain >= 50)


def verdicts(folder: Path) -> Iterator[Finding]:
    nvbench = _build_for_nvbench(folder)
    for cells, low, high, sampled in ((200, 3, 200, 8), (100, 100, 200, 4)):
        steps, sample = (_steps_between(low, high, count) for count in (cells, sampled))
        # The cells with an odd number of steps do 2% more work than their baseline, and the others the same.
        arms = {"old": {"env": {"EXTRA_WORK": 0}}, "new": {"env": {"EXTRA_WORK": 0.02}}}
        compare = {"baseline": {"arm": "old"}}
        project, _ = _built(folder / str(low), _KERNEL, {"steps": steps, "arm": arms}, ["timing"], compare=compare)
        seconds = _measured_anew(project, 2 * cells, "timing").seconds
        rows = [row for row in sound_rows(project, 2 * cells, "timing") if row["arm"] == "new"]
        times = [row["baseline_time_ns"] / 1000 for row in rows]
        right = sum(row["verdict"] == ("slower" if row["steps"] % 2 else "same") for row in rows)
        unclear = sum(row["verdict"] == "unclear" for row in rows)
        require(right, "no verdict was right")

        axis = f"steps=[{','.join(map(str, sample))}]"
        runs = [cost_of([nvbench, "--devices", "0", "--axis", axis], folder, {"EXTRA_WORK": e}) for e in ("0", "0.02")]
        # By its own clock, since its start would weigh more in a sample than in a sweep.
        cold, hot = (
            [s for run in runs for s in printed(rf"Pass: {k}.* (\S+)s total wall", run)] for k in ("Cold", "Batch")
        )
        require(len(cold) == len(hot) == 2 * sampled, "nvbench did not measure every kernel")
        ours, peer = seconds / right, sum(cold + hot) / sampled
        yield Finding(
            f"Verdicts for {cells} batch cells of {min(times):.1f} to {max(times):.0f} us",
            f"{ours:.2f} s for each right one: {right} right, {unclear} unclear, {cells - right - unclear} wrong",
            f"nvbench: {peer:.2f} s, of which {sum(cold) / sampled:.2f} s cold; from {sampled} cells",
            f"{peer / ours:.1f}x less",
            "at least 5x",
            peer / ours >= 5,
        )


def long_trace(folder: Path) -> Iterator[Finding]:
    launches = 1_000_000
    kernel = {"sources": "launches.cu", "build": _KERNEL["build"], "run": f"{{out}} {launches}"}
    project, program = _built(folder, kernel | {"region": {"nvtx": "launches"}}, {}, ["trace"])
    sweep = _measured_anew(project, 1, "trace")
    # A dropped record would have failed the cell.
    kept = sound_rows(project, 1, "trace")[0]["trace_launches"]

    env = tracing_env(tracer_library(project), folder / "traces", is_full=True)

    def traced() -> Cost:
        (folder / "traces").mkdir()
        cost = cost_of([program, str(launches)], project, env)
        shutil.rmtree(folder / "traces")
        return cost

    with_tracer, without = in_turns(traced, lambda: cost_of([program, str(launches)], project))
    in_loop = [statistics.median(printed(r"(\S+) us a launch", cost)) for cost in (with_tracer, without)]
    more_us = (with_tracer.seconds - without.seconds) / launches * 1e6
    yield Finding(
        f"Trace 1,000,000 launches ({kept:,.0f} kept)",
        f"{with_tracer.seconds:.2f} s, {in_loop[0]:.2f} us a launch in the loop",
        f"Untraced: {without.seconds:.2f} s, {in_loop[1]:.2f} us",
        f"{more_us:.2f} us more a launch",
        "at most 2 us, none dropped",
        more_us <= 2 and kept == launches,
    )
    yield Finding(
        "The same: memory",
        f"Traced program {with_tracer.megabytes:.0f} MB; whole sweep {sweep.seconds:.0f} s",
        f"Untraced: {without.megabytes:.0f} MB",
        f"{sweep.megabytes:.0f} MB in the sweep's largest process",
        "under 500 MB",
        max(sweep.megabytes, with_tracer.megabytes) < 500,
    )


def _built(
    folder: Path, kernel: dict[str, Any], axes: dict[str, Any], stages: list[str], **experiment: object
) -> tuple[Path, Path]:
    """The project with its program, and the tracer, built."""
    require(visible_devices() and find_ncu() and find_cupti(), "it needs an NVIDIA GPU, nvcc, CUPTI and ncu")

    def configure(**settings: object) -> None:
        matrix = {"kernel": "k", **axes}
        config = {"kernels": {"k": kernel}, "experiments": {"e": {"matrix": matrix, **settings}}}
        make_project(folder, config, kernel["sources"], "chain.cuh")

    configure(stages=["build"])
    cost_of(SWEEP, folder)
    (program,) = folder.glob("results/builds/*/out")
    configure(stages=stages, **experiment)
    tracer_library(folder)
    return folder, program


def _measured_anew(project: Path, cells: int, stage: str) -> Cost:
    shutil.rmtree(project / "results/raw" / stage, ignore_errors=True)
    cost = cost_of(SWEEP, project)
    require("build:" not in cost.output, "the timed run had something to build")
    sound_rows(project, cells, stage)
    return cost


def _steps_between(low_us: float, high_us: float, count: int) -> list[int]:
    """The middles of equal stretches on a log scale, so that a sample stands for the same range."""
    times = (low_us * (high_us / low_us) ** ((n + 0.5) / count) for n in range(count))
    return [round((time - _LAUNCH_US) * _STEPS_PER_US) for time in times]


def _build_for_nvbench(folder: Path) -> Path:
    """Against the library in the package cuda-bench."""
    package, cupti = find_spec("cuda") and find_spec("cuda.bench"), find_cupti()
    if not (package and package.origin and cupti):
        sys.exit("The benchmark stops: it needs CUPTI, and nvbench: pip install --no-deps cuda-bench")
    home = Path(package.origin).parent / ("cu13" if int(cupti.version) >= 130000 else "cu12") / "nvbench"
    folder.mkdir(parents=True)
    command = ["nvcc", "-std=c++17", "-O3", f"-arch={visible_devices()[0].arch}", "--expt-relaxed-constexpr"]
    command += [f"-I{home}/include", str(PROGRAMS / "chain_nvbench.cu"), "-o", "nvbench", f"-L{home}/lib", "-lnvbench"]
    paths = os.pathsep.join(map(str, (home / "lib", cupti.library.parent)))
    cost_of([*command, f"-Xlinker=--disable-new-dtags,-rpath={paths},--allow-shlib-undefined"], folder)
    return folder / "nvbench"
