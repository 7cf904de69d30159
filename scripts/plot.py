"""Draws the figure that a spec describes: plot.py SPEC"""

import sys
from pathlib import Path

from kernelsweep.errors import plain_exit
from kernelsweep.python_gc import gc_paused

with plain_exit():
    with gc_paused():
        from kernelsweep.present.figures.draw_and_save import write_figure
        from kernelsweep.present.views.load_results import Study
        from kernelsweep.store.layout import figure_files
        from kernelsweep.store.output_freshness import store_checksums
        from kernelsweep.store.view_specs import invalidate_if_files_changed

    study = Study.of_spec(spec := Path(sys.argv[1]))
    invalidate_if_files_changed(spec)
    (name,) = study.presentation.figures
    write_figure(study, name)
    store_checksums(Path(), figure_files(name))
