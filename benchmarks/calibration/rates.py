"""Prints the calibration's table from its summary: rates.py [SUMMARY]"""

import sys

import pandas as pd

VERDICTS = ("faster", "slower", "same", "unclear")

summary = pd.read_parquet(sys.argv[1] if len(sys.argv) > 1 else "results/summary.parquet")
compared = summary[summary["flags"] != "baseline"]
if (missing := compared["verdict"].isna()).any():
    sys.exit(f"{missing.sum()} comparisons have no verdict: {compared['reason'][missing].iloc[0]}")

print(f"| Work | `margin` | Comparisons | Median slowdown | {' | '.join(f'`{v}`' for v in VERDICTS)} | Median blocks |")
print("|---|---|" + "--:|" * 7)
for (experiment, work), rows in compared.groupby(["experiment", "flags"], sort=False):
    margin = "default" if experiment.endswith("_at_defaults") else "0"
    slowdown = f"{(1 / rows['speedup'] - 1).median():.2%}"
    counts = [(rows["verdict"] == verdict).sum() for verdict in VERDICTS]
    print("|", " | ".join(map(str, [work, margin, len(rows), slowdown, *counts, f"{rows['blocks'].median():g}"])), "|")

identical = compared[compared["flags"] == "identical"]
covered = ((identical["speedup_low"] <= 1) & (identical["speedup_high"] >= 1)).sum()
print(f"\nIntervals of identical code that hold 1: {covered} of {len(identical)}.")
print(f"Disturbed comparisons: {compared['disturbed'].sum()} of {len(compared)}.")
