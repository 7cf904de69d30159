"""`kernelsweep compare` gives a verdict on functions, commands or a KernelBench problem, without a config."""

import argparse
from collections.abc import Callable, Sequence
from dataclasses import fields
from pathlib import Path

from kernelsweep.comparing.comparison import run_comparison, study_of
from kernelsweep.comparing.options import DEVICES, TIMERS, Options, typed_as_in_a_config
from kernelsweep.errors import KernelsweepError

_DESCRIPTION = """\
Say whether each arm is right, and faster than the first. Results are kept in
.kernelsweep/, so the next call measures only what has changed.

  kernelsweep compare norm.py:eager norm.py:fused --axis rows=64,8192
  kernelsweep compare 'gzip -1 < data > /dev/null' 'zstd -1 < data > /dev/null'
  kernelsweep compare 19_ReLU.py candidate.py"""
_EPILOG = "Exit code: 1 if an arm is wrong, failed or has no time, 2 for a mistake in the arguments."


def run_compare(words: Sequence[str], print_line: Callable[[str], None]) -> int:
    """Prints the answer, and returns the exit code."""
    arms, options, as_json = parse_arguments(words)
    study = study_of(arms, options)
    outcome = run_comparison(study, needed_afterwards=["kernelsweep.comparing.answer"])
    from kernelsweep.comparing.answer import answer_json, answer_text, exit_code

    rows = outcome.summary.to_pylist()
    if as_json:
        outcome.print_notes()
        print_line(answer_json(rows))
    else:
        print_line("\n\n".join(filter(None, (answer_text(study, rows, outcome.started_at), outcome.saved))))
    return exit_code(study, rows)


def parse_arguments(words: Sequence[str]) -> tuple[list[str], Options, bool]:
    """The arms, the options, and whether the answer is to be JSON."""
    given = vars(_parser().parse_intermixed_args(_with_backward_only(words)))
    axes: dict[str, list[str]] = {}
    for name, values in given["axis"]:
        if name in axes:
            raise KernelsweepError(f"--axis {name} is given twice. List all its values at once: {name}=256,1024.")
        axes[name] = values
    options = Options(axes=axes, **{each.name: given[each.name] for each in fields(Options) if each.name in given})
    return given["arms"], options, given["json"]


def _with_backward_only(words: Sequence[str]) -> list[str]:
    """Respells `--backward only`, as a config has it. An option with an optional value would swallow the next arm."""
    respelled: list[str] = []
    for word in words:
        if word == "only" and respelled[-1:] == ["--backward"]:
            respelled[-1] = "--backward-only"
        else:
            respelled.append("--backward-only" if word == "--backward=only" else word)
    return respelled


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="kernelsweep compare",
        usage="%(prog)s A B [C ...] [options]",
        description=_DESCRIPTION,
        epilog=_EPILOG,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("arms", nargs="*", metavar="A B", help="all FILE:NAME or MODULE:NAME, all commands, or all KernelBench files")
    add("--axis", type=_axis, action="append", default=[], metavar="NAME=V,V", help="compare at each value; repeatable")
    add("--device", choices=DEVICES, help="default: cuda, but cpu for commands and for NumPy alone")
    add("--timer", choices=TIMERS, help="default: wall for commands, cupti for functions on a GPU")
    add("--stages", type=_items, action="extend", default=[], metavar="profile,trace", help="besides check and timing")
    add("--margin", type=float, metavar="FRACTION", help="differences up to this count as same; default: 0.005")
    add("--timeout", type=float, metavar="SECONDS", help="for one process or cell; default: 300")
    add("--rerun", action="store_true", help="measure again in spite of stored results")
    add("--json", action="store_true", help="print only the summary's rows, as JSON")
    add("--save", type=lambda text: Path(text).expanduser(), metavar="DIR", help="also write the study as a project")
    add = parser.add_argument_group("for functions").add_argument
    add("--inputs", metavar="FILE:NAME", help="returns the arguments; default: get_inputs, make_inputs or inputs")
    add("--init", metavar="FILE:NAME", help="returns the arguments of a class's constructor")
    add("--reference", metavar="FILE:NAME", help="gives the right result; default: A")
    add("--mutates", type=_positions, action="extend", default=[], metavar="0,1", help="arguments that a call writes")
    add("--backward", action="store_true", help="time the forward and the backward pass, and check gradients")
    add("--backward-only", dest="backward", action="store_const", const="only", help="leave the forward pass untimed")
    add("--rtol", type=float, metavar="X", help="the relative tolerance; default: from the reference's own error")
    add("--atol", type=float, metavar="X", help="the absolute tolerance")
    add("--python", metavar="PATH", help="the interpreter; default: python3")
    add("--preload", type=_items, metavar="MODULE,MODULE", help="further slow modules to import only once, or false")
    return parser


def _items(text: str) -> list[str]:
    return [item.strip() for item in text.split(",")]


def _axis(text: str) -> tuple[str, list[str]]:
    name, _, values = text.partition("=")
    if not all(items := _items(values)):
        raise argparse.ArgumentTypeError(f"'{text}' lacks a value. Write NAME=VALUE,VALUE, such as n=256,1024")
    return name, [*map(typed_as_in_a_config, items)]


def _positions(text: str) -> list[int]:
    if not all(item.isdecimal() for item in _items(text)):
        raise argparse.ArgumentTypeError(f"'{text}' is not a list of positions counted from 0, such as 0,1")
    return [*map(int, _items(text))]
