"""Half of a character, which JSON and YAML can write as an escape, and which Parquet refuses."""

import json

import pyarrow as pa
import pytest

from kernelsweep.errors import KernelsweepError, UnusableOutput
from kernelsweep.readers.batch_output import read_reports
from kernelsweep.readers.timing_formats import read_gbench
from kernelsweep.results import table_columns
from kernelsweep.results.parquet_cache import details_schema
from kernelsweep.results.record_metrics import reduce_timing


def report(*names):
    rows = [{"name": name, "family_index": n, "real_time": 5, "time_unit": "ns"} for n, name in enumerate(names)]
    return json.dumps({"benchmarks": rows})


def test_a_reader_replaces_it_and_nothing_else():
    timings = read_gbench(report("a\ud800", "\udc00\ud800b", "c\U0001f600", "d\\ud800", "e\\\udfff"))
    assert [*timings.samples] == ["a?", "??b", "c\U0001f600", "d\\ud800", "e\\?"]
    line = json.dumps({"id": "1", "status": "wrong", "reason": "a\ud800"})
    assert read_reports(line, {"1"})["1"]["reason"] == "a?"


def test_cases_that_differ_only_in_it_do_not_mix():
    with pytest.raises(UnusableOutput, match=r"two benchmarks are named 'a\?'"):
        read_gbench(report("a\ud800", "a\ud801"))


def test_a_record_that_was_stored_with_it_still_gives_its_rows():
    process = {"block": 0, "position": 0, "samples": {"a\ud800": [5.0], "b": [7.0]}}
    reduced = reduce_timing({"seed": 1, "processes": [process]})
    rows = [{"case": case, "time_ns": time_ns} for case, time_ns in reduced.metrics["times"].items()]
    for table in (
        pa.Table.from_pylist(reduced.details, details_schema("timing")),
        table_columns.typed_table(rows, table_columns.SUMMARY),
    ):
        assert table.select(["case", "time_ns"]).to_pydict() == {"case": ["a?", "b"], "time_ns": [5, 7]}


def test_a_config_may_have_a_pair_but_not_a_half(project):
    config = 'kernels: {k: {device: cpu, run: "echo %s"}}\nexperiments: {e: {matrix: {kernel: k}}}'
    assert project.plan(config % r"\ud83d\ude00")[0].runs["timing"].command == ("echo", "\U0001f600")
    with pytest.raises(KernelsweepError, match=r":1: kernels.k.run: \\ud800 is half of a character"):
        project.plan(config % r"\ud800")
