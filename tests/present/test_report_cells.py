"""The report's table of cells in headless Chromium: sorting, filters, the state in the address, and export."""

import csv
import io

import pytest
from markdown_it import MarkdownIt
from playwright.sync_api import expect

from drawings import DLMC, GALLERY, NAMES, fields, read
from kernelsweep.results.metric_labels import label_of

pytestmark = pytest.mark.xdist_group("browser")


def test_it_sorts_filters_and_turns_pages(open_report):
    page, summary = open_report(DLMC, derived={"density": "dataset_nnz / dataset_rows / dataset_cols"}), read(DLMC)
    position = page.locator("#cells .position")
    expect(position).to_have_text("1 to 25 of 648")
    for ascending in (True, False):
        page.get_by_role("button", name="Time (µs)").click()
        expected = summary.sort_values("time_ns", ascending=ascending, kind="stable")[["kernel", "dataset"]]
        assert [row[:2] for row in fields(page)] == expected.values[:25].tolist()
    page.locator("#cells button", has_text="Next").click()
    assert [row[:2] for row in fields(page)] == expected.values[25:50].tolist()

    page.get_by_label("Filter kernel").fill("coal")
    chosen = summary.query("kernel == 'coalesced' and time_ns < 8000")
    for typed in ("< 8", "< 8us", "<8,000 ns", "< 0.008 ms", "<8e-6s"):
        page.get_by_label("Filter time_ns").fill(typed)
        expect(position).to_have_text(f"1 to 25 of {len(chosen)}")
    page.locator("#cells").get_by_label("Filter by words").fill("0.98/ faster")
    chosen = chosen.query("dataset_sparsity == '0.98' and verdict == 'faster'").sort_values("time_ns", ascending=False)
    assert [row[1] for row in fields(page)] == chosen.dataset.tolist()[:25]
    density = page.locator("#cells th button").all_text_contents().index("density")
    assert float(fields(page)[0][density]) == pytest.approx(0.02, rel=0.05)

    page.locator(".chooser summary").click()
    page.get_by_label("Find a column").fill(metric := "dram__bytes_read.sum")
    expect(page.locator(".choices label:visible")).to_have_text([f"{label_of(metric)} {metric}"])
    page.get_by_label("Find a column").fill("nnz")
    page.get_by_label("dataset_nnz").check()
    assert fields(page)[0][-1] == str(chosen.dataset_nnz.iloc[0])
    page.get_by_label("Filter kernel").fill("none such")
    expect(position).to_have_text("Nothing matches")


def test_a_filter_means_what_its_column_shows(open_report):
    page, summary = open_report(GALLERY), read(GALLERY)
    time, at = (
        page.get_by_label("Filter time_ns"),
        page.locator("#cells th button").all_text_contents().index("Time (µs)"),
    )
    time.fill("> 100")
    assert [float(row[at]) for row in fields(page)] == pytest.approx(
        (summary.time_ns[summary.time_ns > 100_000] / 1000).tolist(), rel=1e-3
    )
    time.fill(shown := fields(page)[0][at])
    assert {row[at] for row in fields(page)} == {shown}
    time.fill("> 2 GB")
    expect(page.get_by_role("alert")).to_contain_text('Time (µs) cannot be compared with "> 2 GB"')
    time.fill("")

    for section in ("#cells", "#why"):
        page.locator(section).get_by_label("Filter by words").fill("cusparse")
    assert [row[0] for row in fields(page)] == ["cusparse"] * 15
    expect(page.locator("#why .position")).to_have_text("Nothing matches")


def test_a_kernels_name_matches_neither_a_verdict_nor_the_rows_that_it_is_the_baseline_of(open_report, troubled):
    page = open_report(troubled)
    page.locator("#cells").get_by_label("Filter by words").fill("fast")
    assert [row[1] for row in fields(page)] == ["fast"] * len(read(troubled, kernel="fast"))
    page.locator("#why").get_by_label("Filter by words").fill("race fast")
    assert {text.split("kernel=")[1].split()[0] for text in page.locator("#why .item > summary").all_inner_texts()} == {
        "fast"
    }


def test_a_reload_back_and_a_shared_address_keep_the_state(open_report):
    page = open_report(DLMC)

    def state(tab):
        tab.wait_for_selector("body[data-ready]")
        typed = tab.locator(".list input").evaluate_all("all => all.map(input => input.value)")
        return fields(tab), typed, tab.locator(".item[open] > summary, .opened, th[aria-sort]").all_text_contents()

    steps = [
        page.get_by_role("button", name="Time (µs)").click,
        lambda: page.get_by_label("Filter kernel").press_sequentially("coal"),
        page.locator("#cells button", has_text="Next").click,
        page.locator("#why .item > summary").nth(2).click,
        lambda: (page.locator(".chooser summary").click(), page.get_by_label("dataset_nnz").check()),
        page.locator("#cells .open button").nth(20).click,
    ]
    states = [state(page)]
    for step in steps:
        step()
        states.append(state(page))
        assert states[-1] != states[-2]

    (other := page.context.new_page()).goto(page.url)
    page.reload()
    for tab in (other, page):
        assert state(tab) == states[-1]
        expect(tab.locator(".open [aria-expanded=true]")).to_be_in_viewport()
    for earlier in reversed(states[:-1]):
        page.go_back()
        assert state(page) == earlier

    other.goto("about:blank")
    other.goto(f"{page.url.partition('#')[0]}#cells?cells.page=99999&cells.sort=constructor&why.open=%E0&why.page=x")
    assert len(state(other)[0]) == 648 % 25


def test_the_filtered_rows_can_be_taken_away_and_names_stay_text(open_report, troubled):
    names = [*NAMES[:-2], 'two\nlines, "quoted"', "![a](b)"]
    page = open_report(troubled, {"name": lambda row: row["name"] and names[NAMES.index(row["name"])]})
    page.get_by_label("Filter kernel").fill("<script>")
    expected = read(troubled, kernel=NAMES[0]).dropna(subset="name")
    page.get_by_label("Filter experiment").fill(f"={NAMES[1]}")
    with page.expect_download() as download:
        page.get_by_role("button", name="Download CSV").click()
    rows = [*csv.DictReader(io.StringIO(download.value.path().read_bytes().decode(), newline=""))]
    assert [row["name"] for row in rows] == [f"'{name}" if name == "=1+1" else name for name in names]
    assert [float(row["time_ns"]) for row in rows] == pytest.approx(expected.time_ns.tolist())

    page.get_by_role("button", name="Copy as Markdown").click()
    expect(page.get_by_role("button", name="Copied")).to_be_visible()
    tokens = MarkdownIt("js-default", {"html": True}).parse(page.evaluate("navigator.clipboard.readText()"))
    inline = [token.children for token in tokens if token.type == "inline"]
    assert {child.type for children in inline for child in children} == {"text"}
    shown = [page.locator("#cells th button").all_text_contents(), *fields(page)]
    assert ["".join(child.content for child in children) for children in inline] == [
        text.replace("\n", " ") for row in shown for text in row
    ]
