"""Each figure's CSV, and what is drawn from it, against values that pandas computes from an H100's tables."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.patches import PathPatch

from drawings import DLMC, GALLERY, assert_equal, draw, geomean, read

THROUGHPUT = {"throughput": {"formula": "2 * dataset_nnz * k / time_ns * 1e9", "unit": "FLOP/s"}}


def bars(axes):
    return sorted((bar for bar in axes.patches if bar.get_width()), key=lambda bar: (bar.get_x(), bar.get_y()))


def with_gid(artists, gid):
    return [artist for artist in artists if artist.get_gid() == gid]


def test_bars_have_the_speedups_their_intervals_and_a_geomean():
    made = draw(GALLERY, kind="bar", x="dataset", y="speedup", hue="kernel", filter={"k": 128}, geomean=True)
    cells, plotted = read(GALLERY, k=128), made.csv.set_index(["dataset", "kernel"])
    for column in ("speedup", "speedup_low", "speedup_high"):
        assert_equal(plotted[column].drop("geomean", level=0), cells.set_index(["dataset", "kernel"])[column])
        assert_equal(plotted[column]["geomean"], cells.groupby("kernel")[column].agg(geomean))
    (axes,) = made.axes
    assert [bar.get_height() for bar in bars(axes)] == pytest.approx(made.csv.speedup.tolist())
    spans = sorted((x, low, high) for lines in axes.collections for (x, low), (_, high) in lines.get_segments())
    compared = made.csv.dropna(subset="speedup_low")
    centres = [bars(axes)[at].get_center()[0] for at in compared.index]
    assert np.allclose(spans, [*zip(centres, compared.speedup_low, compared.speedup_high, strict=True)])
    assert [line.get_ydata()[0] for line in with_gid(axes.lines, "parity")] == [1]
    assert [text.get_text() for text in axes.get_xticklabels()] == ["uniform", "banded", "skewed", "geomean"]
    assert "Speedup over cusparse (×)" in made.said


def test_a_line_is_in_the_unit_of_its_axis_and_has_the_range_of_the_processes():
    made = draw(GALLERY, kind="line", x="k", y="time_ns", hue="kernel", col="dataset")
    index = ["dataset", "k", "kernel"]
    plotted, processes = made.csv.set_index(index), read(GALLERY, "samples", arm="cell").groupby(index).time_ns
    assert_equal(plotted.time_ns, read(GALLERY).set_index(index).time_ns)
    assert_equal(plotted.time_ns_low.dropna(), processes.min())
    assert_equal(plotted.time_ns_high.dropna(), processes.max())
    first, expected = made.axes[0].lines[0], read(GALLERY, dataset="uniform", kernel="cusparse")
    assert np.allclose(first.get_xydata(), np.c_[expected.k, expected.time_ns / 1000])
    assert (made.axes[0].get_xscale(), made.axes[0].get_yscale(), "Time (µs)" in made.said) == ("log", "log", True)


def test_boxes_have_every_cell_and_a_line_through_the_geomeans():
    made = draw(DLMC, kind="box", x="dataset_sparsity", y="speedup", hue="kernel", log="none")
    cells, index = read(DLMC).query("kernel != 'cusparse'"), ["kernel", "dataset"]
    assert_equal(made.csv.set_index(index).speedup, cells.set_index(index).speedup)
    groups = cells.astype({"dataset_sparsity": float}).groupby(["kernel", "dataset_sparsity"], sort=False).speedup
    assert_equal(made.csv.groupby(["kernel", "dataset_sparsity"]).geomean.first(), groups.agg(geomean))
    (axes,) = made.axes
    assert np.allclose([y for line in with_gid(axes.lines, "mean") for y in line.get_ydata()], groups.agg(geomean))
    boxes = [patch.get_path().get_extents().intervaly for patch in axes.patches if isinstance(patch, PathPatch)]
    assert np.allclose(boxes, np.c_[groups.quantile(0.25), groups.quantile(0.75)])


def test_a_heatmap_of_a_derived_column():
    made = draw(GALLERY, THROUGHPUT, kind="heatmap", x="k", y=["kernel", "dataset"], value="throughput")
    cells = read(GALLERY).set_index(["kernel", "dataset", "k"], drop=False)
    expected = 2e9 * cells.dataset_nnz * cells.k / cells.time_ns
    assert_equal(made.csv.set_index(["kernel", "dataset", "k"]).throughput, expected)
    fields = made.axes[0].collections[0].get_array().filled(np.nan)
    assert np.allclose(fields.ravel(), expected / 1e9, equal_nan=True)
    assert "throughput (GFLOP/s)" in made.said


def test_a_forest_has_the_intervals_the_margin_and_the_verdicts():
    made = draw(GALLERY, kind="forest", y=["dataset", "k"], filter={"kernel": "coalesced"})
    cells = read(GALLERY, kernel="coalesced").set_index(["dataset", "k"])
    for column in ("speedup", "speedup_low", "speedup_high", "verdict"):
        assert_equal(made.csv.set_index(["dataset", "k"])[column], cells[column])
    (axes,) = made.axes
    (band,), (intervals,) = with_gid(axes.patches, "margin"), with_gid(axes.collections, "interval")
    assert (band.get_x(), band.get_x() + band.get_width()) == pytest.approx((1 / 1.02, 1.02))
    assert np.allclose([ends[:, 0] for ends in intervals.get_segments()], cells[["speedup_low", "speedup_high"]])
    assert [text.get_text().split(", ")[1] for text in axes.texts] == cells.verdict.tolist()


@pytest.mark.parametrize("normalise", [False, True])
def test_stacks_are_the_exclusive_times_of_the_categories(normalise):
    made = draw(GALLERY, kind="stacked", x="dataset", hue="kernel", filter={"k": 8}, normalise=normalise)
    parts = read(GALLERY, "categories", k=8).set_index(["dataset", "kernel", "category"]).exclusive_ns
    if normalise:
        parts = parts.div(parts.xs("cusparse", level="kernel").groupby("dataset").sum(), level="dataset")
    column = "share_of_baseline" if normalise else "exclusive_ns"
    assert_equal(made.csv.set_index(["dataset", "kernel", "part"])[column], parts)
    tops = pd.Series({bar.get_x(): bar.get_y() + bar.get_height() for bar in bars(made.axes[0])})
    totals = parts.groupby(["dataset", "kernel"], sort=False).sum() / (1 if normalise else 1000)
    order = made.csv[["dataset", "kernel"]].drop_duplicates()
    assert np.allclose(tops, totals[pd.MultiIndex.from_frame(order)])


def test_the_total_of_a_stack_is_rounded_once_so_that_every_python_gives_the_same_digits():
    parts = {"a": "0.1 + 0 * k", "b": "0.2 + 0 * k", "c": "0.3 + 0 * k"}
    made = draw(GALLERY, parts, kind="stacked", x="kernel", y=[*parts], over=["dataset", "k"], normalise=True)
    assert set(made.csv[made.csv.part == "c"].share_of_baseline) == {0.5}


@pytest.mark.parametrize(("ceilings", "source"), [("device", "the device's peak"), ("measured", "highest measured")])
def test_a_roofline_names_the_source_of_its_ceilings(ceilings, source):
    made, cells = draw(GALLERY, kind="roofline", ceilings=ceilings), read(GALLERY)
    points, roofs, index = (
        made.csv[made.csv.ceiling.isna()],
        made.csv.dropna(subset="ceiling"),
        ["kernel", "dataset", "k"],
    )
    plotted, cells = points.astype({"k": int}).set_index(index), cells.set_index(index)
    assert_equal(plotted.ncu_flops_per_byte, cells.ncu_flops / cells["dram__bytes.sum"])
    assert_equal(plotted.ncu_flops_per_s, cells.ncu_flops / cells.ncu_time_ns * 1e9)
    peaks = cells[["ncu_peak_dram_bytes_per_s", "ncu_peak_fp32_flops_per_s"]].median()
    bandwidth, compute = peaks if ceilings == "device" else cells[["ncu_dram_bytes_per_s", "ncu_flops_per_s"]].max()
    assert roofs.ceiling_per_s.tolist() == pytest.approx([bandwidth, compute])
    slope, top = with_gid(made.axes[0].lines, "ceiling")
    assert np.allclose([slope.get_xydata()[1], top.get_xydata()[0]], [[compute / bandwidth, compute / 1e12]] * 2)
    assert source in made.said


@pytest.mark.parametrize(
    ("study", "ceilings", "is_sparse"),
    [("sampling", "device", True), ("sampling", "measured", False), ("gallery", "device", False)],
)
def test_a_roofline_says_that_a_tensor_peak_assumes_sparsity(study, ceilings, is_sparse):
    chosen = {"experiment": "why"} if study == "sampling" else {}
    made = draw(GALLERY.with_name(study), kind="roofline", ceilings=ceilings, **chosen)
    assert ("tensor cores" in set(made.csv.ceiling), "2:4 sparsity" in made.said) == (is_sparse, is_sparse)


def test_a_normalised_time_has_its_interval_in_the_same_unit():
    made = draw(GALLERY, {"slowdown": "time_ns / baseline(time_ns)"}, x="dataset", y="slowdown", hue="kernel", col="k")
    index = ["dataset", "kernel", "k"]
    plotted, cells = made.csv.set_index(index), read(GALLERY).set_index(index)
    for column, mirrored in (("", ""), ("_low", "_high"), ("_high", "_low")):
        assert_equal(plotted[f"slowdown{column}"], 1 / cells[f"speedup{mirrored}"])
    assert with_gid(made.axes[0].lines, "parity")


def test_a_difference_in_time_does_not_borrow_the_interval_of_the_ratio():
    made = draw(GALLERY, {"saved_ns": "baseline(time_ns) - time_ns"}, x="dataset", y="saved_ns", hue="kernel", over="k")
    cells = read(GALLERY).query("k != 2").eval("saved_ns = baseline_time_ns - time_ns")
    assert_equal(
        made.csv.set_index(["dataset", "kernel"]).saved_ns, cells.groupby(["dataset", "kernel"]).saved_ns.mean()
    )
    assert made.csv.saved_ns_low.isna().all()
    assert "Arithmetic means over k" in made.said


def test_baseline_gives_any_column_of_the_baselines_row():
    made = draw(
        DLMC, x="dataset", y="dram__bytes_read.sum / baseline(dram__bytes_read.sum)", filter={"kernel": "strided"}
    )
    read_bytes = read(DLMC).pivot(index="dataset", columns="kernel", values="dram__bytes_read.sum")
    assert_equal(made.csv.set_index("dataset").iloc[:, 0], read_bytes.strided / read_bytes.cusparse)


@pytest.mark.parametrize("same_cells", [True, False])
def test_rivals_means_cover_the_same_cells_or_say_that_they_do_not(same_cells):
    made = draw(GALLERY, x="kernel", y="time_ns", over=["dataset", "k"], same_cells=same_cells)
    cells = read(GALLERY).query("k != 2") if same_cells else read(GALLERY).dropna(subset="time_ns")
    assert_equal(made.csv.set_index("kernel").time_ns, cells.groupby("kernel").time_ns.agg(geomean))
    assert made.csv.cells.tolist() == ([12] * 4 if same_cells else [15, 15, 15, 12])
    assert ("Means leave out 9 values" if same_cells else "cover different cells") in made.said
    extent = "Means cover" if same_cells else "Some means cover as few as"
    assert f"{extent} 12 of 15 cells, without k = 2." in made.said


def test_each_sparsity_keeps_its_own_datasets_when_it_is_the_hue():
    made = draw(DLMC, x="kernel", y="speedup", hue="dataset_sparsity", over="dataset")
    assert set(made.csv.cells) == {54}


def test_filters_order_sort_and_labels():
    made = draw(
        GALLERY,
        x="dataset",
        y="time_ns",
        hue="kernel",
        filter=[{"k": 512}, "dataset_seed < 3 or kernel == 'strided'"],
        exclude={"kernel": "coalesced"},
        order={"kernel": "vectorised"},
        sort="-time_ns",
        labels={"y": "Latency", "dataset": "Matrix", "kernel": {"vectorised": "Ours"}, "dataset=banded": "Band"},
    )
    assert made.csv.dataset.unique().tolist() == ["skewed", "uniform", "banded"]
    assert made.csv.kernel.tolist() == ["strided", *["vectorised", "cusparse", "strided"] * 2]
    assert {"Latency (µs)", "Matrix", "Ours", "Band"} <= {text for text, _ in made.texts}


def test_a_mean_speedup_leaves_out_the_baselines_own_ones():
    made = draw(GALLERY, x="kernel", y="speedup", geomean=True, filter={"k": 8, "dataset": "banded"})
    assert made.csv.speedup.iloc[-1] == pytest.approx(geomean(read(GALLERY, k=8, dataset="banded").speedup[1:]))


def test_a_mean_percentage_agrees_with_the_mean_speedup():
    made = draw(DLMC, {"saved": "100 * (1 - time_ns / baseline(time_ns))"}, x="kernel", y="saved", over="dataset")
    means = read(DLMC).groupby("kernel")[["speedup", "speedup_low"]].agg(geomean).drop("cusparse")
    plotted = made.csv.set_index("kernel").drop("cusparse")
    assert_equal(plotted.saved, 100 * (1 - 1 / means.speedup))
    assert_equal(plotted.saved_low, 100 * (1 - 1 / means.speedup_low))


@pytest.mark.parametrize(
    ("name", "title"),
    [("gflops_per_s", "gflops_per_s"), ("bytes_per_ns", "bytes_per_ns"), ("half_ns", "half_ns (µs)"), ("y", "Height")],
)
def test_no_unit_or_label_is_guessed(name, title):
    made = draw(
        GALLERY,
        {name: "time_ns / 2"},
        x="kernel",
        y=f"`{name}`",
        over=["dataset", "k"],
        labels={"y": "Height"} if name == "y" else {},
    )
    assert title in {text for text, _ in made.texts}
