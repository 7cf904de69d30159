"""nvbench's JSON report, in its layouts since 2021. Each state is a case, and its mean time the one sample."""

import re
from collections.abc import Iterator
from typing import Any

from kernelsweep.formats.text import benchmark_reports
from kernelsweep.formats.timings import NoTiming, Timings, refuse_namesakes

# In order of preference. The others mark the case's name, so that two timers never meet in one ratio.
_MEANS = {
    "nv/cold/time/gpu/mean": "",
    "Average GPU Time (Cold)": "",
    "nv/batch/time/gpu/mean": " (batch)",
    "Average GPU Time (Batch)": " (batch)",
    "nv/cpu_only/time/cpu/mean": " (cpu)",
}


def read_nvbench(text: str) -> Timings:
    if not (reports := benchmark_reports(text)):
        raise NoTiming("there is no nvbench JSON. Add --json {scratch}/report.json")
    for report in reports:
        # Benchmarks of one name are told apart by their axes.
        named = ((each["name"], {name for name, _ in _by_name(each["states"])}) for each in report["benchmarks"])
        refuse_namesakes(f"{benchmark} {state}" for benchmark, names in named for state in names)
    states = [
        (benchmark["name"], name, state)
        for report in reports
        for benchmark in report["benchmarks"]
        for name, state in _by_name(benchmark["states"])
    ]
    has_one_device = len({state.get("device") for _, _, state in states} - {None}) <= 1
    timings = Timings()
    for benchmark, name, state in states:
        case = f"{benchmark} {re.sub(r'^Device=[0-9]+ ?', '', name) if has_one_device else name}".strip()
        summaries = dict(_by_name(state.get("summaries")))
        if state.get("is_skipped"):
            reason = str(state.get("skip_reason") or "skipped")
            # nvbench reports an exception, such as a CUDA error, as a skip.
            (timings.failed if reason.startswith("Unexpected error") else timings.unsupported)[case] = reason
        elif mean := next((tag for tag in _MEANS if tag in summaries), None):
            fields = summaries[mean].get("data") or summaries[mean].get("values") or summaries[mean]
            timings.add(case + _MEANS[mean], dict(_by_name(fields))["value"]["value"], "s")
        else:
            timings.failed[case] = "nvbench reported no mean time"
    return timings


def _by_name(entries: Any) -> Iterator[tuple[str, Any]]:
    """Some versions write an object keyed by name, and others a list of objects that carry theirs."""
    if isinstance(entries, dict):
        return iter(entries.items())
    return ((entry.get("tag") or entry.get("name") or entry["description"], entry) for entry in entries or [])
