"""The readers for the values of `timing.format`: Google Benchmark, nvbench and test-backend-ops.

`read_format` chooses among them and the CSV reader, which is in timing_csv.py.
"""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

from kernelsweep.errors import UnusableOutput
from kernelsweep.readers.printed_times import NoTiming, Timings, require_unique_cases
from kernelsweep.readers.text import benchmark_reports
from kernelsweep.readers.timing_csv import RowFilter, read_csv

JSON_REMEDY = "Only the JSON of Google Benchmark and nvbench is read. Have the times written as CSV"

# Before Google Benchmark 1.5, only its name marks an aggregate.
_GBENCH_AGGREGATE = re.compile(r"(.*)_(mean|median|stddev|BigO|RMS)")

# nvbench's mean times, in order of preference. All but the cold GPU time add a suffix to the case's name, so that a
# speedup never compares two different timers.
_NVBENCH_MEANS = {
    "nv/cold/time/gpu/mean": "",
    "Average GPU Time (Cold)": "",
    "nv/batch/time/gpu/mean": " (batch)",
    "Average GPU Time (Batch)": " (batch)",
    "nv/cpu_only/time/cpu/mean": " (cpu)",
}

# The lines of test-backend-ops.
_BACKEND = re.compile(r"Backend [0-9]+/[0-9]+:? \(?([^)]+)\)?")
_CASE = re.compile(r"\s*([A-Z][A-Z0-9_]*\(.*?\)):\s*(.*)")
_TIME = re.compile(r"[0-9]+ runs -\s*(\S+) (\S+)/run\b")
# Newer versions print it without the case's name, and go on.
_NO_MEMORY = "failed to allocate"
_FAILED = re.compile(r"^ *(Backend [^:\n]+: )?FAIL\s*$", re.MULTILINE)


def read_format(
    name: str,
    text: str,
    unit: str | None = None,
    columns: Mapping[str, Any] | None = None,
    row_filter: RowFilter | None = None,
) -> Timings:
    """Reads the times in the text with the reader for the format `name`."""
    if name == "csv":
        return read_csv(text, unit, columns or {}, row_filter)
    read = {"gbench": read_gbench, "nvbench": read_nvbench, "test-backend-ops": read_backend_ops}[name]
    try:
        return read(text)
    except (KeyError, TypeError, AttributeError) as error:
        lack = f": an entry has no {error}" if isinstance(error, KeyError) else ""
        origin = " It looks like pytest-benchmark's." if '"machine_info"' in text else ""
        raise UnusableOutput(
            f"the report is not laid out as {name}'s are{lack}.{origin} {JSON_REMEDY}, or check timing.format"
        ) from None


def read_gbench(text: str) -> Timings:
    """Reads Google Benchmark's JSON report. Each repetition's real time is a sample."""
    if not (reports := benchmark_reports(text)):
        raise NoTiming("there is no Google Benchmark JSON. Add --benchmark_format=json, and check any filter")
    timings, medians = Timings(), []
    families = set()
    for row in (row for report in reports for row in report["benchmarks"]):
        case, aggregate = _name_and_aggregate(row)
        if row.get("error_occurred"):
            timings.failed[case] = str(row.get("error_message") or "the benchmark reported an error")
        elif row.get("skipped"):
            timings.unsupported[case] = str(row.get("skip_message") or "skipped")
        elif aggregate is None:
            timings.add(case, row["real_time"], row["time_unit"])
            families.add((case, row.get("family_index"), row.get("per_family_instance_index")))
        elif aggregate == "median":
            medians.append((case, row))
    require_unique_cases(case for case, *_ in families)
    for report in reports:
        # Before version 1.6, a duplicate name shows only as a second row with repetition_index 0.
        firsts = (_name_and_aggregate(row) for row in report["benchmarks"] if row.get("repetition_index") == 0)
        require_unique_cases(case for case, aggregate in firsts if aggregate is None and case in timings.samples)
    # With --benchmark_report_aggregates_only, the median is all that is left of the repetitions.
    repeated = timings.cases
    for case, row in medians:
        if case not in repeated:
            timings.add(case, row["real_time"], row["time_unit"])
    return timings


def _name_and_aggregate(row: dict[str, Any]) -> tuple[str, str | None]:
    if "run_type" not in row and (match := _GBENCH_AGGREGATE.fullmatch(row["name"])):
        return match[1], match[2]
    is_aggregate = row.get("run_type") == "aggregate"
    return str(row.get("run_name") or row["name"]), row.get("aggregate_name", "") if is_aggregate else None


def read_nvbench(text: str) -> Timings:
    """Reads nvbench's JSON report, in its layouts since 2021.

    Each state is a case, and its mean time the one sample.
    """
    if not (reports := benchmark_reports(text)):
        raise NoTiming("there is no nvbench JSON. Add --json {scratch}/report.json")
    for report in reports:
        # Benchmarks of one name are told apart by their axes.
        named = ((each["name"], _named_states(each)) for each in report["benchmarks"])
        require_unique_cases(f"{benchmark} {name}" for benchmark, states in named for name, _ in states)
    _require_same_devices(reports)
    states = [
        (benchmark["name"], name, state)
        for report in reports
        for benchmark in report["benchmarks"]
        for name, state in _named_states(benchmark)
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
        elif mean := next((tag for tag in _NVBENCH_MEANS if tag in summaries), None):
            fields = summaries[mean].get("data") or summaries[mean].get("values") or summaries[mean]
            timings.add(case + _NVBENCH_MEANS[mean], dict(_by_name(fields))["value"]["value"], "s")
        else:
            timings.failed[case] = "nvbench reported no mean time"
    return timings


def _named_states(benchmark: dict[str, Any]) -> list[tuple[str, Any]]:
    """The states with their names. nvbench rounds axis values in a name, so namesakes get the exact ones."""
    states = [*_by_name(benchmark["states"])]
    counts = Counter(name for name, _ in states)

    def exact(state: dict[str, Any]) -> str:
        axes = (f"{axis}={each['value']}" for axis, each in _by_name(state.get("axis_values")))
        return " ".join([f"Device={state.get('device') or 0}", *axes])

    return [(exact(state) if counts[name] > 1 and state.get("axis_values") else name, state) for name, state in states]


def _require_same_devices(reports: list[dict[str, Any]]) -> None:
    models: dict[object, str] = {}
    for device in (device for report in reports for device in report.get("devices") or ()):
        if (model := models.setdefault(device.get("id"), device.get("name"))) != device.get("name"):
            raise UnusableOutput(
                f"device {device.get('id')} is {model} in one report and {device.get('name')} in another, "
                "and their times would mix. Keep each GPU's reports apart"
            )


def _by_name(entries: Any) -> Iterator[tuple[str, Any]]:
    """The entries with their names.

    Some nvbench versions write an object keyed by name, and others a list of objects that each have a name.
    """
    if isinstance(entries, dict):
        return iter(entries.items())
    return ((entry.get("tag") or entry.get("name") or entry["description"], entry) for entry in entries or [])


def read_backend_ops(text: str) -> Timings:
    """Reads the output of llama.cpp's and ggml's `test-backend-ops perf`.

    A time counts only on the line of its own case.
    """
    results, backend, stray = [], "", None
    for line in text.splitlines():
        if heading := _BACKEND.match(line):
            backend = heading[1].strip()
        elif result := _CASE.fullmatch(line):
            results.append((backend, result[1], result[2].strip()))
        elif line.strip().startswith(_NO_MEMORY):
            results.append((backend, f"unnamed case {len(results) + 1}", _NO_MEMORY))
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
        elif said.startswith(_NO_MEMORY):
            timings.failed[case] = f"{said}. Leave it out with the program's filter, or list this under `unsupported`"
        else:
            timings.failed[case] = f"its line has no time, but {said!r}. Use the perf mode, and log to stderr"
    if (verdict := _FAILED.search(text)) and not timings.failed:
        timings.failed[""] = f"test-backend-ops ends with '{verdict[0].strip()}'"
    if stray and not timings.failed:
        timings.failed[""] = f"other output hides the name of the case in {stray[:200]!r}. Log to stderr"
    if not timings.cases:
        raise NoTiming("test-backend-ops reported no case. Check the filter, and use the perf mode's console output")
    return timings
