"""`kernelsweep why` explains the comparisons that match a selection.

It needs only the Parquet tables, so it works on a machine that can measure nothing.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path

from kernelsweep.config.figure_and_table_models import Presentation
from kernelsweep.present.views.load_results import Study
from kernelsweep.present.why_text import WhyText


def run_why(results: Path, selection: Mapping[str, Sequence[str]], metrics: bool, listing: bool) -> str:
    """Returns the text to print."""
    return "\n".join(WhyText(Study(results, Presentation()), metrics, listing).lines(selection))
