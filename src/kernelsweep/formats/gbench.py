"""Google Benchmark's JSON report. Each repetition's real time is a sample."""

import re
from typing import Any

from kernelsweep.formats.text import benchmark_reports
from kernelsweep.formats.timings import NoTiming, Timings, refuse_namesakes

# Before version 1.5, only its name marks an aggregate.
_AGGREGATE = re.compile(r"(.*)_(mean|median|stddev|BigO|RMS)")


def read_gbench(text: str) -> Timings:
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
    refuse_namesakes(case for case, *_ in families)
    for report in reports:
        # Before version 1.6, only a second first repetition shows them.
        firsts = (_name_and_aggregate(row) for row in report["benchmarks"] if row.get("repetition_index") == 0)
        refuse_namesakes(case for case, aggregate in firsts if aggregate is None and case in timings.samples)
    # With --benchmark_report_aggregates_only, the median is all that is left of the repetitions.
    repeated = timings.cases
    for case, row in medians:
        if case not in repeated:
            timings.add(case, row["real_time"], row["time_unit"])
    return timings


def _name_and_aggregate(row: dict[str, Any]) -> tuple[str, str | None]:
    if "run_type" not in row and (match := _AGGREGATE.fullmatch(row["name"])):
        return match[1], match[2]
    is_aggregate = row.get("run_type") == "aggregate"
    return str(row.get("run_name") or row["name"]), row.get("aggregate_name", "") if is_aggregate else None
