"""The paths of everything under `results/`, relative to the project folder."""

from pathlib import Path

RESULTS = Path("results")
RAW = RESULTS / "raw"
NCU_REPORTS = RAW / "reports"
READS = RAW / "reads"
BUILDS = RESULTS / "builds"
CACHES = RESULTS / "caches"
PARTS = RESULTS / "parts"
WORK = RESULTS / "work"
LOGS = RESULTS / "logs"
CELL_LOGS = LOGS / "cells"
SUMMARY = RESULTS / "summary.parquet"
ACTIVITIES = RESULTS / "activities.parquet"
FIGURES = RESULTS / "figures"
TABLES = RESULTS / "tables"
REPORT = RESULTS / "report.html"
OVERVIEW = RESULTS / "summary.txt"
_OTHER_TABLES = (
    *("comparisons", "samples", "launches", "advice", "activities", "categories", "commands", "best"),
    *("source_lines", "machine_code"),
)
SUMMARY_FILES = (SUMMARY, OVERVIEW, *(RESULTS / f"{name}.parquet" for name in _OTHER_TABLES))
PLAN_FILE = WORK / "plan.json"
BATCHES_IN_USE = WORK / "batches.json"
PARTS_IN_USE = WORK / "parts.json"
LAST_RUN = WORK / "config.json"
EARLIER_RUNS = WORK / "configs.json"
COVERED_FILES = WORK / "covered.json"
DIGESTS = WORK / "digests.json"
SHAPES = WORK / "shapes.json"
SPECS = WORK / "specs"
REPORT_SPEC = SPECS / "report.json"
VERDICTS = WORK / "verdicts.marshal"
JOBS = WORK / "jobs"
JOB_SIZES = JOBS / "sizes.json"
UNFINISHED_BLOCKS = WORK / "blocks"
NOTICES = WORK / "notices"
SHARED_BUILDS = JOBS / "built"
HOOKS = WORK / "hooks"
REVISIONS = WORK / "revisions"
CHECKSUMS = WORK / "checksums"
COPIED_BUILDS = WORK / "copied"
LOCK = WORK / "lock"
BUILD_LOCK = WORK / "build.lock"


# A batch is named "<stage>/<unique name>".
def stage_of(batch: str) -> str:
    return batch.partition("/")[0]


def raw_file(batch: str) -> Path:
    return RAW / f"{batch}.jsonl"


def journal_file(batch: str) -> Path:
    return RAW / f"{batch}.journal"


def reads_file(name: str) -> Path:
    return READS / f"{name}.json"


def job_file(batch: str) -> Path:
    return JOBS / f"{batch}.pickle"


def log_file(batch: str) -> Path:
    return LOGS / f"{batch}.log"


def progress_file(batch: str) -> Path:
    return JOBS / f"{batch}.tally"


def done_file(batch: str) -> Path:
    """The empty file that marks a job as finished."""
    return JOBS / f"{batch}.done"


def notice_file(batch: str) -> Path:
    """The file in which a job lists the cells that it skipped, with the reasons."""
    return NOTICES / f"{batch}.jsonl"


# The signature stands for the batch's records, so a raw file that was copied in two goes gets new parts.
def records_part(batch: str, signature: str) -> Path:
    return PARTS / f"{batch}.{signature}.records.parquet"


def details_part(batch: str, signature: str) -> Path:
    return PARTS / f"{batch}.{signature}.details.parquet"


def batch_of_part(part: Path) -> str:
    return f"{part.parent.name}/{part.name.rsplit('.', 3)[0]}"


def has_parts(root: Path, batch: str, signature: str) -> bool:
    return all((root / part(batch, signature)).exists() for part in (records_part, details_part))


def figure_files(name: str, results: Path = RESULTS) -> list[Path]:
    return [results / FIGURES.name / f"{name}.{suffix}" for suffix in ("pdf", "png", "csv")]


def table_files(name: str, results: Path = RESULTS) -> list[Path]:
    return [results / TABLES.name / f"{name}.{suffix}" for suffix in ("md", "tex", "csv")]


def figure_spec(name: str) -> Path:
    return SPECS / "figures" / f"{name}.json"


def table_spec(name: str) -> Path:
    return SPECS / "tables" / f"{name}.json"


def durations_file(stage: str) -> Path:
    """The file in which each finished job of a stage notes how long it took."""
    return WORK / "durations" / f"{stage}.jsonl"
