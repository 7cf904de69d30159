"""Draws the figure that a spec describes: plot.py SPEC"""

import sys
from pathlib import Path

from kernelsweep.errors import plain_exit

with plain_exit():
    from kernelsweep.analysis.figures.files import write_figure
    from kernelsweep.analysis.views.study import Study

    study = Study.of_spec(Path(sys.argv[1]))
    write_figure(study, *study.presentation.figures)
