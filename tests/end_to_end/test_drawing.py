"""Figures, tables and the report as jobs: what is drawn again, and that nothing is measured for it."""

import csv
import re
import shlex

from drawings import NAMES
from projects import KERNELSWEEP
from studies import reporter_study

SCRIPT = """
from shades import COLOUR

def draw(cells):
    return cells.plot(x="does", y="rate", color=COLOUR)
"""


def jobs_of(project, *arguments):
    assert project.kernelsweep("run", "--verbose", "--cores", "2", *arguments) == {}
    return sorted(re.findall(r"^Job \d+: (.*)$", project.output, re.MULTILINE))


def test_only_what_changed_is_drawn_again(project):
    config = reporter_study(project, {"does": [100, 50]}, compare={"baseline": {"does": 100}})
    config |= {"derived": {"rate": "1e6 / time_ns"}, "tables": {"t": {}}}
    config["figures"] = {NAMES[1]: {"x": "does", "y": "rate"}, "mine": {"script": "plots/mine.py"}}
    project.write("plots/mine.py", SCRIPT)
    project.write("plots/shades.py", "COLOUR = 'red'")
    project.configure(config)
    project.run()
    figures = project.root / "results" / "figures"
    assert not figures.exists()
    assert jobs_of(project) == [f"figure: {NAMES[1]}", "figure: mine", "report", "table: t"]
    assert [line["rate"] for line in csv.DictReader((figures / "mine.csv").open())] == ["10.0", "20.0"]
    first = {path.name: path.read_bytes() for path in figures.iterdir()}
    assert (jobs_of(project), project.had_nothing_to_do) == ([], True)

    project.edit_in_place("plots/shades.py", "red", "tan")
    assert jobs_of(project) == ["figure: mine", "report"]
    assert (figures / "mine.png").read_bytes() != first["mine.png"]

    # Drawn behind Snakemake's back from another config, and then asked for by the first one.
    project.configure(config | {"derived": {"rate": "1 / time_ns"}})
    assert project.call([*KERNELSWEEP, "draw"]) == 0
    assert (figures / f"{NAMES[1]}.csv").read_bytes() != first[f"{NAMES[1]}.csv"]
    project.configure(config)
    assert jobs_of(project, f"results/figures/{NAMES[1]}.pdf") == [f"figure: {NAMES[1]}"]
    assert all((figures / name).read_bytes() == first[name] for name in first if name.startswith(NAMES[1]))

    config["experiments"]["e"]["matrix"]["does"] = [100]
    del config["figures"]["mine"]
    project.configure(config)
    assert jobs_of(project, "results/tables/t.csv") == ["parse", "summary", "table: t"]
    assert len((project.root / "results/tables/t.csv").read_text().splitlines()) == 2
    assert {path.stem for path in figures.iterdir()} == {NAMES[1]}


def test_default_figures_also_reach_snakemakes_report(project):
    config = reporter_study(project, {"does": [100, "crash"]})
    project.configure(config | {"experiments": {"a<float>": config["experiments"]["e"]}})
    assert project.call([word for word in project.snakemake_command() if word != "results/summary.parquet"]) == 0
    assert sorted(path.name for path in project.root.glob("results/figures/*")) == [
        f"a_float_-time.{s}" for s in ("csv", "pdf", "png")
    ]
    assert 'alt="a_float_-time"' in (project.root / "results/report.html").read_text()
    assert project.kernelsweep("run", "--report", "workflow.html") == {}
    assert "a_float_-time.png" in (project.root / "workflow.html").read_text()


def test_an_unknown_column_stops_the_run_before_any_job(project):
    project.configure(reporter_study(project, {"does": 100}) | {"figures": {"f": {"y": "time"}}})
    assert project.call(project.snakemake_command()) == 2
    assert ("unknown column 'time'" in project.output, "Traceback" in project.output) == (True, False)
    assert not project.starts.exists()


def test_matrix_files_supply_their_shape_whether_given_or_generated(project):
    symmetric = "%%MatrixMarket matrix coordinate pattern symmetric\n3 3 2\n1 1\n3 1\n"
    files = {"m.mtx": symmetric, "s.smtx": "2, 5, 1\n0 1 1 \n4 \n", "other.bin": "1"}
    for name, text in files.items():
        project.write(f"data/{name}", text)
    project.configure("""
        datasets:
          given: {files: data/*}
          made: {items: {copy: {cols: 7}}, generate: "cp data/m.mtx {out}"}
        kernels: {bench: {device: cpu, run: "cat {dataset.path}", check: {exit_code: true}}}
        experiments: {e: {matrix: {kernel: bench, dataset: [given, made], version: [1.1, 1.10]}, stages: check}}
    """)
    project.run()
    shapes = {row["dataset"]: (row["dataset_rows"], row["dataset_cols"], row["dataset_nnz"]) for row in project.table()}
    assert shapes == {
        "data/m.mtx": (3, 3, 3),
        "data/other.bin": (None,) * 3,
        "data/s.smtx": (2, 5, 1),
        "copy": (3, 7, 3),
    }
    assert {row["version"] for row in project.table()} == {"1.1", "1.10"}
    project.edit_in_place("data/s.smtx", "2, 5", "2, 6")
    project.run()
    assert project.row(dataset="data/s.smtx", version="1.10")["dataset_cols"] == 6


def test_a_script_that_changes_while_a_sweep_measures_is_drawn_again_and_draw_waits(project):
    config = reporter_study(project, {"does": 100}) | {
        "derived": {"rate": "1"},
        "figures": {"f": {"script": "mine.py"}},
    }
    config["hooks"] = {"before": f"sh -c 'sed -i s/red/tan/ shades.py; {shlex.join(KERNELSWEEP)} draw 2> said; true'"}
    project.write("mine.py", SCRIPT)
    project.write("shades.py", "COLOUR = 'red'")
    project.configure(config)
    project.kernelsweep("run", "results/figures/f.pdf")
    assert "Another sweep is running" in (project.root / "said").read_text()
    project.edit_in_place("shades.py", "tan", "red")
    assert jobs_of(project, "results/figures/f.pdf", "--dry-run") == ["figure: f"]
