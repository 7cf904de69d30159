"""What the report says, in headless Chromium: the answer, the ranking, the evidence, failures and provenance."""

import shlex

import pytest
from playwright.sync_api import expect

from drawings import GALLERY, H100, NAMES, copy_tables, fields, geomean, read, study_of
from kernelsweep import __version__
from kernelsweep.present.report.page import write_report
from kernelsweep.present.views.explanations import Explainer

pytestmark = pytest.mark.xdist_group("browser")


def card(page, experiment, section="#answer"):
    titles = page.locator(f"{section} article > h3").evaluate_all(
        "all => all.map(h => h.firstChild.textContent.trim())"
    )
    return page.locator(f"{section} article").nth(titles.index(experiment))


def test_the_first_screen_names_the_fastest_kernel_its_cells_and_its_cause_and_then_the_failures(open_report):
    page, summary = open_report(GALLERY), read(GALLERY)
    means = summary.query("k != 2").groupby("kernel").speedup.agg(geomean)
    expect(page.locator(".claim")).to_have_text(
        f"fastest coalesced is the fastest on average: {means.coalesced:.2f}× as fast as the baseline cusparse, "
        f"and {means.coalesced / means.vectorised:.2f}× as fast as the runner-up vectorised."
    )
    expect(page.locator(".headline")).to_contain_text(
        "over 12 of 15 cells. Left out, since not all have a time there: k = 2."
    )
    expect(page.locator(".faults")).to_contain_text("vectorised, 3 cells: check: k must be a multiple of 4")
    for part in (".claim", ".reason", ".faults"):
        expect(page.locator(part)).to_be_in_viewport(ratio=1)

    cause = page.locator(".reason b").inner_text().removeprefix("Why: ").removesuffix(".")
    page.get_by_role("link", name="Evidence").click()
    expect(page.locator("#why .item[open] > summary")).to_contain_text("kernel=coalesced")
    expect(page.locator("#why .item[open] .cause")).to_have_text(cause)


def test_kernels_that_share_no_cell_are_ranked_for_each_value_of_an_axis(open_report):
    page, summary = open_report(H100 / "vector_sparse"), read(H100 / "vector_sparse", experiment="spmm")
    for number, (v, cells) in enumerate(summary.groupby("v")):
        means = cells.groupby("kernel").speedup.agg(geomean).sort_values(ascending=False)
        rows = fields(page, f"#ranking table >> nth={number} >>")
        assert [row[1] for row in rows] == means.index.tolist()
        assert [float(row[3].removesuffix("×")) for row in rows] == pytest.approx(means.tolist(), rel=0.005)
        expect(page.locator(".claim").nth(number)).to_contain_text(f"v = {v}: {means.index[0]} measures fastest")
        expect(page.locator("#ranking .scrolling + .note").nth(number)).to_contain_text("over all 9 cells")
    assert number == 2


def test_a_study_without_verdicts_or_without_timings_still_has_a_winner(open_report):
    page = open_report(H100 / "sampling")
    expect(card(page, "latency")).to_contain_text("triton:argmax is tied for fastest on average: 1.35× as fast")
    expect(card(page, "latency")).to_contain_text("9 unclear")
    expect(card(page, "why")).to_contain_text("triton:fused! measures fastest: 1.06× as fast")
    expect(card(page, "why")).to_contain_text("the GPU's busy time in the trace")
    explanation = Explainer(study_of(H100 / "sampling")).explain(46, 45)
    expect(card(page, "why").locator(".reason")).to_contain_text(explanation.text.removeprefix(explanation.claim))


def test_a_gain_that_latency_contradicts_is_no_plain_win(open_report, tmp_path):
    page = open_report(H100 / "triton")
    expect(page.locator(".claim .badge")).to_have_text("fastest")
    results = tmp_path / "results"
    compared = read(results, "comparisons")
    compared.loc[compared.verdict.eq("faster").idxmax(), "latency_verdict"] = "slower"
    compared.to_parquet(results / "comparisons.parquet")
    page.goto(write_report(study_of(results)).as_uri())
    expect(page.locator(".claim .badge")).to_have_text("mixed")
    expect(page.locator(".claim")).to_contain_text("But fused is slower by latency in 1 of 6.")


def test_a_baseline_that_beats_a_search_is_named_as_the_fastest(open_report):
    page, best = open_report(H100 / "tuning"), read(H100 / "tuning", "best").iloc[0]
    expect(page.locator(".claim")).to_contain_text(
        f"cublas is the baseline, and is the fastest: {1 / best.baseline_speedup:.2f}×"
    )
    expect(page.locator(".headline")).to_contain_text(f"{best.winner} is tied for best")


def test_a_kernel_that_was_wrong_or_crashed_does_not_win_and_names_stay_text(open_report, troubled):
    page = open_report(troubled, tables={NAMES[2]: {"experiment": NAMES[1], "rows": "name", "columns": "kernel"}})
    race = card(page, "race")
    expect(race.locator(".claim b")).to_have_text("base")
    for words in ("over 3 of 4 cells", "Not ranked: fast (1 wrong); near (1 failed).", "4 unchecked"):
        expect(race).to_contain_text(words)
    assert [(row[0], row[1], row[5]) for row in fields(page, "#ranking table >> nth=0 >>")] == [
        ("1", "base", "baseline"),
        ("2", "loose", "mixed"),
        ("–", "fast", "wrong"),
        ("–", "near", "failed"),
    ]
    expect(card(page, "race", "#ranking").locator("details")).to_contain_text("Speedup over fast")
    expect(card(page, "cases").locator("h3")).to_have_text("cases 4 ok, 1 failed")
    expect(card(page, "cases").locator(".claim")).to_contain_text("on is the fastest")
    expect(card(page, "switch")).to_contain_text("kernel = loose: n = ")
    expect(card(page, "modes")).to_contain_text("The results of plain were not checked.")
    expect(card(page, "modes").locator(".claim")).to_contain_text("plain is the baseline, and measures fastest: 2.00×")
    expect(card(page, NAMES[1])).to_contain_text(f"2.00× as fast as the runner-up {NAMES[0]}")
    expect(page.locator(".faults")).to_contain_text("6 went wrong")

    page.locator("#failures summary", has_text="kernel=near n=3").click()
    expect(page.locator("#failures .item", has_text="kernel=near n=3")).to_contain_text("<b>out of memory</b>")
    assert [row[0] for row in fields(page, "#tables")] == NAMES
    page.get_by_label("Filter kernel").fill("<script>")
    assert {*NAMES} <= {text for row in fields(page) for text in row}
    assert page.locator("main script, main pre b").count() == 0
    page.locator("#why").get_by_label("Filter by words").fill("managed")
    assert ["GPU busy time trace_time_ns", "2 µs", "1 µs", "2×"] in fields(page, "#why")


def test_the_arms_metrics_stand_side_by_side_with_labels_and_estimates_are_marked(open_report):
    page, summary = open_report(GALLERY, {"ncu_sampled": lambda row: row["kernel"] == "strided"}), read(GALLERY)
    slowest = summary.loc[summary.speedup.idxmin()]
    baseline = read(GALLERY, kernel="cusparse", dataset=slowest.dataset, k=slowest.k).iloc[0]
    expect(page.locator("#why summary").first).to_contain_text(
        f"kernel=strided dataset={slowest.dataset} k={slowest.k}"
    )
    expect(page.locator("#why .item[open] > div > :first-child")).to_contain_text(f"{1 / slowest.speedup:.1f}x")
    rows = fields(page, "#why")[1:]
    lines = {heading.split()[-1]: texts for heading, *texts in rows}
    traffic = [f"{arm['dram__bytes.sum'] / 1e6:.2f} MB" for arm in (slowest, baseline)]
    assert ["DRAM traffic dram__bytes.sum", f"≈ {traffic[0]}", traffic[1]] in [row[:3] for row in rows]
    assert lines["trace_launches"] == ["1", "3", "0.333×"]
    ratios = [min(pair) / max(pair) for name in lines if (pair := (slowest[name], baseline[name]))[1] == pair[1]]
    assert (len(ratios) > 10, ratios) == (True, sorted(ratios))
    expect(page.locator("#why")).to_contain_text("kernel=strided is estimated from a sample of its launches")


def test_the_evidence_has_the_hottest_lines_and_the_difference_in_machine_code(open_report, tmp_path):
    listings = {"cusparse": "LDG.E R0, [R2]\nEXIT", "strided": "LDG.E R0, [R2]\n" * 501 + "EXIT"}
    digests = {"cusparse": "cusparse", "coalesced": "cusparse", "strided": "strided"}
    cells = read(GALLERY).query("kernel in @digests").assign(digest=lambda cells: cells.kernel.map(digests))
    results = copy_tables(GALLERY, tmp_path / "with code", {"machine_code": lambda row: digests.get(row["kernel"])})
    code = cells[["cell", "digest"]].assign(kernel_name="spmm()", listing=cells.digest.map(listings))
    code.to_parquet(results / "machine_code.parquet")
    line = {"file": "/src/a.cu", "line": 14, "source": "if (a<b>c) x = 1;", "share_pct": 61.5, "stall": "barrier"}
    cells.query("kernel == 'strided'")[["cell"]].assign(**line).to_parquet(results / "source_lines.parquet")
    page = open_report(results)

    opened = page.locator("#why .item[open]")
    expect(opened.locator("h4")).to_contain_text(["Hottest lines of kernel=strided", "Machine code", "Metrics"])
    hottest, counts = fields(page, "#why")[:2]
    assert (hottest, counts[1:]) == (["a.cu:14", line["source"], "61.5%", "a barrier"], ["501", "1"])
    expect(opened.locator("pre")).to_be_hidden()
    opened.locator("summary", has_text="Listing").click()
    expect(opened.locator("pre .added").last).to_have_text("+LDG.E R0, [R2]")
    assert opened.locator("pre span").count() == 400
    expect(opened).to_contain_text("kernelsweep why kernel=strided dataset=uniform k=512 --listing")
    page.locator("#why").get_by_label("Filter by words").fill("coalesced")
    expect(opened).to_contain_text("machine code is identical")


def test_each_failure_has_its_script_or_else_the_command_that_prints_it(open_report):
    script, name = "#!/bin/sh\necho '<b>'\n", "it's $(two) words"
    changes = {
        "reproduce": lambda row: script if row["dataset"] == "uniform" else None,
        "dataset": lambda row: name if row["dataset"] == "banded" else row["dataset"],
    }
    page, copied = open_report(GALLERY, changes), []
    for dataset in ("uniform", "two"):
        page.locator("#failures").get_by_label("Filter by words").fill(dataset)
        page.locator("#failures").get_by_role("button", name="Copy").click()
        expect(page.get_by_role("button", name="Copied")).to_be_visible()
        copied.append(page.evaluate("navigator.clipboard.readText()"))
        assert page.locator("#failures .script").text_content() == copied[-1]
    assert copied[0] == script
    assert shlex.split(copied[1]) == ["kernelsweep", "reproduce", "kernel=vectorised", f"dataset={name}", "k=2"]


def test_each_measurement_has_the_users_commit_apart_from_kernelsweeps_version(open_report):
    commits = {
        "cusparse": "a" * 12,
        "strided": f"{'b' * 12}-dirty, lib@{'c' * 12}",
        "coalesced": None,
        "vectorised": None,
    }
    changes = {"commit": lambda row: commits[row["kernel"]], "kernelsweep_version": lambda _: "0.0.7"}
    page = open_report(GALLERY, changes)
    assert {(" ".join(row[0].split()), row[1], row[3], row[5]) for row in fields(page, ".commits")} == {
        ("a" * 12, "15", "cusparse", "0.0.7"),
        (f"{'b' * 12} dirty lib@{'c' * 12}", "15", "strided", "0.0.7"),
        ("None: git did not track them", "30", "coalesced; vectorised", "0.0.7"),
    }
    facts = ("NVIDIA H100", read(GALLERY).driver[0], "release 13.0", "strided.cu -o {out}")
    for fact in (*facts, f"drawn by kernelsweep {__version__}"):
        expect(page.locator("#provenance")).to_contain_text(fact)
    page.get_by_label("Open kernel=strided").first.click()
    expect(page.locator(".opened")).to_contain_text(commits["strided"])
