import re
import shutil

import pytest

from harness_faults import FAULTS, assert_caught_by_the_check, faulty_config, sweep_faults
from projects import Project

pytestmark = [pytest.mark.gpu, pytest.mark.xdist_group("gpu")]

BUILD = "nvcc -std=c++17 -arch={gpu.arch} -I{harness} -x cu {sources} -o {out}"


@pytest.fixture(scope="module")
def swept(tmp_path_factory):
    return sweep_faults(Project(tmp_path_factory.mktemp("harness"), with_gpu=True), build=BUILD)


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_gets_its_status_and_no_time(swept, fault):
    row = swept.row(fault=fault)
    assert_caught_by_the_check(row)
    assert row["profile_status"] == "skipped"


@pytest.mark.parametrize("fault", ["first", "last"])
def test_sound_cells_on_a_side_stream_fill_all_five_stages(swept, fault):
    row = swept.row(fault=fault)
    assert [row[f"{stage}_status"] for stage in ("build", "check", "timing", "profile", "trace")] == ["ok"] * 5
    assert (row["timer"], row["cache"], row["calls"]) == ("cupti", "cold", 20)
    # The L2 flush is a kernel too, and must stay outside the call.
    assert row["trace_launches"] == row["ncu_launches"] == 1
    assert row["trace_time_ns"] == pytest.approx(row["time_ns"], rel=0.1)
    assert row["dram__bytes.sum"] >= 4096
    assert row["registers"] == row["launch__registers_per_thread"]


def test_another_driver_or_ncu_measures_again_what_used_it(swept, tmp_path):
    project = Project(tmp_path, with_gpu=True)
    shutil.copytree(swept.root, project.root, dirs_exist_ok=True)
    config = faulty_config(build=BUILD)
    config["experiments"]["faults"]["matrix"]["fault"] = "first"
    project.configure(config)

    def stages_run():
        project.run()
        return set(re.findall(r"\(Rule: (check|timing|profile|trace)\)", project.output))

    assert stages_run() == set()
    project.pretend_measured_with("ncu", "Version 2020.1")
    assert stages_run() == {"profile"}
    project.pretend_measured_with("driver", "450.1")
    assert stages_run() == {"check", "timing", "profile", "trace"}
