"""Writes report.html from the template page.html, with the study's answers, figures, tables and provenance."""

import base64
import struct
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined

from kernelsweep import __version__
from kernelsweep.grouping import grouped
from kernelsweep.present.report.answer_section import answer_of
from kernelsweep.present.report.packed_data import packed_data
from kernelsweep.present.report.provenance_section import machines_of, measurements_of
from kernelsweep.present.report.reasons import Reasons
from kernelsweep.present.tables.pivot import Pivot, grid_of
from kernelsweep.present.views.load_results import Study
from kernelsweep.results.cell_results import PROBLEM_STATUSES, is_ruled_out
from kernelsweep.store import layout
from kernelsweep.store.atomic import write_atomically

_MAX_REASONS = 6
# Print-sized type is too small for a screen.
_IMAGE_PIXELS_PER_CSS_PIXEL = 2.1


class _Picture(NamedTuple):
    name: str
    png: str
    width: int
    height: int


class _Fault(NamedTuple):
    """The cells that went wrong for one reason."""

    status: str
    reason: str
    kernels: list[str]
    rows: list[int]


def write_report(study: Study) -> Path:
    loader = PackageLoader("kernelsweep.present.report", ".")
    environment = Environment(loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    reasons, faults = Reasons(study), _faults(study)
    answers = [answer_of(study, experiment, reasons) for experiment in study.experiments]
    page = environment.get_template("page.html").render(
        version=__version__,
        answers=answers,
        faults=faults[:_MAX_REASONS],
        has_results="ok" in study.column("status"),
        fault_count=sum(len(fault.rows) for fault in faults),
        warnings=Counter(filter(None, study.column(study.own("warning")))).most_common(_MAX_REASONS),
        pictures=[_picture(study, name) for name in study.presentation.figures],
        tables={name: grid_of(Pivot(study, name)) for name in study.presentation.tables},
        measurements=measurements_of(study),
        machines=machines_of(study),
        data=packed_data(study, reasons),
    )
    write_atomically(path := study.results / layout.REPORT.name, page.encode(errors="replace"))
    return path


def _faults(study: Study) -> list[_Fault]:
    outcomes, kernels = study.own_rows("summary", "status", "reason", "build_status", "problem"), study.column("kernel")
    troubled = (
        row
        for row, (status, _, build_status, problem) in enumerate(outcomes)
        if status in PROBLEM_STATUSES and not is_ruled_out(status, build_status, bool(problem))
    )
    faults = [
        _Fault(status, reason or "", [*dict.fromkeys(kernels[row] for row in rows)], rows)
        for (status, reason), rows in grouped(troubled, lambda row: outcomes[row][:2]).items()
    ]
    # Cells that an input rules out are expected, and must not push real faults off the list.
    return sorted(faults, key=lambda fault: (fault.status == "unsupported", -len(fault.rows)))


def _picture(study: Study, name: str) -> _Picture:
    png = layout.figure_files(name, study.results)[1].read_bytes()
    width, height = (round(pixels / _IMAGE_PIXELS_PER_CSS_PIXEL) for pixels in struct.unpack_from(">II", png, 16))
    return _Picture(name, base64.b64encode(png).decode(), width, height)
