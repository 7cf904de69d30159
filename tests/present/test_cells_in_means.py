"""A mean says which cells it covers, and kernels are ranked only on cells that all of them have."""

import pyarrow.parquet as pq
import pytest

from drawings import GALLERY, H100, copy_tables, study_of, tabulate
from kernelsweep.present.views.ranking import Contest
from kernelsweep.results.cell_coverage import name_left_out


def rankings(folder, **changes):
    comparisons = copy_tables(GALLERY, folder / "results", changes) / "comparisons.parquet"
    # So that only the changed summary counts.
    pq.write_table(pq.read_table(comparisons).slice(0, 0), comparisons)
    return Contest(study_of(comparisons.parent), "spmm").rankings()


def with_status(status, is_chosen):
    """The changes that give some cells another status, and take their numbers."""
    blank = {name: lambda row, name=name: None if is_chosen(row) else row[name] for name in ("time_ns", "speedup")}
    return blank | {"status": lambda row: status if is_chosen(row) else row["status"]}


def test_the_terminal_names_the_cells_that_its_means_leave_out(troubled):
    assert "They cover 1 of 4 cells. Left out: n=2; n=3; n=4." in (troubled / "summary.txt").read_text()


def test_a_table_names_them_even_if_the_kernel_has_no_rival_but_the_baseline(tmp_path):
    keys = {"rows": "kernel", "values": "speedup", "over": ["passes", "rows", "width"]}
    assert "Means cover 6 of 8 cells, without width = 32768." in tabulate(H100 / "triton", tmp_path, **keys).markdown


def test_cells_that_no_one_axis_sets_apart_are_listed():
    cells = [{"op": "add", "n": n, "k": k} for n in range(5) for k in range(5)]
    left_out, covered = cells[::6], [cell for cell in cells if cell["n"] != cell["k"]]
    assert name_left_out(left_out, covered, "{}={}".format) == "n=0, k=0; n=1, k=1; n=2, k=2; and 2 more"


@pytest.mark.parametrize("status", ["wrong", "failed", "timeout"])
def test_a_kernel_that_goes_wrong_once_is_not_ranked_and_takes_no_cell_from_the_others(tmp_path, status):
    changes = with_status(status, lambda row: (row["kernel"], row["dataset"], row["k"]) == ("coalesced", "banded", 8))
    (ranking,) = rankings(tmp_path, **changes)
    assert ([arm.name for arm in ranking.ranked], len(ranking.shared)) == (["vectorised", "cusparse", "strided"], 12)
    assert [arm.name for arm in ranking.unranked] == ["coalesced"]


def test_a_kernel_whose_profile_timed_out_is_still_ranked(tmp_path):
    (ranking,) = rankings(tmp_path, status=lambda row: "timeout" if row["kernel"] == "coalesced" else row["status"])
    assert (ranking.ranked[0].name, ranking.unranked) == ("coalesced", [])


def test_a_cell_that_no_kernel_can_run_counts_against_none(tmp_path):
    changes = with_status("failed", lambda row: row["k"] == 512 or (row["kernel"], row["k"]) == ("strided", 8))
    (ranking,) = rankings(tmp_path, **changes)
    assert ([arm.name for arm in ranking.unranked], len(ranking.ranked), len(ranking.shared)) == (["strided"], 3, 9)
