"""`kernelsweep draw` writes the figures, tables and report from the config and the Parquet tables.

It plans nothing, so it needs no GPU, compiler, source or dataset.
"""

import json
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

import pyarrow.parquet as pq

from kernelsweep.config.default_figures import with_default_figures
from kernelsweep.config.load import errors_located_in, load
from kernelsweep.config.models import Config, fingerprint_of
from kernelsweep.present.figures.draw_and_save import write_figure
from kernelsweep.present.report.page import write_report
from kernelsweep.present.tables.markdown_latex_csv import write_table
from kernelsweep.present.views.load_results import Study
from kernelsweep.results.table_columns import FINGERPRINT
from kernelsweep.store import layout
from kernelsweep.store.locks import lock_project
from kernelsweep.store.view_specs import invalidate_spec


def run_draw(root: Path, config_files: Sequence[Path], results: Path) -> Iterator[Path]:
    """Writes each figure, each table and the report, and yields one path for each."""
    config, documents = load(root, config_files, {})
    if (lock := results.absolute() / layout.LOCK.relative_to(layout.RESULTS)).exists():
        lock_project(lock)
    with errors_located_in(documents):
        study = Study(results, with_default_figures(config))
        _warn_if_config_changed(config, results)
        # Otherwise the next run would take the files that are replaced here to be up to date.
        for spec in (results / layout.SPECS.relative_to(layout.RESULTS)).rglob("*.json"):
            invalidate_spec(spec)
        for name in study.presentation.figures:
            yield write_figure(study, name)
        for name in study.presentation.tables:
            yield write_table(study, name)
        yield write_report(study)


def _warn_if_config_changed(config: Config, results: Path) -> None:
    """Warns if the results come from another config. Tables of earlier releases do not record theirs."""
    measured = json.loads(pq.read_schema(results / layout.SUMMARY.name).metadata.get(FINGERPRINT, "{}"))
    if measured and (
        changed := [place for place, part in fingerprint_of(config).items() if measured.get(place) != part]
    ):
        problem = (
            f"the results are of another config: {', '.join(changed[:4])}{' and more' * (len(changed) > 4)} changed"
        )
        print(f"kernelsweep: warning: {problem}. `kernelsweep run` brings them up to date.", file=sys.stderr)
