"""All that is outside results/raw/ is made again when it is damaged, and nothing is measured for it."""

import os
import shutil

from kernelsweep.cli.draw import run_draw

CONFIG = """
kernels:
  k:
    device: cpu
    build: cc main.c -o {out}
    run: "{out} {n}"
    env: {MODE: plain}
    timing: {pattern: "(?P<value>[0-9]+) (?P<unit>ms)", repeats: 1}
experiments:
  e: {matrix: {kernel: k, n: [5]}, stages: timing}
figures:
  bars: {kind: bar, x: n, y: time_ns}
tables:
  times: {rows: n, values: time_ns}
"""
PROGRAM = """
#include <stdio.h>
#include <stdlib.h>
int main(int count, char **words) {
    fprintf(fopen(getenv("STARTS"), "a"), "%s\\n", words[1]);
    printf("%s ms\\n", words[1]);
}
"""


def files_in(project, *patterns):
    return [path for pattern in patterns for path in (project.root / "results").glob(pattern) if path.is_file()]


def test_damaged_files_are_made_again(project, tmp_path, capsys):
    project.write("main.c", PROGRAM)
    project.configure(CONFIG)
    project.kernelsweep("run")
    shown = {path: path.read_bytes() for path in files_in(project, "*", "figures/*", "tables/*")}
    assert len(shown) == 19

    for path in files_in(project, "samples.parquet", "figures/*", "tables/*", "report.html"):
        os.truncate(path, path.stat().st_size // 2)
    assert project.kernelsweep("run") == {}
    assert [path.name for path, content in shown.items() if path.read_bytes() != content] == []

    for path in files_in(project, "*", "work/**/*", "parts/**/*", "builds/*/out"):
        os.truncate(path, 0)
    project.configure(CONFIG.replace("[5]", "[5, 7]"))
    assert project.run().keys() == {"7"}
    assert [row["time_ns"] for row in project.table()] == [5e6, 7e6]

    os.truncate(project.root / "results/summary.parquet", 100)
    assert project.run() == {}
    assert [row["time_ns"] for row in project.table()] == [5e6, 7e6]

    measured = CONFIG.replace("[5]", "[5, 7]").replace("values: time_ns", "values: time_ns, title: New")
    (tables := tmp_path / "tables").mkdir()
    for path in files_in(project, "*.parquet"):
        shutil.copy(path, tables)
    for config, warnings in ((measured, 0), (measured.replace("plain", "fused"), 1)):
        project.configure(config)
        next(run_draw(project.root, [], tables))
        assert capsys.readouterr().err.count("the results are of another config: kernels.k changed") == warnings
