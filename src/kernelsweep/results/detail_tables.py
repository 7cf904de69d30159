"""The detailed tables (timed processes, ncu's launches and CUPTI's activities), and the commands table.

The detailed tables can have millions of rows, and so are written a piece at a time. Each row has its cell's identity.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from kernelsweep.results.arrow_types import TEXT, without_surrogates
from kernelsweep.results.cell_results import CellResults
from kernelsweep.results.latest_results import Result
from kernelsweep.results.parquet_cache import READ_ERRORS, details_schema, open_part, parse
from kernelsweep.results.record_metrics import Row
from kernelsweep.results.table_columns import with_identity
from kernelsweep.store import layout

_ROWS_IN_A_PIECE = 1 << 16


class _RowRange(NamedTuple):
    """Adjacent rows of one record."""

    batch: str
    first_row: int
    rows: int
    cell: int = 0
    baseline: str | None = None


class Details:
    """A reader of one stage's detailed rows in the Parquet cache."""

    def __init__(self, root: Path, batches: Mapping[str, str], stage: str) -> None:
        self._root, self._batches, self._stage = root, batches, stage
        self._schema = details_schema(stage)
        self._part = lru_cache(maxsize=64)(self._open)
        self._group = lru_cache(maxsize=8)(self._read_group)

    def of(self, result: Result) -> Iterator[pa.Table]:
        """One result's rows, in pieces."""
        return map(self._rows, _in_pieces([_RowRange(result.batch, result.first_row, result.rows)]))

    def tables(self, cells: Sequence[CellResults], identity: pa.Table) -> Iterator[pa.Table]:
        """The stage's detailed table for these cells, in pieces. There is always at least one."""
        row_ranges = (
            _RowRange(result.batch, result.first_row, result.rows, number, baseline)
            for number, cell in enumerate(cells)
            for baseline, result in _shown(cell, self._stage)
        )
        for piece in _in_pieces(row_ranges):
            table, sizes = self._rows(piece), np.array([each.rows for each in piece], int)
            if self._stage == "timing":
                baselines = pa.array([without_surrogates(each.baseline) for each in piece], TEXT)
                table = table.add_column(0, "baseline", baselines.take(np.repeat(np.arange(len(piece)), sizes)))
            yield with_identity(identity, np.repeat(np.array([each.cell for each in piece], int), sizes), table)

    def _rows(self, piece: Sequence[_RowRange]) -> pa.Table:
        if not piece:
            return self._schema.empty_table()
        batches, first_rows, sizes, *_ = zip(*piece, strict=True)
        names, batch_of = np.unique(batches, return_inverse=True)
        batch_of, ends = np.repeat(batch_of, sizes), np.cumsum(sizes)
        rows = np.arange(ends[-1]) + np.repeat(np.array(first_rows) - (ends - sizes), sizes)
        tables, places = [], []
        for number, batch in enumerate(map(str, names)):
            starts, own = self._part(batch)[1], np.flatnonzero(batch_of == number)
            groups = np.searchsorted(starts, rows[own], side="right") - 1
            for group in np.unique(groups):
                places.append(own[groups == group])
                tables.append(self._group(batch, int(group)).take(rows[places[-1]] - starts[group]))
        return pa.concat_tables(tables).take(np.argsort(np.concatenate(places), kind="stable"))

    def _open(self, batch: str) -> tuple[pq.ParquetFile, np.ndarray]:
        """Opens a batch's details part. Also returns the first row of each row group."""
        try:
            file = open_part(self._root / layout.details_part(batch, self._batches[batch]))
        except READ_ERRORS:
            file = self._parsed_again(batch)
        return file, np.cumsum([0, *(file.metadata.row_group(n).num_rows for n in range(file.num_row_groups))])

    def _read_group(self, batch: str, group: int) -> pa.Table:
        try:
            table = self._part(batch)[0].read_row_group(group, use_threads=False)
        except READ_ERRORS:
            self._part.cache_clear()
            table = self._parsed_again(batch).read_row_group(group)
        return table.cast(self._schema)

    def _parsed_again(self, batch: str) -> pq.ParquetFile:
        return open_part(self._root / layout.details_part(batch, parse(self._root, batch)))


def _in_pieces(row_ranges: Iterable[_RowRange]) -> Iterator[list[_RowRange]]:
    piece, room = list[_RowRange](), _ROWS_IN_A_PIECE
    for row_range in row_ranges:
        while row_range.rows > room:
            yield [*piece, row_range._replace(rows=room)]
            row_range = row_range._replace(first_row=row_range.first_row + room, rows=row_range.rows - room)
            piece, room = [], _ROWS_IN_A_PIECE
        piece.append(row_range)
        room -= row_range.rows
    yield piece


def _shown(cell: CellResults, stage: str) -> Iterator[tuple[str | None, Result]]:
    """The records behind the cell's metrics, each with its baseline's label if it is a comparison."""
    comparisons = cell.comparisons if stage == "timing" else []
    # Under the ncu timer, the timing is the profile.
    if (own := cell.measured(stage)) and not (comparisons and comparisons[0]) and own.batch.startswith(stage):
        yield None, own
    for versus, comparison in zip(cell.entry["baselines"], comparisons, strict=False):
        if comparison:
            yield versus["label"], comparison


def command_rows(cells: Sequence[CellResults]) -> list[list[Row]]:
    """The commands behind the results: for each cell, those that it is the first in its experiment to use.

    The first of the cells that share their settings and build represents them all.
    """
    cells_of_kind, known = Counter(cell.entry["kind"] for cell in cells), dict[tuple[str, ...], Row]()
    rows: list[list[Row]] = [[] for _ in cells]
    for own, cell in zip(rows, cells, strict=True):
        count = cells_of_kind.pop(cell.entry["kind"], 0)
        for stage, command in cell.entry["commands"] if count else ():
            if (key := (cell.entry["columns"]["experiment"], stage, command)) not in known:
                own.append(known.setdefault(key, {"stage": stage, "command": without_surrogates(command), "cells": 0}))
            known[key]["cells"] += count
    return rows
