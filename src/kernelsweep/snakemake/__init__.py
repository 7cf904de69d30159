"""The Python side of the Snakemake workflow: the functions that its rules call, and the files that its jobs read."""

# How `kernelsweep rerun` tells the workflow which cells to measure again.
RERUN_VARIABLE = "KERNELSWEEP_RERUN"
# The project folder of the `kernelsweep compare` that has started this sweep, and holds that folder's lock.
COMPARING_VARIABLE = "KERNELSWEEP_COMPARING"
