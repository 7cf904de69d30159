"""The explanations of `benchmarks/causes`, from the records of an H100."""

import re
import shutil

import pytest

from projects import DATA, REPOSITORY, Project

pytestmark = pytest.mark.xdist_group("causes")

PLANTED = {
    "wide_type": ("memory traffic", "1.99x fewer bytes to and from DRAM"),
    "past_l1": ("memory traffic", "fewer bytes from L2"),
    "by_columns": ("uncoalesced access", "8.0x the ideal number of sectors.*at kernels.cuh:29"),
    "no_padding": ("bank conflicts", "16.5x the ideal number of wavefronts"),
    "idle_shared_memory": ("occupancy", "limited by shared memory"),
    "tiny_blocks": ("occupancy", r"limited by block size \(32 threads\)"),
    "register_limit": ("spills", "spills registers at 48 a thread"),
    "no_wmma": ("tensor cores", "2.15 billion operations on the tensor cores"),
    "mixed_warps": ("divergence", "runs for 8.2 of a warp's 32 threads"),
    "atomic_each": ("atomics", "atomic accesses to global memory"),
    "few_blocks": ("small grid", "32 blocks of 256 threads for 132 SMs"),
    "in_pieces": ("launches", "1 against the 32 of slow"),
    "round_trip": ("copies", "In the trace, which is a slower run, slow spends 1.71 ms copying 16.8 MB, against none"),
    "host_pause": ("host overhead", "slow spends longer on the host"),
    "double_literal": ("double precision", "839 million operations in double precision"),
    "modulo": ("instruction count", "fewer instructions"),
    "identical": (None, "Both run identical machine code"),
    "identical_short": (None, "Both run identical machine code"),
}


@pytest.fixture(scope="module")
def measured(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("causes"))
    ignored = shutil.ignore_patterns("results", ".snakemake")
    shutil.copytree(REPOSITORY / "benchmarks/causes", project.root, ignore=ignored, dirs_exist_ok=True)
    shutil.copytree(DATA / "causes", project.root / "results/raw")
    project.run()
    assert [row["status"] for row in project.table()] == ["ok"] * 2 * len(PLANTED), "record the study again"
    return project


def why(project, *arguments):
    project.kernelsweep("why", *arguments)
    return project.output


@pytest.mark.parametrize("pair", PLANTED)
def test_the_planted_cause_is_named_first_and_none_for_identical_code(measured, pair):
    (cause, words), row = PLANTED[pair], measured.row(kernel="fast", pair=pair)
    assert (row["cause"], bool(re.search(words, row["why"]))) == (cause, True), row["why"]


def test_registers_and_spills_are_those_of_the_kernel_that_ran(measured):
    spilling, other = (measured.row(kernel="slow", pair=pair) for pair in ("register_limit", "no_padding"))
    assert (spilling["registers"], spilling["spill_store_bytes"] > 0, spilling["shared_memory_bytes"]) == (48, True, 0)
    assert (other["spill_store_bytes"], other["shared_memory_bytes"]) == (0, 32 * 32 * 4)


def test_each_cells_source_lines_share_all_of_its_samples(measured):
    shares = dict.fromkeys(range(2 * len(PLANTED)), 0)
    for line in measured.table("source_lines"):
        shares[line["cell"]] += line["share_pct"]
    assert [*shares.values()] == pytest.approx([100] * len(shares), abs=1)


def test_metrics_have_a_label_a_unit_and_ncus_name(measured):
    text = why(measured, "pair=no_padding", "--metrics")
    assert re.search(r"DRAM traffic +[\d.]+ MB +[\d.]+ MB +dram__bytes.sum\n", text)
    assert re.search(r"Shared wavefronts +[\d,]+ +[\d,]+ +memory_l1_wavefronts_shared\n", text)


def test_one_comparison_shows_its_lines_and_its_difference_in_machine_code(measured):
    text = why(measured, "pair=no_padding")
    assert re.search(r"Hottest lines of slow.*\n +\d+%  kernels.cuh:3\d, waiting for .*\n.*tile\[", text), text
    assert re.search(r"Barrier or fence +1 +1\n", text)
    assert "From slow (-) to fast (+):" in text
    assert "The machine code is identical" in why(measured, "pair=few_blocks")
