"""Where things live, relative to the project folder."""

from pathlib import Path

RESULTS = Path("results")
RAW = RESULTS / "raw"
NCU_REPORTS = RAW / "reports"
BUILDS = RESULTS / "builds"
CACHES = RESULTS / "caches"
PARTS = RESULTS / "parts"
WORK = RESULTS / "work"
CELL_LOGS = RESULTS / "logs" / "cells"
SUMMARY = RESULTS / "summary.parquet"
ACTIVITIES = RESULTS / "activities.parquet"
OVERVIEW = RESULTS / "summary.txt"
MANIFEST = WORK / "plan.json"
BATCHES_IN_USE = WORK / "batches.json"
JOBS = WORK / "jobs"
NOTICES = WORK / "notices"
HOOKS = WORK / "hooks"
REVISIONS = WORK / "revisions"
CONFIG_IN_USE = WORK / "config.json"
DIGESTS = WORK / "digests.json"
LOCK = WORK / "lock"
BUILD_LOCK = WORK / "build.lock"

STAGES = ("build", "check", "timing", "profile", "trace")
RUN_STAGES = STAGES[1:]


# A batch is named "<stage>/<unique name>".
def raw_file(batch: str) -> Path:
    return RAW / f"{batch}.jsonl"


def job_file(batch: str) -> Path:
    return JOBS / f"{batch}.pickle"


def notice_file(batch: str) -> Path:
    return NOTICES / f"{batch}.jsonl"


def records_part(batch: str) -> Path:
    return PARTS / f"{batch}.records.parquet"


def details_part(batch: str) -> Path:
    return PARTS / f"{batch}.details.parquet"
