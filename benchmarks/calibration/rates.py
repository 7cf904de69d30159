"""Prints the calibration's table of verdicts from its summary: rates.py [SUMMARY]"""

import sys

import pandas as pd

VERDICTS = ("faster", "slower", "same", "unclear")


def work_of(row: pd.Series) -> str:
    extra = row.get("extra", 0)
    planted = row["flags"] if pd.notna(row["flags"]) else f"plus {extra:.0%}" if extra > 0 else "identical"
    return planted + (f", {row['experiment'].replace('_', ' ')}" if row["experiment"].startswith("warming") else "")


summary = pd.read_parquet(sys.argv[1] if len(sys.argv) > 1 else "results/summary.parquet")
compared = summary[(summary["kernel"] == "work") & (summary["cell"] != summary["baseline_cell"])]
if (skipped := compared["status"] == "skipped").any():
    print(f"Not measured: {', '.join(compared['experiment'][skipped].unique())}.\n")
compared = compared[~skipped]
if compared.empty:
    sys.exit("No comparison has run.")
if (missing := compared["verdict"].isna()).any():
    sys.exit(f"{missing.sum()} comparisons have no verdict: {compared['reason'][missing].iloc[0]}")
compared = compared.assign(work=compared.apply(work_of, axis=1))

verdict_titles = [f"`{verdict}`" for verdict in VERDICTS]
titles = ["Comparisons", "Median slowdown", *verdict_titles, "Median blocks", "Latency `faster`, `slower`"]
print(f"| Work | `margin` | {' | '.join(titles)} |\n|---|---|{'--:|' * len(titles)}")
for (work, margin), rows in compared.groupby(["work", "margin"], sort=False):
    slowdown = f"{(1 / rows['speedup'] - 1).median():z.2%}"
    counts = [(rows["verdict"] == verdict).sum() for verdict in VERDICTS]
    by_latency = ", ".join(str((rows["latency_verdict"] == verdict).sum()) for verdict in VERDICTS[:2])
    fields = [work, f"{margin:g}", len(rows), slowdown, *counts, f"{rows['blocks'].median():g}", by_latency]
    print("|", " | ".join(map(str, fields)), "|")

identical = compared[compared["work"].str.startswith("identical")]
covered = ((identical["speedup_low"] <= 1) & (identical["speedup_high"] >= 1)).sum()
print(f"\nIntervals of identical code that hold 1: {covered} of {len(identical)}.")
print(f"Disturbed comparisons: {compared['disturbed'].sum()} of {len(compared)}.")
