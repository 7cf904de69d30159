"""The report in headless Chromium."""

import os
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from drawings import DLMC, GALLERY, NAMES, geomean, read, study_of
from kernelsweep.present.figures.draw_and_save import write_figure
from kernelsweep.present.report.page import write_report

pytestmark = pytest.mark.xdist_group("browser")


@pytest.fixture(scope="module")
def browser():
    program = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if not (program or os.environ.get("KERNELSWEEP_NEEDS_CHROMIUM")):
        pytest.skip("needs Chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=["--disable-background-networking"])


@pytest.fixture
def open_report(browser, tmp_path):
    """Any error, dialog or request beyond the file itself fails the test."""
    page, complaints = browser.new_context(offline=True).new_page(), []
    page.on("pageerror", complaints.append)
    page.on("console", lambda message: complaints.append(message.text))
    page.on("dialog", lambda dialog: (complaints.append(dialog.message), dialog.dismiss()))
    page.on(
        "request", lambda sent: sent.url.startswith("data:") or sent.is_navigation_request() or complaints.append(sent)
    )

    def opened(results, **sections):
        shutil.copytree(
            results, tmp_path / "results", ignore=lambda _, names: [n for n in names if ".parquet" not in n]
        )
        study = study_of(tmp_path / "results", **sections)
        for name in study.presentation.figures:
            write_figure(study, name)
        # Alone in another folder.
        page.goto(write_report(study).rename(tmp_path / "report.html").as_uri())
        page.wait_for_selector("body[data-ready]")
        return page

    yield opened
    page.context.close()
    assert complaints == []


def cells(page, selector="#cells"):
    return page.locator(f"{selector} tbody tr").evaluate_all(
        "rows => rows.map(r => [...r.cells].map(c => c.textContent))"
    )


def test_it_sorts_filters_and_turns_pages(open_report):
    page, summary = open_report(DLMC, derived={"density": "dataset_nnz / dataset_rows / dataset_cols"}), read(DLMC)
    position = page.locator("#cells .position")
    expect(position).to_have_text("1 to 25 of 648")
    for ascending in (True, False):
        page.locator("#cells th button", has_text="time_ns").click()
        expected = summary.sort_values("time_ns", ascending=ascending, kind="stable")[["kernel", "dataset"]]
        assert [row[:2] for row in cells(page)] == expected.values[:25].tolist()
    page.locator("#cells button", has_text="Next").click()
    assert [row[:2] for row in cells(page)] == expected.values[25:50].tolist()

    page.get_by_label("Filter kernel").fill("coal")
    chosen = summary.query("kernel == 'coalesced' and time_ns < 8000")
    for typed in ("< 8us", "<8,000", "< 8K", "< 0.008 ms"):
        page.get_by_label("Filter time_ns").fill(typed)
        expect(position).to_have_text(f"1 to 25 of {len(chosen)}")
    page.locator("#cells").get_by_label("Filter by words").fill("0.98/ faster")
    chosen = chosen.query("dataset_sparsity == '0.98' and verdict == 'faster'").sort_values("time_ns", ascending=False)
    assert [row[1] for row in cells(page)] == chosen.dataset.tolist()[:25]
    assert float(cells(page)[0][-1]) == pytest.approx(0.02, rel=0.05)

    page.locator(".chooser summary").click()
    page.get_by_label("dataset_nnz").check()
    assert cells(page)[0][-1] == str(chosen.dataset_nnz.iloc[0])
    page.get_by_label("Filter kernel").fill("none such")
    expect(position).to_have_text("Nothing matches")


def test_it_leads_with_the_answer_and_sets_the_arms_side_by_side(open_report):
    page, summary = open_report(GALLERY, figures={"f": {}}, tables={"t": {"over": ["dataset", "k"]}}), read(GALLERY)
    sections = page.locator("section").evaluate_all("all => all.map(section => section.id)")
    assert sections == ["answer", "why", "figures", "tables", "cells", "failures", "provenance"]
    mean = geomean(summary.query("kernel == 'coalesced' and k != 2").speedup)
    expect(page.locator("#answer")).to_contain_text(f"coalesced averages {mean:.2f}× the speed of cusparse")
    expect(page.locator("#answer")).to_contain_text("3 × check: k must be a multiple of 4")
    assert page.locator("#figures img").evaluate("picture => picture.naturalWidth") >= 999

    slowest = summary.loc[summary.speedup.idxmin()]
    baseline = read(GALLERY, kernel="cusparse", dataset=slowest.dataset, k=slowest.k).iloc[0]
    expect(page.locator("#why summary").first).to_contain_text(
        f"kernel=strided dataset={slowest.dataset} k={slowest.k}"
    )
    lines = {name: texts for name, *texts in cells(page, "#why")[1:]}
    assert lines["dram__bytes.sum"][:2] == [f"{arm['dram__bytes.sum'] / 1e6:.2f} MB" for arm in (slowest, baseline)]
    assert lines["trace_launches"] == ["1", "3", "0.333×"]
    ratios = [min(pair) / max(pair) for name in lines if (pair := (slowest[name], baseline[name]))[1] == pair[1]]
    assert (len(ratios) > 10, ratios) == (True, sorted(ratios))
    for fact in ("NVIDIA H100", slowest.driver, slowest.commit, "release 13.0", "strided.cu -o {out}"):
        expect(page.locator("#provenance")).to_contain_text(fact)


def test_it_shows_what_went_wrong_and_names_stay_text(open_report, troubled):
    page = open_report(troubled, tables={NAMES[2]: {"experiment": NAMES[1], "rows": "name", "columns": "kernel"}})
    answer = page.locator("#answer")
    for claim in (
        "on averages 1.4",
        "near is 2.",
        "× as fast as base",
        "× as long as fast",
        f"{NAMES[0]} takes 2.00×",
        "6 went wrong",
    ):
        expect(answer).to_contain_text(claim)
    wrong = answer.locator("article", has_text="race").locator("li", has_text="fast is 2.")
    expect(wrong.locator(".badge")).to_have_text("wrong")
    expect(wrong).to_contain_text("as fast as base, in 2 of 4")
    expect(answer.locator("h3", has_text="cases")).to_have_text("cases 4 ok, 1 failed")
    expect(page.locator("#failures .item", has_text="kernel=near n=3")).to_contain_text("<b>out of memory</b>")
    assert [row[0].strip() for row in cells(page, "#tables")] == NAMES
    page.get_by_label("Filter kernel").fill("<script>")
    assert {NAMES[0], *NAMES} <= {text for row in cells(page) for text in row}
    assert page.locator("main script, main pre b").count() == 0
    page.locator("#why").get_by_label("Filter by words").fill("managed")
    assert ["trace_time_ns", "2 µs", "1 µs", "2×"] in cells(page, "#why")
