"""Writes results/report.html: report.py SPEC"""

import sys
from pathlib import Path

from kernelsweep.errors import plain_exit
from kernelsweep.python_gc import gc_paused

with plain_exit():
    with gc_paused():
        from kernelsweep.present.report.page import write_report
        from kernelsweep.present.views.load_results import Study
        from kernelsweep.store.output_freshness import store_checksums

    store_checksums(Path(), [write_report(Study.of_spec(Path(sys.argv[1])))])
