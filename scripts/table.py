"""Writes the table that a spec describes: table.py SPEC"""

import sys
from pathlib import Path

from kernelsweep.errors import plain_exit
from kernelsweep.python_gc import gc_paused

with plain_exit():
    with gc_paused():
        from kernelsweep.present.tables.markdown_latex_csv import write_table
        from kernelsweep.present.views.load_results import Study
        from kernelsweep.store.layout import table_files
        from kernelsweep.store.output_freshness import store_checksums

    study = Study.of_spec(Path(sys.argv[1]))
    (name,) = study.presentation.tables
    write_table(study, name)
    store_checksums(Path(), table_files(name))
