"""What it takes to write the report of a large sweep, and to use it."""

import shutil
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import pandas as pd
from measuring import SWEEP, Finding, cost_of, make_project, require, sound_rows
from on_host import compared_cells

_COLUMNS = ["kernel", "n", "k", "passes", "status", "time_ns", "speedup", "verdict"]


def report(folder: Path) -> Iterator[Finding]:
    from playwright.sync_api import sync_playwright

    require(chromium := shutil.which("chromium"), "it needs Chromium")
    project = make_project(folder, compared_cells(330), "sum.cpp")
    cost_of(SWEEP, project)
    sound_rows(project, 33_000, "timing")
    drawing, ours, plain = cost_of(SWEEP[:-1], project), project / "results/report.html", project / "plain.html"
    pd.read_parquet(project / "results/summary.parquet", columns=_COLUMNS).to_html(plain)
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium, args=["--disable-background-networking"]).new_page()

        def until_painted(*steps: Callable[[], object]) -> float:
            started = time.perf_counter()
            for step in steps:
                step()
            page.evaluate("new Promise((painted) => requestAnimationFrame(() => setTimeout(painted)))")
            return time.perf_counter() - started

        opening = until_painted(lambda: page.goto(ours.as_uri()), lambda: page.wait_for_selector("body[data-ready]"))
        sorting = until_painted(page.locator("#cells th button[title=time_ns]").click)
        filtering = until_painted(lambda: page.locator("#cells").get_by_label("Filter by words").fill("k=2"))
        require(page.locator("#cells .position").inner_text().endswith("of 8,250"), "the filter did not work")
        opening_plain = until_painted(lambda: page.goto(plain.as_uri(), timeout=0))
    size = ours.stat().st_size / 1e6
    yield Finding(
        "The report of 33,000 compared cells, in Chromium",
        f"Opens in {opening:.1f} s; sorts in {sorting:.2f} s; filters in {filtering:.2f} s",
        f"Eight of its columns as a plain HTML table: {opening_plain:.1f} s",
        f"{size:.1f} MB, written with two figures in {drawing.seconds:.0f} s and {drawing.megabytes:.0f} MB",
        "opens in 3 s, answers in 0.5 s",
        opening < 3 and max(sorting, filtering) < 0.5,
    )
