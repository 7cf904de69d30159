"""Turns the raw files that have no Parquet parts into them: parse.py [--anew] [--after=TUNING_JOB]"""

import sys
from pathlib import Path

from kernelsweep.errors import plain_exit
from kernelsweep.python_gc import gc_paused

with plain_exit():
    with gc_paused():
        from kernelsweep.results.parquet_cache import parse_batches
        from kernelsweep.results.parquet_job_startup import hide_pandas

    hide_pandas()
    for option in (word for word in sys.argv if word.startswith("--after=")):
        from kernelsweep.snakemake.work_files import add_tuned_cells

        add_tuned_cells(Path.cwd(), option.partition("=")[2])
    parse_batches(Path.cwd(), anew="--anew" in sys.argv)
