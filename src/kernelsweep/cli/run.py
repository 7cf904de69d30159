"""`kernelsweep run` and `rerun` start Snakemake on our workflow, in place of this process."""

import os
import re
import sys
from itertools import takewhile
from pathlib import Path
from typing import NoReturn

from kernelsweep.cli.interrupts import block_ctrl_c
from kernelsweep.errors import KernelsweepError
from kernelsweep.shipped_files import HOME, SNAKEFILE

_WORKFLOW_REFERENCE = re.compile(rb"^(from kernelsweep import .*\bWORKFLOW|include: *kernelsweep\.WORKFLOW)\b", re.M)

_DEFAULT_PROFILE, _SLURM_PROFILE = "profiles/default", "profiles/slurm"
_PROJECT_SNAKEFILES = ("Snakefile", "workflow/Snakefile")


def run_snakemake(arguments: list[str]) -> NoReturn:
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


def _check_syntax(arguments: list[str]) -> None:
    """Checks the YAML of each --configfile before Snakemake reads it.

    Snakemake reads them before our workflow does. It would not name the faulty line, and could hang on aliases.
    """
    for at, word in enumerate(arguments):
        option, _, attached = word.partition("=")
        if option in ("--configfile", "--configfiles"):
            from kernelsweep.config.yaml_document import read_document, reject_alias_explosion

            for name in [attached] if attached else takewhile(lambda each: each[:1] != "-", arguments[at + 1 :]):
                if name.startswith("results/") and not name.endswith((".yaml", ".yml", ".json")):
                    raise KernelsweepError(f"--configfile takes {name} for a config. Put the target before it.")
                read_document(Path(name))
                reject_alias_explosion(Path(name))
