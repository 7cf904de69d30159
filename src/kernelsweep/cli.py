"""The `kernelsweep` command."""

import argparse
import json
import os
import sys
from collections import defaultdict
from pathlib import Path
from typing import NoReturn

from kernelsweep import __version__
from kernelsweep.errors import KernelsweepError

# How `kernelsweep rerun` tells the workflow which cells to measure again.
RERUN_VARIABLE = "KERNELSWEEP_RERUN"


def main() -> None:
    parser = argparse.ArgumentParser(prog="kernelsweep", description="Build, check, time, profile and trace kernels.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("run", add_help=False, help="run the workflow here; takes Snakemake's arguments")
    rerun = commands.add_parser("rerun", help="measure the matching cells again")
    rerun.add_argument("selection", nargs="*", metavar="AXIS=VALUE", help="without any, every cell")
    gate = commands.add_parser("gate", help="exit with 1 if a cell went wrong, or a gated experiment got slower")
    gate.add_argument("--configfile", nargs="+", type=Path, default=[], help="default: the config of the last run")
    arguments, for_snakemake = parser.parse_known_args()
    if arguments.command == "gate":
        _gate(parser.parse_args().configfile)
    if arguments.command == "rerun":
        selection = defaultdict(list)
        for item in arguments.selection:
            axis, equals, value = item.partition("=")
            if not equals:
                rerun.error(f"'{item}' is not AXIS=VALUE, such as kernel=rowsplit")
            selection[axis].append(value)
        os.environ[RERUN_VARIABLE] = json.dumps(selection)
    _run_snakemake(for_snakemake)


def _gate(config_files: list[Path]) -> NoReturn:
    # Here, so that the other commands start Snakemake without loading the planner and pyarrow first.
    from kernelsweep.gate_command import run_gate

    try:
        judgement = run_gate(Path.cwd(), config_files)
    except KernelsweepError as error:
        print(f"kernelsweep: {error}", file=sys.stderr)
        sys.exit(2)
    sys.stdout.buffer.write(f"{judgement}\n".encode(errors="replace"))
    sys.exit(1 if judgement.failures else 0)


def _run_snakemake(arguments: list[str]) -> NoReturn:
    package = Path(__file__).parent
    # A wheel holds the workflow inside the package; a checkout has it beside src/.
    home = package if (package / "workflow").is_dir() else package.parents[1]
    options = ["--snakefile", str(home / "workflow/Snakefile"), "--workflow-profile", str(home / "profiles/default")]
    os.execv(sys.executable, [sys.executable, "-P", "-m", "snakemake", *options, *arguments])


if __name__ == "__main__":
    main()
