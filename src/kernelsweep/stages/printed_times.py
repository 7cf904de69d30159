"""Finds the times that a process left: on its output, or in a file in its scratch folder."""

import re
from contextlib import suppress
from functools import partial
from pathlib import Path

from kernelsweep.errors import UnusableOutput
from kernelsweep.formats.text import plain_text
from kernelsweep.formats.timing_formats import read_format
from kernelsweep.formats.timing_pattern import read_samples
from kernelsweep.formats.timings import NoTiming, Timings
from kernelsweep.store.work import Run
from kernelsweep.tools.process import OUTPUT_LIMIT_BYTES, Finished


def printed_timings(run: Run, finished: Finished, scratch: Path) -> Timings:
    options = run.options
    streams = [finished.stdout, finished.stderr]
    if file := options.get("file"):
        if not _is_readable(scratch / file):
            raise UnusableOutput(
                f"the program left no file {{scratch}}/{file} of at most {OUTPUT_LIMIT_BYTES >> 20} MiB"
            )
        streams = [plain_text((scratch / file).read_bytes())]
    if options["pattern"]:
        return Timings(read_samples(streams, options["pattern"], options["unit"]))

    read = partial(read_format, options["format"], unit=options["unit"], columns=options.get("columns"))
    found = {}
    # A report in a file comes first, since nothing else can have been printed into it.
    for path in [] if file else filter(_is_readable, sorted(scratch.rglob("*"))):
        with suppress(NoTiming):
            found[str(path.relative_to(scratch))] = read(plain_text(path.read_bytes()))
    if len(found) > 1:
        raise UnusableOutput(f"several files in {{scratch}} have times: {', '.join(found)}. Name one in timing.file")
    timings = next(iter(found.values())) if found else read(streams[0])
    # Not every format has a way to skip a case but to report an error.
    for case, reason in list(timings.failed.items()):
        if any(re.search(pattern, reason) for pattern in run.patterns.unsupported):
            timings.unsupported[case] = timings.failed.pop(case)
    return timings


def _is_readable(path: Path) -> bool:
    return path.is_file() and path.stat().st_size <= OUTPUT_LIMIT_BYTES
