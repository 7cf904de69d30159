"""Measures kernelsweep beside its peers: run.py [NAME ...]. docs/performance.md has the results and the method."""

import argparse
import platform
import tempfile
from pathlib import Path

import in_a_browser
import observing
import on_gpu
import on_host
import python_kernels

from kernelsweep.backends.nvidia.devices import visible_devices
from kernelsweep.invalidation.find_tool_and_driver_versions import cpu_model

ON_HOST = {
    "stored": on_host.stored_cells,
    "trivial": on_host.trivial_cells,
    "plan": on_host.large_plan,
    "where": on_host.pruned_plan,
    "observing": observing.observed_reads,
    "report": in_a_browser.report,
}
ON_GPU = {
    "functions": python_kernels.functions,
    "preload": python_kernels.preloading,
    "profile": on_gpu.profiles,
    "trace": on_gpu.long_trace,
    "verdicts": on_gpu.verdicts,
}


def main() -> None:
    benchmarks, gpus = ON_HOST | ON_GPU, visible_devices()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "names", nargs="*", metavar="NAME", help=f"of {', '.join(benchmarks)}; default: all that can run"
    )
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="leave the projects and their logs there")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - benchmarks.keys():
        parser.error(f"there is no benchmark '{min(unknown)}'")
    if arguments.keep and any((arguments.keep / name).exists() for name in arguments.names or benchmarks):
        parser.error(f"{arguments.keep} has an earlier run's projects. Name another folder")
    hardware = [cpu_model(), f"Python {platform.python_version()}", *(f"{g.name}, driver {g.driver}" for g in gpus[:1])]
    print("; ".join(hardware), end="\n\n")
    print("| Work | kernelsweep | Beside | Result | Target | Met |\n|---|---|---|---|---|---|", flush=True)
    with tempfile.TemporaryDirectory(prefix="kernelsweep-benchmarks-") as temporary:
        for name in arguments.names or (benchmarks if gpus else ON_HOST):
            for finding in benchmarks[name](Path(arguments.keep or temporary).absolute() / name):
                print(f"| {' | '.join(finding[:-1])} | {'yes' if finding.is_met else '**no**'} |", flush=True)


if __name__ == "__main__":
    main()
