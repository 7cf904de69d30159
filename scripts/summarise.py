"""Writes results/summary.parquet and the tables beside it."""

from pathlib import Path

from kernelsweep.analysis.summary import write_summary

write_summary(Path.cwd())
