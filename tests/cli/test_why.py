"""`kernelsweep why` on the tables of real runs on an H100."""

import pytest

from drawings import H100, copy_tables, read, study_of
from kernelsweep.cli.why import run_why
from kernelsweep.errors import KernelsweepError
from kernelsweep.present.views.explanations import Explainer


def why(study, metrics=False, listing=False, **selection):
    return run_why(H100 / study, {axis: value.split(",") for axis, value in selection.items()}, metrics, listing)


def test_traces_alone_explain_pinned_memory():
    text = why("transfers", kernel="scale", flags="O3", dataset="4 MiB", mode="pinned")
    assert text.splitlines()[:4] == [
        "transfers: kernel=scale flags=O3 dataset=4 MiB mode=pinned",
        "  mode=pinned measures 3.53x faster than mode=pageable (190 us against 669 us in the trace), "
        "without a verdict.",
        "  mode=pinned copies its 8.39 MB at 45 GB/s, against 12.6 GB/s for mode=pageable.",
        "  mode=pinned is bound by copies, which take 98% of its GPU time.",
    ]


def test_selecting_a_baseline_gives_the_comparisons_with_it():
    text = why("transfers", kernel="scale", flags="O3", dataset="4 MiB", mode="pageable")
    assert [line.split()[-1] for line in text.splitlines() if line.startswith("transfers:")] == [
        "mode=pinned",
        "mode=streamed",
    ]


def test_two_cells_without_a_baseline_are_explained_against_each_other_with_labelled_metrics():
    text = " ".join(why("sampling", metrics=True, experiment="why", ranks="1").split())
    assert "moves 2.0x fewer bytes to and from DRAM (1.11 GB against 2.22 GB)" in text
    assert "DRAM traffic 1.11 GB 2.22 GB dram__bytes.sum" in text


@pytest.mark.parametrize(("blocks", "words"), [(40, "40 blocks did not decide it"), (8, "`compare.max_blocks` of 10")])
def test_an_unclear_comparison_is_explained_from_the_baselines_side_too(tmp_path, blocks, words):
    results = copy_tables(H100 / "triton", tmp_path / "results")
    compared = read(results, "comparisons").assign(blocks=blocks, latency_verdict=None)
    compared.loc[compared.verdict.eq("faster"), "verdict"] = "unclear"
    compared.to_parquet(results / "comparisons.parquet")
    explainer = Explainer(study_of(results))
    row, baseline = next(pair for pair, each in explainer.comparisons.items() if each["verdict"] == "unclear")
    text = explainer.explain(baseline, row).text
    assert (text.startswith("eager "), words in text) == (True, True), text


@pytest.mark.parametrize(("flags", "k"), [("O3", "128"), ("regs32", "128"), ("O3", "512")])
def test_the_tail_of_a_few_long_rows_is_not_blamed_on_the_grid_or_on_registers(flags, k):
    text = why(".", kernel="vectorised", flags=flags, dataset="skewed", k=k)
    assert ("leaves SMs idle" in text.splitlines()[2], "grid" in text, "limited by" in text) == (True, False, False)


def test_a_librarys_kernel_has_its_own_registers():
    text = " ".join(why("tuning", metrics=True).split())
    assert "Registers per thread 215 254 registers" in text


@pytest.mark.parametrize(
    ("selection", "words"),
    [
        ({"mood": "pinned"}, "No cell has the axis 'mood'. Did you mean 'mode'?"),
        ({"mode": "pined"}, "mode=pined matches no cell. Did you mean 'pinned'?"),
    ],
)
def test_a_mistake_in_the_selection_is_named(selection, words):
    with pytest.raises(KernelsweepError) as raised:
        why("transfers", **selection)
    assert words in str(raised.value)
