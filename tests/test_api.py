"""`kernelsweep.load_results` and `kernelsweep.list_cells`."""

import os
import shutil
import subprocess
import sys

import pandas as pd
import pytest

from kernelsweep import KernelsweepError, list_cells, load_results
from kernelsweep.store.layout import SUMMARY_FILES
from projects import AWKWARD, Project

CONFIG = """
datasets:
  weights: {files: "data/{sparsity}.smtx"}
kernels:
  add: {device: cpu, run: "echo {n} ns {version}", timing: {pattern: '(?P<value>\\d+) (?P<unit>ns)', repeats: 1}}
experiments:
  e:
    matrix: {kernel: add, dataset: weights, n: [10, 20], version: [1.1, 1.10]}
    exclude: {n: 20, version: 1.10}
    compare: {baseline: {n: 10}}
"""


def configured(folder):
    project = Project(folder, name=AWKWARD)
    project.write("data/0.5.smtx", "3, 4, 3\n0 2 2 3\n3 0 1\n")
    project.configure(CONFIG)
    return project


@pytest.fixture(scope="module")
def swept(tmp_path_factory):
    (project := configured(tmp_path_factory.mktemp("api"))).run()
    return project


def test_every_table_is_a_data_frame(swept, monkeypatch):
    monkeypatch.chdir(swept.root)
    results = load_results()
    monkeypatch.chdir("/")
    names = [path.stem for path in SUMMARY_FILES if path.suffix == ".parquet"]
    assert len(names) == 11
    for name in names:
        with (swept.root / "results" / f"{name}.parquet").open("rb") as file:
            pd.testing.assert_frame_equal(getattr(results, name), pd.read_parquet(file))
        assert name in repr(results)
    assert results.summary[["time_ns", "speedup"]].values.tolist() == [[10, 1], [10, 1], [20, 0.5]]


def test_the_cells_are_the_summarys_first_columns(swept):
    summary = load_results(swept.root / "results").summary
    cells = list_cells(swept.root / "config/config.yaml")
    pd.testing.assert_frame_equal(cells, summary.iloc[:, : summary.columns.get_loc("case")])
    assert cells[["version", "dataset_nnz"]].values.tolist() == [["1.1", 3], ["1.10", 3], ["1.1", 3]]


def test_listing_cells_writes_nothing_and_takes_any_file_in_the_project(tmp_path, monkeypatch):
    project = configured(tmp_path)
    shutil.copy(project.root / "config/config.yaml", project.root / "study.yaml")
    before = sorted(project.root.rglob("*"))
    monkeypatch.chdir(project.root)
    assert list_cells().n.tolist() == list_cells("study.yaml").n.tolist() == [10, 10, 20]
    assert sorted(project.root.rglob("*")) == before


def test_a_mistake_in_the_config_is_placed(project):
    project.configure("kernels: {add: {run: x}}\nexperiments:\n  e: {matrix: {kernel: ad}}")
    with pytest.raises(KernelsweepError, match=r"config.yaml:3: .*Did you mean 'add'"):
        list_cells(project.root / "config/config.yaml")


def test_a_wrong_folder_or_damaged_table_names_the_remedy(swept, tmp_path):
    with pytest.raises(KernelsweepError, match=r"has no summary.parquet. Did you mean .*results\?"):
        load_results(swept.root)
    copy = shutil.copytree(swept.root / "results", tmp_path / "results")
    (copy / "samples.parquet").write_bytes(b"PAR1")
    with pytest.raises(KernelsweepError, match=r"samples.parquet: it is damaged. `kernelsweep run`"):
        _ = load_results(copy).samples


def test_tables_of_two_runs_are_never_mixed(swept, tmp_path):
    results = load_results(copy := shutil.copytree(swept.root / "results", tmp_path / "results"))
    assert len(results.summary) == 3
    os.replace(shutil.copy(copy / "summary.parquet", tmp_path), copy / "summary.parquet")
    with pytest.raises(KernelsweepError, match="Call load_results again"):
        _ = results.samples


def test_importing_the_package_and_the_harness_needs_only_the_standard_library():
    code = "import kernelsweep.harness, sys; print(*{name.partition('.')[0] for name in sys.modules})"
    source = os.path.dirname(sys.modules["kernelsweep"].__path__[0])
    loaded = subprocess.check_output([sys.executable, "-S", "-c", code], cwd=source, text=True).split()
    assert set(loaded) - sys.stdlib_module_names == {"__main__", "kernelsweep"}
