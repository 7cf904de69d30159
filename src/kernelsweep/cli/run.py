"""`kernelsweep run` and `rerun` start Snakemake on our workflow, in place of this process."""

import os
import re
import sys
from collections.abc import Collection, Iterator
from itertools import takewhile
from pathlib import Path
from typing import NoReturn

from kernelsweep.cli.interrupts import block_ctrl_c
from kernelsweep.errors import KernelsweepError
from kernelsweep.shipped_files import HOME, SNAKEFILE

_WORKFLOW_REFERENCE = re.compile(rb"^(from kernelsweep import .*\bWORKFLOW|include: *kernelsweep\.WORKFLOW)\b", re.M)

_DEFAULT_PROFILE, _SLURM_PROFILE = "profiles/default", "profiles/slurm"
_PROJECT_SNAKEFILES = ("Snakefile", "workflow/Snakefile")
# Each takes all the words up to the next option, and Snakemake answers one without `=` with a traceback.
_OPTIONS_OF_PAIRS = (
    *("--config", "-C", "--resources", "--res", "--default-resources", "--default-res"),
    *("--set-threads", "--set-resources", "--set-scatter", "--set-resource-scopes"),
    *("--groups", "--group-components", "--consider-ancient"),
)

_HELP = """\
usage: kernelsweep run [TARGET ...] [OPTION ...]

Measure every cell that is new or out of date, print the answer, and write the
figures, tables and report. After an interruption, run it again to go on.

  TARGET                    a file to make, such as results/summary.parquet
  -n, --dry-run             say how many cells would run, and estimate the time
  -c, --cores N             run up to N jobs at once, or `all`; default: 1
  --configfile FILE ...     use these instead of config/config.yaml
  --profile profiles/slurm  run the jobs on a Slurm cluster
  --until STAGE             stop after build, check, timing, profile or trace
  -R, --forcerun STAGE      run a stage again, even where it is up to date
  --quiet progress          show no progress
  --verbose                 show Snakemake's output, which otherwise goes to
                            .snakemake/log/; twice adds its debugging output
  -h, --help                show this help

Put targets first. Every other option of Snakemake works too: `snakemake --help`
lists them. To measure some cells again, use `kernelsweep rerun AXIS=VALUE`."""


def run_snakemake(arguments: list[str]) -> NoReturn:
    if {"-h", "--help"} & {*takewhile(lambda word: word != "--", arguments)}:
        print(_HELP)
        sys.exit(0)
    _check_pairs(arguments)
    _check_syntax(arguments)
    own = next(filter(includes_our_workflow, map(Path, _PROJECT_SNAKEFILES)), None)
    # If the folder holds an unrelated workflow, neither its Snakefile nor its profile is used.
    profile = Path(_DEFAULT_PROFILE) if own and Path(_DEFAULT_PROFILE).is_dir() else HOME / _DEFAULT_PROFILE
    options = ["--snakefile", str(own or SNAKEFILE), "--workflow-profile", str(profile)]
    if not Path(_SLURM_PROFILE).exists():
        arguments = [str(HOME / word) if word == _SLURM_PROFILE else word for word in arguments]
    block_ctrl_c()
    os.execv(sys.executable, [sys.executable, "-P", "-m", "kernelsweep.cli.snakemake_process", *options, *arguments])


def includes_our_workflow(snakefile: Path) -> bool:
    """Whether the Snakefile uses kernelsweep's workflow, and is not that of an unrelated one."""
    return snakefile.is_file() and bool(_WORKFLOW_REFERENCE.search(snakefile.read_bytes()))


def _values_of(options: Collection[str], arguments: list[str]) -> Iterator[tuple[str, str]]:
    """Each word that one of these options takes, with the option."""
    for at, word in enumerate(arguments):
        option, _, attached = word.partition("=")
        if option in options:
            for value in [attached] if attached else takewhile(lambda each: each[:1] != "-", arguments[at + 1 :]):
                yield option, value


def _check_pairs(arguments: list[str]) -> None:
    for option, word in _values_of(_OPTIONS_OF_PAIRS, arguments):
        if "=" not in word:
            raise KernelsweepError(
                f"{option} takes NAME=VALUE, and got {word}. If that is a target, put it before {option}."
            )


def _check_syntax(arguments: list[str]) -> None:
    """Checks the YAML of each --configfile before Snakemake reads it.

    Snakemake reads them before our workflow does. It would not name the faulty line, and could hang on aliases.
    """
    for _, name in _values_of(("--configfile", "--configfiles"), arguments):
        from kernelsweep.config.yaml_document import read_document, reject_alias_explosion

        if name.startswith("results/") and not name.endswith((".yaml", ".yml", ".json")):
            raise KernelsweepError(f"--configfile takes {name} for a config. Put the target before it.")
        read_document(Path(name))
        reject_alias_explosion(Path(name))
