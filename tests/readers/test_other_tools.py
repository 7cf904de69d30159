"""Tables and reports as other benchmark tools write them."""

import json

import pytest

from kernelsweep.cli.command_line import run_command_line
from kernelsweep.cli.read import read_any
from kernelsweep.config.expressions import BadExpression
from kernelsweep.errors import UnusableOutput
from projects import DATA

FILES = {path.name: path.read_text() for path in (DATA / "other_tools").iterdir()}
CUTLASS = {"value": "Runtime", "case": ["Operation"], "unit": "ms"}
GBENCH = {"value": "real_time", "case": ["name"]}
LIGER = {"value": "y_value_50", "case": ["kernel_provider", "x_value"], "unit": "ms"}
UNITS = {"blur": [850e3], "sharpen": [1.25e6], "erode": [2e9]}
GBENCH_LINES = FILES["gbench_aggregates.csv"].splitlines(keepends=True)


def read(source, unit=None, rows=None, **columns):
    parsed, samples = read_any(FILES.get(source, source), None, unit, columns, rows), {}
    for row in parsed.rows:
        samples.setdefault(row["case"], []).append(round(row["time_ns"], 3))
    return samples, "\n".join(parsed.notes)


@pytest.mark.parametrize(
    ("source", "options", "samples", "note"),
    [
        ("control_table.csv", {}, {"blur": [41500, 42500, 42000], "sharpen": [77000, 78000, 79000]}, ""),
        ("name,time_ns,status\na,1,ok\na,2,passed\n", {}, {"a": [1, 2]}, ""),
        ("status_skipped.csv", {}, {"blur": [41500], "erode": [18000]}, "sharpen: its status is skipped"),
        ("status_timeout.csv", {"rows": "status == 'ok'"}, {"blur": [41500], "erode": [18000]}, ""),
        ("name,time_ns,status\na,1,converged\n", {"rows": "status == 'converged'"}, {"a": [1]}, ""),
        (
            "cutlass_profiler.csv",
            CUTLASS | {"rows": "Disposition != 'incorrect' and `GB/s` > 1"},
            {"demo_sgemm_96x96": [125000], "demo_sgemm_192x48": [150000]},
            "",
        ),
        (
            "nvbench_skipped.csv",
            {"value": "GPU Time (sec)", "case": ["Side"]},
            {"256": [41500], "512": [160000]},
            "333: its Skipped is Yes",
        ),
        ("last_row_cut.csv", {}, {"blur": [41500], "sharpen": [77000]}, "cut off: it ends in 'ero'"),
        ("units_column.csv", {}, UNITS, ""),
        ("units_column.csv", {"unit": "ms"}, UNITS, ""),
        ("name,time\nblur,850 us\nsharpen,1.25ms\nerode,2 s\n", {}, UNITS, ""),
        ("name,time\n,[us]\na,2\n", {}, {"a": [2000]}, ""),
        ('name,time_ns\nsay "hi\nc,3\n"a\nb",1\n', {}, {"c": [3], "a b": [1]}, ""),
        ("name,time,unit\na,12.5,ns/op\n", {}, {"a": [12.5]}, ""),
        ("name,ns_per_op\na,12.5\n", {"value": "ns_per_op"}, {"a": [12.5]}, ""),
        ("name;Time / ns\na;1 234,5\n", {}, {"a": [1234.5]}, ""),
        (",name,time_ns\n0,a,1\n1,a,2\n", {}, {"a": [1, 2]}, ""),
        ("total_row.csv", {}, {"blur": [1.5e6], "sharpen": [2.25e6], "erode": [4e6]}, "aggregate: Total"),
        ("total_row.csv", {"rows": "name in ['Total', 'erode']"}, {"erode": [4e6], "Total": [7.75e6]}, ""),
        ("name,time_ns\ntotal,5\n", {}, {"total": [5]}, ""),
        ("name,time_ns\na,1\nb,2\nMean,1.5\nMax,2\n", {}, {"a": [1], "b": [2]}, "aggregate: Mean, Max"),
        ("name,time_ns\na,1\nb,2\nsum,7\nmax,2\n", {}, {"a": [1], "b": [2], "sum": [7], "max": [2]}, ""),
        ("name,run,time_ns\na,1,5\na,2,7\na,mean,6\n", {"case": ["name"]}, {"a": [5, 7]}, "aggregate: mean"),
        ("name,time_ns\nreduce,1\nreduce_mean,1\n", {}, {"reduce": [1], "reduce_mean": [1]}, ""),
        ("gbench_aggregates.csv", GBENCH, {"BM_blur/256": [41000, 42000, 46000]}, "BM_blur/256_cv"),
        ("".join(GBENCH_LINES[:1] + GBENCH_LINES[4:]), GBENCH, {"BM_blur/256": [42000]}, "BM_blur/256_mean"),
        ("".join(GBENCH_LINES[:2]) + '"b",,,,,,,,false,"no AVX"\n', GBENCH, {"BM_blur/256": [41000]}, "b: no AVX"),
        (
            "speed_and_memory.csv",
            LIGER | {"rows": 'metric_name == "speed" and x_value < 2048'},
            {"kernel_provider=fused x_value=1024": [250000], "kernel_provider=eager x_value=1024": [750000]},
            "",
        ),
        ("nsys_kern_exec_sum.csv", {"value": "KAvg (ns)", "case": ["Count"]}, {"20": [41500.5], "10": [77000]}, ""),
        ("nvbench_namesake_states.json", {}, {"threshold Keep=0.999999": [25000], "threshold Keep=1": [4000]}, ""),
        ("name,time_ns\nshift,200000\nshift,50\n", {}, {"shift": [200000, 50]}, "may time different things"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_only_measurements_become_samples(source, options, samples, note):
    found, notes = read(source, **options)
    assert found == samples
    assert note in notes if note else not notes


@pytest.mark.parametrize(
    ("source", "options", "words"),
    [
        *(
            (f"status_{each}.csv", {}, f"sharpen: its status is {each}")
            for each in ("incorrect", "mismatch", "timeout")
        ),
        ("cutlass_profiler.csv", CUTLASS, "48x192: its Disposition is incorrect"),
        ("name,time_ns,Status\na,1,Timed out\n", {}, "Timed out"),
        ("name,time_ns,status\na,1,diverged\n", {}, "may not mean success"),
        ("name,time_ns,correct\na,1,False\n", {}, "its correct is False"),
        ("name,time_ns,result\na,1,FAIL\n", {}, "its result is FAIL"),
        (GBENCH_LINES[0] + '"b",,,,,,,,true,"no memory"\n', GBENCH, "b: no memory"),
        ("iterations_parameter.csv", {}, r"differ in \['iterations'\]"),
        *(
            (f"name,{name}\na,2000\n", {"value": name, "unit": "s"}, "holds a rate")
            for name in ("ops_per_s", "GB/s", "tokens_s", "items_per_second", "GFLOPS", "Rate (elem/sec)", "ops per ms")
        ),
        ("speed_and_memory.csv", LIGER, "'MB' is not a unit of time"),
        ("speed_and_memory.csv", LIGER | {"rows": "metric == 1"}, "no column 'metric'. It has: kernel_name"),
        ("speed_and_memory.csv", LIGER | {"rows": "x_value == 1"}, "no row of the table meets"),
        ("speed_and_memory.csv", LIGER | {"rows": "x_name > 1"}, "'H' is not a number"),
        ("speed_and_memory.csv", LIGER | {"rows": "x_value"}, "not a condition"),
        ("nsys_kern_exec_sum.csv", {}, "Name the time's column"),
        ("nvbench_namesake_states.json", {"rows": "a == 1"}, "for a table of times"),
        (FILES["nvbench_namesake_states.json"].replace("0.999999", "1"), {}, "two benchmarks are named"),
        ("nvbench_two_devices.json", {}, "Example GPU Large in one report and Example GPU Small"),
        ("pytest_benchmark.json", {}, "an entry has no 'real_time'. It looks like pytest-benchmark's"),
        (json.dumps({"results": [{"mean": 1}]}), {}, "Only the JSON of Google Benchmark and nvbench"),
        ("pattern_with_values.mtx", {}, "more values than a pattern matrix takes"),
        ("backend_ops_allocation.log", {}, "unnamed case 2: failed to allocate"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_what_would_give_a_wrong_time_is_refused(source, options, words):
    with pytest.raises(UnusableOutput, match=words):
        read(source, **options)


@pytest.mark.parametrize("condition", ["a = 1", "baseline(a) == 1", ""])
def test_a_condition_that_fits_no_table_is_refused(condition):
    with pytest.raises(BadExpression):
        read("total_row.csv", rows=condition)


def test_the_command_takes_a_condition_and_repeated_case_options(monkeypatch, capsys):
    options = ["--case", "kernel", "--case", "n", "--rows", "n == 256"]
    monkeypatch.setattr("sys.argv", ["kernelsweep", "read", str(DATA / "other_tools/two_case_columns.csv"), *options])
    monkeypatch.setattr("signal.signal", lambda *_: None)
    run_command_line()
    assert capsys.readouterr().out.splitlines()[1:] == ["kernel=blur n=256,41500,0", "kernel=sharpen n=256,77000,0"]
