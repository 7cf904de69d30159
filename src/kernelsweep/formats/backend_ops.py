"""What `test-backend-ops perf` of llama.cpp and ggml prints. A time counts only on the line of its own case."""

import re

from kernelsweep.formats.timings import NoTiming, Timings

_BACKEND = re.compile(r"Backend [0-9]+/[0-9]+:? \(?([^)]+)\)?")
_CASE = re.compile(r"\s*([A-Z][A-Z0-9_]*\(.*?\)):\s*(.*)")
_TIME = re.compile(r"[0-9]+ runs -\s*(\S+) (\S+)/run\b")
_FAILED = re.compile(r"^ *(Backend [^:\n]+: )?FAIL\s*$", re.MULTILINE)


def read_backend_ops(text: str) -> Timings:
    results, backend, stray = [], "", None
    for line in text.splitlines():
        if heading := _BACKEND.match(line):
            backend = heading[1].strip()
        elif result := _CASE.fullmatch(line):
            results.append((backend, result[1], result[2].strip()))
        elif _TIME.search(line):
            stray = line.strip()
    has_one_backend = len({backend for backend, _, _ in results}) == 1
    timings = Timings()
    for backend, operation, said in results:
        case = operation if has_one_backend else f"{backend} {operation}"
        if time := _TIME.match(said):
            # printf never groups thousands here, so a comma is the locale's decimal mark.
            timings.add(case, time[1].replace(",", "."), time[2])
        elif said.startswith(("not supported", "skipping")):
            timings.unsupported[case] = said
        else:
            timings.failed[case] = f"its line has no time, but {said!r}. Use the perf mode, and log to stderr"
    if (verdict := _FAILED.search(text)) and not timings.failed:
        timings.failed[""] = f"test-backend-ops ends with '{verdict[0].strip()}'"
    if stray and not timings.failed:
        timings.failed[""] = f"other output hides the name of the case in {stray[:200]!r}. Log to stderr"
    if not timings.cases:
        raise NoTiming("test-backend-ops reported no case. Check the filter, and use the perf mode's console output")
    return timings
