"""One sweep of programs whose output and exit codes are not tidy."""

import shutil

import pytest

from kernelsweep.plan.sweep import plan_sweep
from projects import DATA, Project

pytestmark = pytest.mark.xdist_group("other_output")

PATTERN = {"pattern": r"^(?P<case>\S+): (?P<value>\S+) (?P<unit>\S+)$"}
SPEED = {"rows": "metric_name == 'speed'", "columns": {"value": "y_value_50", "case": ["kernel_provider", "x_value"]}}
ALLOCATION = {"run": "cat backend_ops_allocation.log", "timing": {"format": "test-backend-ops"}}
KERNELS = {
    "skipped": {"run": "cat status_skipped.csv", "timing": {"format": "csv"}},
    "cut": {"run": "cat last_row_cut.csv", "timing": {"format": "csv"}},
    "filtered": {"run": "cat speed_and_memory.csv", "timing": {"format": "csv", **SPEED}},
    "no_memory": ALLOCATION,
    "too_large": ALLOCATION | {"unsupported": "failed to allocate"},
    "mixed": {"run": r"printf 'shift: 200 us\nshift: 50 ns\n'", "timing": PATTERN},
    "loud": {"run": "head -c 100000000 /dev/zero"},
    "loud_and_read": {"run": "head -c 80000000 /dev/zero", "timing": PATTERN},
    "redirected": {"run": "echo <in.txt"},
    "one": {"run": "false"},
    "one_is_success": {"run": "false", "exit_codes": 1, "prime": True},
}


@pytest.fixture(scope="module")
def swept(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("other_output"))
    shutil.copytree(DATA / "other_tools", project.root, dirs_exist_ok=True)
    long = [f"{'gemm_tile_' * 15}{middle}{'_stage_two' * 15}" for middle in ("f16", "f32")]
    named = {"run": rf"printf '%s: 5 ms\n' {' '.join(long)}", "timing": PATTERN}
    experiments = {"e": {"matrix": {"kernel": [*KERNELS]}}, "long": {"matrix": {"kernel": "named"}}}
    defaults = {"device": "cpu", "timing": {"repeats": 1}}
    project.configure({"defaults": defaults, "kernels": KERNELS | {"named": named}, "experiments": experiments})
    project.run()
    return project


def times(project, kernel):
    return {row["case"]: row["time_ns"] or row["status"] for row in project.table() if row["kernel"] == kernel}


def test_a_row_that_was_skipped_or_filtered_out_has_no_time(swept):
    assert times(swept, "skipped") == {"blur": 41500, "erode": 18000, "sharpen": "unsupported"}
    assert sorted(times(swept, "filtered").values()) == [250000, 500000, 750000, 1500000]


def test_a_case_without_memory_fails_the_cell_unless_that_is_unsupported(swept):
    assert "failed to allocate" in swept.row(kernel="no_memory", status="failed")["reason"]
    assert [*times(swept, "too_large").values()] == [2500, 6250, "unsupported"]


def test_doubtful_output_gives_its_rows_a_warning(swept):
    assert "may be cut off" in swept.row(kernel="cut", case="blur")["warning"]
    assert "samples of 'shift' differ" in swept.row(kernel="mixed")["warning"]
    assert swept.row(kernel="skipped", case="blur")["warning"] is None


def test_much_output_fails_only_where_it_is_read(swept):
    assert swept.row(kernel="loud")["status"] == "ok"
    assert "Have it print less" in swept.row(kernel="loud_and_read", status="failed")["reason"]


def test_a_redirection_gets_a_warning(swept):
    assert "warning: no shell runs `echo <in.txt`" in swept.output


def test_an_exit_code_can_mean_success(swept):
    assert "list it in exit_codes" in swept.row(kernel="one", status="failed")["reason"]
    assert swept.row(kernel="one_is_success")["status"] == "ok"


def test_long_names_that_differ_in_the_middle_are_told_apart_in_a_short_line(swept):
    for middle in ("tile_f16_stage", "tile_f32_stage"):
        (line,) = (line for line in swept.output.splitlines() if middle in line)
        assert len(line) < 120


def test_what_the_first_readers_read_is_measured_again(swept, tmp_path):
    older = Project(tmp_path)
    shutil.copytree(swept.root, older.root, dirs_exist_ok=True)

    def due():
        sweep = plan_sweep(older.root)
        reasons = {plan.cell.kernel: sweep.reasons.get(plan.runs["timing"].key) for plan in sweep.cells}
        return {kernel for kernel, reason in reasons.items() if reason == "measured with another kernelsweep-readers"}

    assert not due()
    older.pretend_measured_without("kernelsweep-readers")
    assert due() == {"skipped", "cut", "filtered", "too_large", "mixed", "named"}
