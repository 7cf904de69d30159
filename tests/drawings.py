"""Figures and tables from stored Parquet files, without Snakemake."""

import io
import shutil
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from kernelsweep.config.figure_and_table_models import Presentation
from kernelsweep.present.figures.draw_and_save import drawn
from kernelsweep.present.spreadsheets import as_csv
from kernelsweep.present.tables.markdown_latex_csv import write_table
from kernelsweep.present.views.load_results import Study
from projects import REPOSITORY

H100 = REPOSITORY / "results" / "h100"
GALLERY, DLMC = H100 / "gallery", H100 / "dlmc"
NAMES = ["<script>alert(1)</script>", "a_b & 50%", "$x$", "a|b", "=1+1", "_under", "[*\\#~^{é}]--", "(a)"]


def study_of(results, **sections):
    return Study(results, Presentation.model_validate(sections))


def copy_tables(results, folder, changes=None):
    """`changes` maps a column of the summary to a function that gives its new value for a row."""
    folder.mkdir()
    for parquet in results.glob("*.parquet"):
        shutil.copy(parquet, folder)
    summary = pq.read_table(folder / "summary.parquet")
    columns = {name: summary[name] for name in summary.column_names}
    columns |= {name: [*map(value_of, summary.to_pylist())] for name, value_of in (changes or {}).items()}
    pq.write_table(pa.table(columns, metadata=summary.schema.metadata), folder / "summary.parquet")
    return folder


def fields(page, selector="#cells"):
    """The texts of the rows of a report's tables, without the button that opens a cell."""
    script = "rows => rows.map(r => [...r.cells].filter(c => !c.matches('.open')).map(c => c.textContent.trim()))"
    return page.locator(f"{selector} tbody tr:not(.opened)").evaluate_all(script)


def draw(results, derived=None, **figure):
    with drawn(study_of(results, figures={"f": figure}, derived=derived or {}), "f") as (drawing, plotted):
        drawing.draw_without_rendering()
        texts = [(text.get_text(), text.get_window_extent()) for text in _texts(drawing) if text.get_text()]
    said = " ".join(" ".join(text for text, _ in texts).split())
    return SimpleNamespace(figure=drawing, axes=drawing.axes, csv=read_csv(as_csv(plotted)), texts=texts, said=said)


def tabulate(results, folder, derived=None, **table):
    for parquet in results.glob("*.parquet"):
        (folder / parquet.name).unlink(missing_ok=True)
        (folder / parquet.name).symlink_to(parquet)
    markdown = write_table(study_of(folder, tables={"t": table}, derived=derived or {}), "t")
    latex, csv = markdown.with_suffix(".tex"), read_csv(markdown.with_suffix(".csv").read_bytes())
    return SimpleNamespace(markdown=markdown.read_text(), latex=latex.read_text(), csv=csv)


def read_csv(content):
    return pd.read_csv(io.BytesIO(content))


def read(results, table="summary", **chosen):
    rows = pd.read_parquet(results / f"{table}.parquet")
    for column, value in chosen.items():
        rows = rows[rows[column] == value]
    return rows


def geomean(values):
    return np.exp(np.log(values).mean())


def assert_equal(plotted, expected):
    """Two series by the same index, in any order."""
    assert len(expected) > 0
    pd.testing.assert_series_equal(
        plotted.sort_index(), expected.sort_index(), rtol=1e-12, check_names=False, check_index_type=False
    )


def _texts(drawing):
    yield from drawing.texts
    yield from (text for legend in drawing.legends for text in legend.get_texts())
    for axes in drawing.axes:
        yield from (axes.title, *axes.texts)
        for axis in (axes.xaxis, axes.yaxis):
            yield from (*axis.get_ticklabels(which="both"), *[axis.label] * axis.label.get_visible())
