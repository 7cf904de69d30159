"""The time from Python functions to a verdict, and what a further process of a Python script costs."""

import json
import shutil
import sys
import tempfile
from collections.abc import Iterator, Sequence
from functools import partial
from importlib.util import find_spec
from pathlib import Path

from measuring import PROGRAMS, SWEEP, Cost, Finding, cost_of, in_turns, make_project, require, sound_rows

from kernelsweep.backends.nvidia.devices import visible_devices

_PAIR = Path(__file__).parents[2] / "examples/triton/rmsnorm.py"
_ONE_SHAPE, _TWENTY_SHAPES = [4096], range(256, 5121, 256)


def functions(folder: Path) -> Iterator[Finding]:
    _require_triton()
    folder.mkdir(parents=True)
    # So that neither side is the first to read PyTorch from the disk.
    _do_bench(folder, _ONE_SHAPE)
    ours, peer, twenty = in_turns(
        partial(_compare, folder, _ONE_SHAPE),
        partial(_do_bench, folder, _ONE_SHAPE),
        partial(_compare, folder, _TWENTY_SHAPES),
    )
    ratio, growth = ours.seconds / peer.seconds, twenty.seconds / ours.seconds
    work, beside = "One verdict, Triton against eager PyTorch, checked", f"A do_bench script: {peer.seconds:.1f} s"
    yield Finding(work, f"{ours.seconds:.1f} s", beside, f"{ratio:.2f}x", "at most 2.5x", ratio <= 2.5)
    work, beside = "The same pair at 20 shapes", f"One verdict: {ours.seconds:.1f} s"
    yield Finding(work, f"{twenty.seconds:.1f} s", beside, f"{growth:.2f}x", "at most 1.5x", growth <= 1.5)


def preloading(folder: Path) -> Iterator[Finding]:
    _require_triton()
    forked, fresh = (_seconds_a_process(folder / str(len(each)), each) for each in (["torch", "triton"], []))
    work, beside = "A further process of an unmodified script, with `preload`", f"Without it: {fresh:.1f} s"
    yield Finding(work, f"{forked:.2f} s", beside, f"{fresh / forked:.1f}x faster", "under 2 s", forked < 2)


def _cold_start(folder: Path) -> tuple[Path, dict[str, str]]:
    """A new folder with the pair in it, and an environment in which nothing has been compiled."""
    shutil.copy(_PAIR, own := Path(tempfile.mkdtemp(dir=folder)))
    return own, {"TRITON_CACHE_DIR": f"{own}.triton", "XDG_CACHE_HOME": f"{own}.cache"}


def _do_bench(folder: Path, rows: Sequence[int]) -> Cost:
    own, env = _cold_start(folder)
    return cost_of([sys.executable, shutil.copy(PROGRAMS / "do_bench.py", own), *map(str, rows)], own, env)


def _compare(folder: Path, rows: Sequence[int]) -> Cost:
    own, env = _cold_start(folder)
    command = [sys.executable, "-m", "kernelsweep.cli", "compare", "rmsnorm.py:eager", "rmsnorm.py:fused"]
    cost = cost_of([*command, "--python", sys.executable, "--axis", f"rows={','.join(map(str, rows))}"], own, env)
    fused = [row for row in sound_rows(own / ".kernelsweep", 2 * len(rows), "timing") if row["verdict"]]
    is_answered = len(fused) == len(rows) and all(row["verdict"] == "faster" and row["checked_calls"] for row in fused)
    require(is_answered, f"not every shape is checked and faster: {json.dumps([row['verdict'] for row in fused])}")
    return cost


def _seconds_a_process(folder: Path, preload: list[str]) -> float:
    """The difference between two sweeps that differ only in their number of processes, for each one more."""
    seconds, counts = [], (1, 11 if preload else 4)
    for repeats in counts:
        kernel = {"run": f"{sys.executable} unmodified.py", "preload": preload, "timing": {"repeats": repeats}}
        kernel |= {"region": {"kernel": "forward_kernel"}, "env": {"TRITON_CACHE_DIR": f"{folder}/triton{repeats}"}}
        config = {"kernels": {"k": kernel}, "experiments": {"e": {"matrix": {"kernel": "k"}, "stages": "timing"}}}
        shutil.copy(_PAIR, project := make_project(folder / str(repeats), config, "unmodified.py"))
        seconds.append(cost_of(SWEEP, project).seconds)
        sound_rows(project, 1, "timing")
    return (seconds[1] - seconds[0]) / (counts[1] - counts[0])


def _require_triton() -> None:
    require(visible_devices() and all(map(find_spec, ("torch", "triton"))), "it needs a GPU, PyTorch and Triton")
