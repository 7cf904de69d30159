"""Writes report.html."""

import base64
import struct
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined

from kernelsweep import __version__
from kernelsweep.analysis.cell_results import WENT_WRONG
from kernelsweep.analysis.report.answer import answer_of
from kernelsweep.analysis.report.data import packed_data
from kernelsweep.analysis.report.provenance import origins
from kernelsweep.analysis.tables.grid import grid_of
from kernelsweep.analysis.tables.pivot import Pivot
from kernelsweep.analysis.views.study import Study
from kernelsweep.store import layout
from kernelsweep.store.atomic import write_atomically

_MOST_REASONS = 6
# Print-sized type is too small for a screen.
_PIXELS_IN_A_SCREEN_PIXEL = 2.1


class _Picture(NamedTuple):
    name: str
    png: str
    width: int


def write_report(study: Study) -> Path:
    loader = PackageLoader("kernelsweep.analysis.report", ".")
    environment = Environment(loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    outcomes = study.own_rows("summary", "status", "reason")
    faults = Counter((status, reason) for status, reason in outcomes if status in WENT_WRONG)
    page = environment.get_template("page.html").render(
        version=__version__,
        answers=[answer_of(study, experiment) for experiment in study.experiments],
        # Cells that an input rules out are expected, and must not push real faults off the list.
        faults=sorted(faults.most_common(), key=lambda fault: fault[0][0] == "unsupported")[:_MOST_REASONS],
        has_results=any(status == "ok" for status, _ in outcomes),
        fault_count=faults.total(),
        warnings=Counter(filter(None, study.column(study.own("warning")))).most_common(_MOST_REASONS),
        pictures=[_picture(study, name) for name in study.presentation.figures],
        tables={name: grid_of(Pivot(study, name)) for name in study.presentation.tables},
        origins=origins(study),
        data=packed_data(study),
    )
    write_atomically(path := study.results / layout.REPORT.name, page.encode(errors="replace"))
    return path


def _picture(study: Study, name: str) -> _Picture:
    png = layout.figure_files(name, study.results)[1].read_bytes()
    (pixels,) = struct.unpack_from(">I", png, 16)
    return _Picture(name, base64.b64encode(png).decode(), round(pixels / _PIXELS_IN_A_SCREEN_PIXEL))
