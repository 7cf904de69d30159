"""Tells a Snakefile that uses our workflow from one of another workflow."""

import re
from pathlib import Path

_NAMES_THE_WORKFLOW = re.compile(rb"^(from kernelsweep import .*\bWORKFLOW|include: *kernelsweep\.WORKFLOW)\b", re.M)


def uses_the_workflow(snakefile: Path) -> bool:
    return snakefile.is_file() and bool(_NAMES_THE_WORKFLOW.search(snakefile.read_bytes()))
