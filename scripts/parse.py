"""Turns the raw files that have no Parquet parts into them: parse.py [--anew]"""

import sys
from pathlib import Path

from kernelsweep.errors import plain_exit

with plain_exit():
    from kernelsweep.results.fast_job_start import hide_pandas
    from kernelsweep.results.parquet_cache import parse_batches

    hide_pandas()
    parse_batches(Path.cwd(), anew="--anew" in sys.argv)
