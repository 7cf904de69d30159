"""Writes results/summary.parquet and the tables beside it."""

from pathlib import Path

from kernelsweep.errors import plain_exit
from kernelsweep.python_gc import gc_paused

with plain_exit():
    with gc_paused():
        from kernelsweep.results.parquet_job_startup import hide_pandas
        from kernelsweep.results.write_parquet_tables import write_summary

    hide_pandas()
    write_summary(Path.cwd())
