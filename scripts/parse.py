"""Turns the raw files that have no Parquet parts into them: parse.py [--anew]"""

import sys
from pathlib import Path

from kernelsweep.errors import plain_exit

with plain_exit():
    from kernelsweep.results.parquet_cache import parse_batches
    from kernelsweep.results.parquet_job_startup import hide_pandas

    hide_pandas()
    parse_batches(Path.cwd(), anew="--anew" in sys.argv)
