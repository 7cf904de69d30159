"""Writes the table that a spec describes: table.py SPEC"""

import sys
from pathlib import Path

from kernelsweep.errors import plain_exit

with plain_exit():
    from kernelsweep.analysis.tables.files import write_table
    from kernelsweep.analysis.views.study import Study

    study = Study.of_spec(Path(sys.argv[1]))
    write_table(study, *study.presentation.tables)
