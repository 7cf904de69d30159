"""`kernelsweep read`: each trap of each format, on recordings and on small files of our own."""

import csv
import io
import json
import subprocess

import pandas as pd
import pytest

from kernelsweep.backends.nvidia.ncu.launches import base_unit
from kernelsweep.backends.nvidia.ncu.output_parser import read_ncu
from kernelsweep.cli.read import read_any
from kernelsweep.errors import UnusableOutput
from kernelsweep.harness.python.matrices import read_matrix
from projects import DATA, KERNELSWEEP
from replayed_gpus import replay_gpus

RAW, LABELS, LOG = ((DATA / name).read_text() for name in ("ncu_spin.csv", "ncu_labels.csv", "cupti_own.log"))
HEADER = '"ID","Process ID","Kernel Name","Section Name","Metric Name","Metric Unit","Metric Value"\n'
MARKET = "%%MatrixMarket matrix "


def column(text, name="duration_ns"):
    return [row.get(name) for row in read_any(text).rows]


def details(*metrics):
    return HEADER + "".join(f'"0","9","k","S","{name}","{unit}","{value}"\n' for name, unit, value in metrics)


@pytest.mark.parametrize(
    ("name", "durations"),
    [
        ("ncu_labels.csv", [102050, 16030]),
        ("ncu_text.log", [102050, 16030]),
        ("ncu_summary.csv", [16150] * 3 + [102060] * 3),
        ("ncu_basic_raw.csv", [102048, 16032, 102080, 16000, 102048, 16416]),
        ("ncu_basic_details.csv", [102048, 16032, 102080, 16000, 102048, 16416]),
    ],
)
def test_every_page_gives_a_row_for_each_launch(name, durations):
    assert column((DATA / name).read_text()) == durations


@pytest.mark.parametrize("name", ["ncu_spin.csv", "ncu_basic_details.csv"])
@pytest.mark.parametrize("retyped", [str.upper, str.lower, lambda header: header.replace('",', ' ",')])
def test_a_retyped_header_gives_the_same_launches(name, retyped):
    text = (DATA / name).read_text()
    header = next(line for line in text.splitlines() if "Kernel Name" in line)
    assert [*read_any(text.replace(header, retyped(header))).rows] == [*read_any(text).rows]


def test_a_table_that_pandas_saved_gives_the_same_launches():
    table = "".join(line for line in RAW.splitlines(True) if line.startswith('"'))
    saved = pd.read_csv(io.StringIO(table)).to_csv(index=False)
    assert "\n0.0,9408.0," in saved
    for name in ("duration_ns", "process", "stream", "ranges"):
        assert column(saved, name) == column(RAW, name)


def test_labels_get_base_units_and_rules_are_advice():
    spin, _ = read_ncu(LABELS).launches
    assert (spin.ranges, spin.grid, spin.metrics["SM Frequency [hz]"]) == (["work", "inner"], "(1, 1, 1)", 1.99e9)
    assert spin.metrics["Function Cache Configuration"] == "CachePreferNone"
    assert [(advice.rule, advice.text[:29]) for advice in spin.advice] == [
        ("SOLBottleneck", "This kernel grid is too small")
    ]


@pytest.mark.parametrize(
    ("printed", "base", "scale"),
    [
        ("usecond", "ns", 1e3),
        ("s", "ns", 1e9),
        ("cycle/nsecond", "hz", 1e9),
        ("Gbyte/second", "byte/s", 1e9),
        ("Kbyte/block", "byte/block", 1e3),
        ("%/Kbyte", "%/byte", 1e-3),
        ("sector/ns", "sector/s", 1e9),
    ],
)
def test_units_become_base_units(printed, base, scale):
    assert (base_unit(printed).base, float(base_unit(printed).scale)) == (base, scale)


@pytest.mark.parametrize(
    ("unit", "value", "beside", "duration"),
    [
        ("ns", "990,880", "43.67", 990880),
        ("ns", "4.096", "43,67", 4096),
        ("ns", "4.096", "7", 4096),
        ("nsecond", "1.191.712", "7", 1191712),
        ("ns", "1\u202f191\u202f712", "43,67", 1191712),
        ("ns", "11,91,712", "43.67", 1191712),
        ("us", "1.234,50", "7", 1234500),
        ("us", "57,984", "43,67", 57984),
        ("us", "57.984", "7", 57984),
        ("us", "1,234", "43.67", 1234000),
        ("ms", "0,125", "7", 125000),
        ("ns", "1,19E+06", "7", 1190000),
    ],
)
def test_a_number_is_read_by_the_marks_of_its_file(unit, value, beside, duration):
    assert column(details(("Duration", unit, value), ("Memory", "%", beside))) == [duration]


def test_the_raw_page_groups_whole_numbers_by_the_locale_but_keeps_the_point_in_fractions():
    page = '"ID","Kernel Name","gpu__time_duration.sum","a__b.sum","a__b.avg"\n"","","us","","cycle"\n'
    for mark in ".,":
        (row,) = read_any(page + f'"0","k","31.872000","294{mark}912","8{mark}754"\n').rows
        assert (row["duration_ns"], row["a__b.sum"], row["a__b.avg"]) == (31872, 294912, 8754)


def test_a_ratio_that_a_spreadsheet_has_cut_to_three_decimals_stays_a_fraction():
    assert column(details(("Duration", "us", "37.12"), ("a__b.ratio", "inst", "1.875")), "a__b.ratio") == [1.875]


@pytest.mark.parametrize(
    "form",
    [
        "[1,0]<stdout>:{header}[1,0]<stdout>:{first}[1,0]<stdout>:{second}",
        "{header}{first}step 3... {second}",
        '"",{header}"1",{first}"2",{second}',
        '{header}{first}"GPU ID","GPU Name"\n"0","H100"\n{second}',
    ],
)
def test_no_row_is_lost_to_a_tag_an_index_a_sections_own_table_or_an_equal_id(form):
    first, second = (details(("Duration", "ns", time)).removeprefix(HEADER) for time in "56")
    assert column(form.format(header=HEADER, first=first, second=second)) == [5, 6]


@pytest.mark.parametrize("name", ["ncu_labels.csv", "ncu_spin.csv", "ncu_summary.csv"])
def test_the_order_of_columns_does_not_matter(name):
    text = (DATA / name).read_text()
    rows = [*csv.reader(line for line in text.splitlines() if line.startswith('"'))]
    backwards = io.StringIO()
    csv.writer(backwards).writerows((row + [""] * (len(rows[0]) - len(row)))[::-1] for row in rows)
    assert column(backwards.getvalue()) == column(text)


def test_a_further_run_that_went_wrong_is_noted():
    assert read_any(RAW).notes == []
    assert "no kernel" in read_any(RAW + (DATA / "ncu_children.log").read_text()).notes[0]
    assert "may be missing" in read_any(RAW + "==PROF== Connected to process 5 (a)\n").notes[0]


def test_a_text_table_may_end_without_a_ruler_and_a_rules_table_is_not_metrics():
    text = "  k (1, 1, 1)x(1, 1, 1), Context 1, Stream 7\n  Metric Name  Metric Unit  Metric Value\n"
    text += "  -------- --- -----\n  Duration  us  1.50\n\n"
    rule = "  --- --- ---\n  Metric Name  Value  Guidance\n  --- --- ---\n  a_b 1.0 low\n\n"
    assert read_ncu(text + rule).launches[0].metrics == {"gpu__time_duration.sum": 1500}


def test_a_launch_has_one_duration_and_a_label_may_stand_for_two_metrics():
    both = [("Duration", "us", "6.75"), ("gpu__time_duration.sum", "ns", "6752"), ("x__y.sum", "", "n/a")]
    (row,) = read_any(details(*both, ("Rate", "%", "5.50"), ("Rate", "Gbyte/s", "2.00"))).rows
    assert [row[name] for name in ("duration_ns", "x__y.sum", "Rate [%]", "Rate [byte/s]")] == [6752, None, 5.5, 2e9]


def test_other_output_and_appended_runs_do_not_disturb_a_table():
    table = details(("Duration", "ns", "5"))
    assert column(f'size,"time\n1,2\nno newline{table}3,4,5\n"done", "ok"\n{table.replace("5", "6")}') == [5, 6]


def test_a_page_without_durations_has_none():
    assert column(details(("gpu__time_active.avg", "ns", "5"))) == [None]


def test_the_cupti_log_has_each_kind_of_line():
    text = (
        "KERNEL launches: 2, 3 runs\nTOTAL RUNTIME (ns), 123456789\n"
        "Running KERNEL A... KERNEL void add<float, 4>(float*, int), 1000, 1400, 400\n"
        "RUNTIME cudaMallocManaged_v6000 (cbid=206), 100,300,200, process 7, thread 8, correlation 9\n"
        "MEMCPY HtoD, size 64, 400, 500, 100\nUVM MEMCPY BYTES_TRANSFER_DTOH, size 4096, 1500, 1600, 100 \n"
        f"UVM MEMCPY CPU_PAGE_FAULTS, size 140737488355328, 1450, 0, {2**64 - 1450} \nDropped 0 activity records\n"
    )
    assert [
        (row["kind"], row["name"], row["duration_ns"], row["bytes"] or row["faults"]) for row in read_any(text).rows
    ] == [
        ("runtime", "cudaMallocManaged", 200, None),
        ("copy", "HtoD", 100, 64),
        ("kernel", "void add<float, 4>(float*, int)", 400, None),
        ("fault", "CPU", 0, 1),
        ("migration", "DtoH", 100, 4096),
    ]


@pytest.mark.parametrize(
    ("text", "offsets", "columns", "values"),
    [
        ("3, 4, 3\n0 2 2 3 \n3 0 1 \n", [0, 2, 2, 3], [3, 0, 1], []),
        ("2, 2, 0\n0 0 0 \n\n", [0, 0, 0], [], []),
        (f"{MARKET}coordinate pattern symmetric\n% a comment\n\n2 2 2\n1 1\n2 1\n", [0, 2, 3], [0, 1, 0], []),
        (f"{MARKET}coordinate real skew-symmetric\n2 2 1\n2 1 1,5\n", [0, 1, 2], [1, 0], [-1.5, 1.5]),
        (f"{MARKET}coordinate complex hermitian\n2 2 1\n2 1 1 2\n", [0, 1, 2], [1, 0], [1 - 2j, 1 + 2j]),
        (f"{MARKET}coordinate integer general\n1;2;3\n1;2;4\n1;1;0\n1;2;1\n", [0, 2], [0, 1], [0, 5]),
        (f"{MARKET}array real symmetric\n2 2\n1\n2d0\n3\n", [0, 2, 4], [0, 1, 0, 1], [1, 2, 2, 3]),
    ],
)
def test_a_matrix_becomes_compressed_rows(text, offsets, columns, values):
    matrix = read_matrix(text)
    assert (matrix.offsets, matrix.columns, matrix.values) == (offsets, columns, values)
    assert column(text, "nnz") == [len(columns)]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (" \n", "empty"),
        ("just some words\n", "not ncu's output"),
        ((DATA / "ncu_no_kernel.log").read_text(), "No kernels were profiled.*launches: fill, fma_, gather, saxpy"),
        ((DATA / "ncu_crash.csv").read_text(), "LaunchFailed"),
        ((DATA / "ncu_driver_error.log").read_text(), "reported by the driver: LaunchFailed"),
        ((DATA / "ncu_children.log").read_text(), "No kernels were profiled.*profile.children: true"),
        ((DATA / "ncu_lock.log").read_text(), "lock file"),
        ("==PROF== Connected to process 1\n", "no launch"),
        (RAW[:-60], "cut off"),
        (RAW.replace("202176", "nan"), "'nan', so the launch was not measured"),
        (RAW.replace("202176", "n/a"), "'n/a', so the launch was not measured"),
        (RAW.replace("202176", "202,17"), "may mark decimals or thousands"),
        ("==ERROR== LaunchFailed\n" + RAW, "LaunchFailed"),
        (RAW.replace("202176", "0"), "not measured"),
        (RAW.replace('"ns"', '"cycle"'), "not a unit of time"),
        (details(("x__y.sum", "", "n/a")), "no value for x__y.sum"),
        (details(("Duration", "us", "57,984")), "may mark decimals or thousands"),
        (details(("Duration", "ns", "850.125"), ("Memory", "%", "45.25")), "may mark decimals or thousands"),
        (details(("Duration", "us", "5,75")).replace('"', ""), "has 8 fields"),
        ((DATA / "ncu_text.log").read_text()[:900], "cut off"),
        (LOG + "Dropped 12 activity records\n", "dropped 12"),
        (LOG[: LOG.index("200832") + 3], "do not agree"),
        (LOG[: LOG.index("KERNEL") + 12], "cut off"),
        (LOG.replace("200832\n", "2008"), "cut off or damaged"),
        (LOG[: LOG.index("MEMCPY")], "no kernel or copy"),
        (LOG + "KERNEL k(int, fl\nSegmentation fault\n", "crashed: Segmentation fault"),
        ("3, 4, 3\n0 2 2 3 \n3 0", "cut off"),
        ("1, 4, 1\n0 1\n4\n", "only 4 columns"),
        (f"{MARKET}coordinate real general\n2 2 2\n1 1 1\n", "cut off"),
        (f"{MARKET}coordinate real general\n2 2 1\n0 1 1\n", "start at 1"),
        (f"{MARKET}coordinate real symmetric\n2 3 0\n", "cannot have 2 rows and 3 columns"),
        ("time_us\n0\n", "not a positive number"),
        ('{"benchmarks": [{"name": "a", "error_occurred": true, "error_message": "no memory"}]}', "a: no memory"),
    ],
)
def test_a_failed_or_damaged_file_is_refused_with_its_cause(text, words):
    with pytest.raises(UnusableOutput, match=words):
        read_any(text)


def test_nvbench_keeps_the_other_states_only_of_one_that_ran_out_of_memory():
    report = json.loads((DATA / "nvbench.json").read_text())
    report["benchmarks"][0]["states"][0] |= {"is_skipped": True, "skip_reason": "Unexpected error: bad allocation"}
    reading = read_any(json.dumps(report))
    assert (len(reading.rows), ["bad allocation" in note for note in reading.notes]) == (1, [True])
    with pytest.raises(UnusableOutput, match="illegal"):
        read_any(json.dumps(report).replace("bad allocation", "an illegal memory access"))


def test_a_counter_named_like_nvbenchs_keys_does_not_change_the_format():
    assert column('{"benchmarks": [{"name": "a", "real_time": 2, "time_unit": "us", "states": 4}]}', "time_ns") == [
        2000
    ]


def read(project, *arguments):
    finished = subprocess.run(
        [*KERNELSWEEP, "read", *arguments], cwd=project.root, env=project.env, capture_output=True
    )
    assert b"Traceback" not in finished.stderr
    assert bool(finished.returncode) != bool(finished.stdout)
    return [*csv.DictReader(io.StringIO(finished.stdout.decode()))] or finished.stderr.decode()


def test_the_command_prints_csv_that_a_spreadsheet_takes_for_text(project):
    project.write("times.csv", 'size,name,took\n1,"=1+1, é",2.5\n2,"=1+1, é",3\n')
    assert "Name the time's column in --value" in read(project, "times.csv")
    rows = read(project, "times.csv", "--value", "took", "--unit", "us", "--case", "name")
    assert [(row["case"], row["time_ns"]) for row in rows] == [("'=1+1, é", "2500"), ("'=1+1, é", "3000")]
    assert "Cannot read missing.csv" in read(project, "missing.csv")


def test_a_report_is_read_through_ncu(project):
    (project.root / "saved").write_bytes(b"NVR\0\2\0\0\0")
    replay_gpus(project)
    project.env["NCU_REPLAY"] = "ncu_basic_raw.csv"
    assert [row["duration_ns"] for row in read(project, "saved")][:2] == ["102048", "16032"]
