"""A file for each figure, each table and the report, with all that its job depends on besides the results."""

import json
import zlib
from pathlib import Path
from typing import Any, NamedTuple

from kernelsweep.config import marks
from kernelsweep.config.default_figures import presentation_of
from kernelsweep.config.views import Presentation
from kernelsweep.plan.command_files import CommandReader
from kernelsweep.plan.coverage import Coverage
from kernelsweep.plan.project_files import ProjectFiles
from kernelsweep.plan.sweep import Sweep
from kernelsweep.plan.views import script_sources
from kernelsweep.store import layout
from kernelsweep.store.derived import drawing_checksum


class Spec(NamedTuple):
    content: bytes
    outputs: list[Path]


def specs_of(sweep: Sweep, root: Path) -> dict[Path, Spec]:
    presentation, project = presentation_of(sweep.config), ProjectFiles(root, [])
    common = {"plan": zlib.crc32(sweep.manifest), "code": drawing_checksum()}

    def content(figures: dict[str, Any], tables: dict[str, Any], files: str | None = None) -> bytes:
        own = Presentation(derived=presentation.derived, labels=presentation.labels, figures=figures, tables=tables)
        return json.dumps({"presentation": own.model_dump(exclude_unset=True), "files": files, **common}).encode()

    specs = {}
    for name, figure in presentation.figures.items():
        files = None
        if figure.script:
            mentions = CommandReader(project).read([("python3", figure.script)], {}, marks.ROOT)
            sources = script_sources(figure, project, ("figures", name))
            files = Coverage(project, sweep.digests).of(sources, mentions).digest
        specs[layout.figure_spec(name)] = Spec(content({name: figure}, {}, files), layout.figure_files(name))
    for name, table in presentation.tables.items():
        specs[layout.table_spec(name)] = Spec(content({}, {name: table}), layout.table_files(name))
    parts = str(zlib.crc32(b"".join(spec.content for spec in specs.values())))
    specs[layout.REPORT_SPEC] = Spec(content(presentation.figures, presentation.tables, parts), [layout.REPORT])
    return specs
