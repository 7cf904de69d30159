"""Figures of a run in which much went wrong."""

import pytest

from drawings import GALLERY, assert_equal, copy_tables, draw, read, study_of, tabulate
from kernelsweep.errors import ConfigError
from kernelsweep.present.why_text import BuiltCode, WhyText

FAULTS = ("1 wrong", "1 failed", "1 unsupported")


@pytest.mark.parametrize(
    "keys",
    [
        {"kind": "bar", "x": "n", "hue": "kernel", "notes": False},
        {"kind": "line", "x": "n", "hue": "kernel"},
        {"kind": "box", "x": "kernel", "over": "n"},
        {"kind": "heatmap", "x": "n", "y": "kernel"},
        {"kind": "forest", "y": "n", "hue": "kernel"},
        {"kind": "bar", "x": "n", "hue": "kernel", "filter": {"status": "ok"}},
    ],
)
def test_every_kind_counts_what_is_missing_and_what_is_unchecked(troubled, keys):
    said = draw(troubled, experiment="race", **keys).said
    assert all(each in said for each in ("of 16 cells", *FAULTS, "3 without a baseline", "3 unchecked")), said


def test_a_missing_value_is_no_zero_and_breaks_its_line(troubled):
    made = draw(troubled, experiment="race", kind="line", x="n", y="time_ns", filter={"kernel": "near"})
    assert made.csv.status.tolist() == ["ok", "ok", "failed", "ok"]
    assert made.csv.time_ns.isna().tolist() == [False, False, True, False]
    lines = [(line.get_marker(), [*line.get_xdata()]) for line in made.axes[0].lines]
    assert lines == [("o", [1, 2]), ("o", [4]), ("x", [3])]


def test_a_filter_on_a_result_keeps_the_failures_in_the_count(troubled):
    made = draw(troubled, experiment="race", x="n", hue="kernel", filter="speedup > 1.8")
    assert len(made.csv) == 4
    assert all(each in made.said for each in FAULTS)


def test_naming_the_baseline_gives_the_speedups_over_each(troubled):
    made = draw(troubled, experiment="race", x="n", y="speedup", hue="kernel", col="baseline")
    index = ["baseline", "kernel", "n"]
    expected = read(troubled, "comparisons", experiment="race").astype({"n": int}).set_index(index).speedup
    assert_equal(made.csv.set_index(index).speedup, expected)
    assert (expected["base", "near", 2], expected["fast", "loose", 1]) == pytest.approx((4, 0.25), rel=0.01)


def test_a_failed_cell_leaves_a_gap_in_each_case(troubled):
    made = draw(troubled, experiment="cases", x="case", hue="n")
    assert made.csv.query("n == 'broken'")[["case", "status"]].values.tolist() == [["mul", "failed"], ["add", "failed"]]
    assert "of 6 cases: 2 failed" in made.said
    assert "of 3 cases: 1 failed" in draw(troubled, experiment="cases", x="n", filter={"case": "add"}).said


def test_cases_are_not_pooled_silently_or_mistyped(troubled):
    with pytest.raises(ConfigError, match=r"differ in case would be pooled.*over: \[case\]"):
        draw(troubled, experiment="cases", x="n")
    with pytest.raises(ConfigError, match=r"no cell has case=ad\. Did you mean 'add'"):
        draw(troubled, experiment="cases", x="n", filter={"case": "ad"})


def test_a_baseline_may_lack_an_axis_and_an_axis_may_have_the_name_of_a_column(troubled):
    made = draw(troubled, experiment="algorithms", kind="box", x="n", hue=["kernel", "alpha"])
    assert made.csv.speedup.tolist() == pytest.approx([2, 2, 4, 4], rel=0.01)
    assert "near, alpha = 0.5" in made.said
    pooled = draw(troubled, experiment="algorithms", x="kernel", y="speedup", over=["n", "alpha"])
    assert (pooled.csv.cells.tolist(), "99% confidence" in pooled.said) == ([2, 4], True)


def test_overlapping_work_is_stacked_once_and_normalised_without_any_timing(troubled):
    made = draw(troubled, experiment="modes", kind="stacked", x="mode", normalise=True)
    assert made.csv.part.dropna().tolist() == ["kernel", "copy"] * 2
    assert made.csv.share_of_baseline.dropna().tolist() == pytest.approx([0.7, 0.3, 1.7, 0.3])
    assert "of 3 cells: 1 failed" in made.said
    assert "Left out of the bars: copy" in draw(troubled, experiment="modes", kind="stacked", categories="kernel").said


@pytest.mark.parametrize(
    "keys", [{"kind": "roofline"}, {"kind": "stacked"}, {"y": "ncu_time_ns"}, {"y": "dram__bytes.sum"}]
)
def test_a_figure_without_values_says_so(troubled, keys):
    made = draw(troubled, experiment="race", **keys)
    assert all(each in made.said for each in ("Nothing to draw", "13 not measured", *FAULTS))
    assert (len(made.csv), made.axes) == (16, [])


def test_a_baseline_without_an_axis_does_not_let_its_rivals_means_differ(troubled):
    made = draw(troubled, experiment="tuned", x="kernel", y="speedup", over="n")
    assert made.csv.cells.tolist() == [1, 2, 2]
    assert made.csv.speedup.tolist() == pytest.approx([1, 1, 2**0.5], rel=0.01)
    assert "Means leave out 1 value," in made.said


def test_a_case_that_one_arm_does_not_print_is_a_gap(troubled):
    made = draw(troubled, experiment="terse", x="case", hue="n", col="baseline")
    statuses = made.csv.query("case == 'mul'").set_index(["baseline", "n"]).status.to_dict()
    assert statuses == {
        ("n=off", "off"): "ok",
        ("n=off", "terse"): "not measured",
        ("n=terse", "off"): "without a baseline",
    }
    assert "over n=off" in made.said


@pytest.mark.parametrize(
    "test", ["kernel == 'near' and n != 3 and speedup > 1", [{"kernel": "near", "verdict": "faster"}, "n != 3"]]
)
def test_a_filter_on_a_result_counts_the_gaps_of_its_own_slice(troubled, test):
    assert "Missing, of 3 cells: 1 without a baseline." in draw(troubled, experiment="race", x="n", filter=test).said


def test_an_unchecked_baseline_is_owned_up_to_where_it_is_not_shown(troubled):
    made = draw(troubled, experiment="trusting", x="kernel", y="speedup", filter={"kernel": "fast"})
    assert "1 with an unchecked baseline" in made.said


def test_one_rival_needs_no_hue_where_baselines_are_not_drawn(troubled):
    assert draw(troubled, experiment="trusting", kind="forest", y="n").csv.verdict.tolist() == ["faster"]


def test_metrics_have_labels_and_those_of_a_sampled_profile_are_marked(tmp_path):
    results = copy_tables(GALLERY, tmp_path / "results", {"ncu_sampled": lambda row: row["kernel"] == "strided"})
    keys, caveat = {"x": "kernel", "over": ["dataset", "k"]}, "15 estimated from a sample of launches"
    made = draw(results, y="dram__bytes.sum", **keys)
    assert ("DRAM traffic (MB)" in made.said, caveat in made.said, "dram__bytes.sum" in made.csv) == (True,) * 3
    assert caveat not in tabulate(results, tmp_path, values="time_ns").markdown


@pytest.mark.parametrize("has_dram_counters", [lambda _: False, lambda row: row["k"] == 32])
def test_a_roofline_says_why_a_profile_gives_no_point(tmp_path, has_dram_counters):
    changes = {
        "ncu_flops_per_byte": lambda row: row["ncu_flops_per_byte"] if has_dram_counters(row) else None,
        "ncu_missing": lambda row: None if has_dram_counters(row) else "DRAM traffic is unknown.",
    }
    made = draw(copy_tables(GALLERY, tmp_path / "results", changes), kind="roofline")
    assert made.said.count("DRAM traffic is unknown.") == 1
    assert bool(made.axes) == has_dram_counters({"k": 32})
    assert "needs the stage" not in made.said


def test_the_metrics_of_why_end_with_the_reason_for_those_missing(tmp_path):
    changes = {"ncu_missing": lambda row: None if row["verdict"] else "DRAM traffic is unknown."}
    study = study_of(copy_tables(GALLERY, tmp_path / "results", changes))
    lines = [*WhyText(study, lambda _: BuiltCode([], have_run=True), metrics=True).lines({"k": ["32"]})]
    assert lines[-1].endswith(": DRAM traffic is unknown.")
    assert not any("ncu_missing" in line for line in lines)
