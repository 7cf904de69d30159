"""Parses the command line and runs the chosen subcommand.

Each subcommand's module is imported only when it runs, so that Snakemake starts sooner.
"""

import argparse
import json
import os
import signal
import sys
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

from kernelsweep import __version__
from kernelsweep.cli.run import run_snakemake
from kernelsweep.errors import plain_exit
from kernelsweep.model.stage_registry import STAGES
from kernelsweep.shipped_files import SCHEMA
from kernelsweep.snakemake import RERUN_VARIABLE

# Snakemake's options whose KEY=VALUE arguments look like a selection of cells.
_KEY_VALUE_OPTIONS = ("-C", "--config", "--resources", "--default-resources", "--set-resources", "--set-threads")
_FORMATS = ("ncu", "cupti-log", "matrix", "gbench", "nvbench", "test-backend-ops", "csv")


def run_command_line() -> None:
    parser = _parser()
    ours, passed_on = _split_arguments(sys.argv[1:])
    arguments = parser.parse_args(ours, argparse.Namespace(passed_on=passed_on))
    if arguments.command == "rerun":
        os.environ[RERUN_VARIABLE] = json.dumps(_by_axis(arguments.selection))
    if arguments.command in ("run", "rerun"):
        with plain_exit():
            run_snakemake(passed_on)
    # End quietly under `| head`.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    with plain_exit():
        arguments.act(arguments)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="kernelsweep", description="Build, check, time, profile and trace kernels.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="command", required=True)

    def add(name: str, act: Callable[[argparse.Namespace], None], summary: str) -> argparse.ArgumentParser:
        command = commands.add_parser(name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.")
        command.set_defaults(act=act)
        return command

    about = "say which of some functions or commands is faster, without a config"
    commands.add_parser("compare", add_help=False, help=about).set_defaults(act=_compare)
    init = add("init", _init, "start a small project that works as it is; no file is ever overwritten")
    init.add_argument("folder", nargs="?", type=Path, default=Path(), metavar="DIR", help="default: this one")
    add("doctor", _doctor, "try the compilers, GPU, counters and tracer, and say how to fix what fails")
    commands.add_parser("run", add_help=False, help="measure what is due, and print the answer")
    rerun = commands.add_parser(
        "rerun",
        help="measure the matching cells again",
        epilog="It also takes the options of `kernelsweep run`, such as -n, --cores and --verbose.",
    )
    rerun.add_argument("selection", nargs="*", type=_pair, metavar="AXIS=VALUE", help="without any, every cell")
    status = add("status", _status, "counts, what would run next and why, and each failure with its log")
    status.add_argument("selection", nargs="*", type=_pair, metavar="AXIS=VALUE", help="without any, every cell")
    status.add_argument("--files", action="store_true", help="list every file that each kernel's keys cover")
    why = add("why", _why, "explain the comparisons: the cause, the hottest source lines and the machine code")
    why.add_argument("selection", nargs="*", type=_pair, metavar="AXIS=VALUE", help="without any, every comparison")
    why.add_argument("--metrics", action="store_true", help="also list both arms' metrics, with ncu's names")
    why.add_argument("--listing", action="store_true", help="print the whole difference in machine code")
    why.add_argument("--results", type=Path, default=Path("results"), help="the tables' folder; default: %(default)s")
    reproduce = add("reproduce", _reproduce, "print a shell script that runs one cell as it was run, from any folder")
    reproduce.add_argument("selection", nargs="*", type=_pair, metavar="AXIS=VALUE", help="must leave one cell")
    reproduce.add_argument("--stage", choices=[*STAGES], help="default: the one that went wrong, or else timing")
    gc = add("gc", _gc, "list the stored results and builds that no cell uses")
    gc.add_argument("--delete", action="store_true", help="remove them")
    studies = "once for each study to keep; default: config/config.yaml and every config that has run here"
    gc.add_argument("--configfile", nargs="+", action="append", type=Path, default=[], help=studies)
    gate = add("gate", _gate, "exit with 1 if a cell went wrong, or a gated experiment got slower")
    gate.add_argument("--markdown", type=Path, metavar="FILE", help="also write the outcome as a pull-request comment")
    for each in (status, reproduce, gate):
        each.add_argument("--configfile", nargs="+", type=Path, default=[], help="default: the config of the last run")
    read = add("read", _read, "print as CSV what kernelsweep sees in a tool's output or a matrix file")
    read.add_argument("file", type=Path)
    read.add_argument("--format", choices=_FORMATS, help="default: told from the content")
    read.add_argument("--unit", choices=("ns", "us", "ms", "s"), help="for a table of times that names none")
    read.add_argument("--value", metavar="COLUMN", help="the column of a table that has the times")
    read.add_argument("--case", nargs="*", action="extend", metavar="COLUMN", help="the columns that name a case")
    read.add_argument("--rows", metavar="CONDITION", help="the rows of a table to read, such as 'kind == \"speed\"'")
    timeline = add("timeline", _timeline, "write one cell's trace as a file that Perfetto opens")
    timeline.add_argument("selection", nargs="*", type=_pair, metavar="AXIS=VALUE", help="must leave one cell")
    timeline.add_argument(
        "-o", "--output", type=Path, default=Path("results/timeline.json"), help="default: %(default)s"
    )
    draw = add("draw", _draw, "draw the figures, tables and report from the config and Parquet alone")
    draw.add_argument("--configfile", nargs="+", type=Path, default=[], help="default: config/config.yaml")
    draw.add_argument("--results", type=Path, default=Path("results"), help="the tables' folder; default: %(default)s")
    add("schema", _schema, "print the config's JSON schema, for editors")
    return parser


def _split_arguments(words: list[str]) -> tuple[list[str], list[str]]:
    """Splits the arguments into those for this module's parser and those that are passed on.

    Snakemake gets all that follows `run`, and all that follows `rerun` except its selection. `compare` has a parser of
    its own, since a subcommand's cannot take options between the arms.
    """
    command, rest = words[:1], words[1:]
    if command in (["run"], ["compare"]):
        return command, rest
    if command != ["rerun"] or {"-h", "--help"} & {*rest}:
        return words, []
    ours, for_snakemake, takes_pairs = [*command], list[str](), False
    for word in rest:
        takes_pairs = word in _KEY_VALUE_OPTIONS if word.startswith("-") else takes_pairs
        is_ours = not (word.startswith("-") or takes_pairs) and ("=" in word or not for_snakemake)
        (ours if is_ours else for_snakemake).append(word)
    return ours, for_snakemake


def _pair(item: str) -> tuple[str, str]:
    axis, equals, value = item.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"'{item}' is not AXIS=VALUE, such as kernel=rowsplit")
    return axis, value


def _by_axis(choices: list[tuple[str, str]]) -> dict[str, list[str]]:
    selection = defaultdict(list)
    for axis, value in choices:
        selection[axis].append(value)
    return selection


def _compare(arguments: argparse.Namespace) -> None:
    from kernelsweep.cli.compare import run_compare

    sys.exit(run_compare(arguments.passed_on, _print_line))


def _init(arguments: argparse.Namespace) -> None:
    from kernelsweep.cli.init import run_init

    _print_line(run_init(arguments.folder))


def _doctor(_arguments: argparse.Namespace) -> None:
    from kernelsweep.cli.doctor import run_doctor

    sys.exit(0 if run_doctor(_print_line) else 1)


def _schema(_arguments: argparse.Namespace) -> None:
    _print_line(SCHEMA.read_text("utf-8").rstrip())


def _status(arguments: argparse.Namespace) -> None:
    from kernelsweep.cli.status import run_status

    _print_line(run_status(Path.cwd(), arguments.configfile, _by_axis(arguments.selection), arguments.files))


def _why(arguments: argparse.Namespace) -> None:
    from kernelsweep.cli.why import run_why

    _print_line(run_why(arguments.results, _by_axis(arguments.selection), arguments.metrics, arguments.listing))


def _reproduce(arguments: argparse.Namespace) -> None:
    from kernelsweep.cli.reproduce import run_reproduce

    script = run_reproduce(Path.cwd(), arguments.configfile, _by_axis(arguments.selection), arguments.stage)
    _print_line(script.removesuffix("\n"))


def _gc(arguments: argparse.Namespace) -> None:
    from kernelsweep.cli.gc import run_gc

    _print_line(run_gc(Path.cwd(), arguments.configfile, arguments.delete))


def _gate(arguments: argparse.Namespace) -> None:
    from kernelsweep.cli.gate import run_gate

    judgement = run_gate(Path.cwd(), arguments.configfile, arguments.markdown)
    _print_line(str(judgement))
    sys.exit(1 if judgement.failures else 0)


def _read(arguments: argparse.Namespace) -> None:
    from kernelsweep.cli.read import run_read

    columns = {name: value for name in ("value", "case") if (value := getattr(arguments, name)) is not None}
    run_read(arguments.file, arguments.format, arguments.unit, columns, arguments.rows)


def _timeline(arguments: argparse.Namespace) -> None:
    from kernelsweep.cli.timeline import run_timeline

    _print_line(run_timeline(Path.cwd(), _by_axis(arguments.selection), arguments.output))


def _draw(arguments: argparse.Namespace) -> None:
    from kernelsweep.cli.draw import run_draw

    for written in run_draw(Path.cwd(), arguments.configfile, arguments.results):
        _print_line(str(written))


def _print_line(text: str) -> None:
    sys.stdout.buffer.write(f"{text}\n".encode(errors="replace"))
    sys.stdout.buffer.flush()
