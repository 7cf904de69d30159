"""Turns one raw file into its Parquet parts: parse.py BATCH"""

import sys
from pathlib import Path

from kernelsweep.analysis.parts import parse_batch
from kernelsweep.analysis.start_up import hide_pandas

hide_pandas()
parse_batch(Path.cwd(), sys.argv[1])
