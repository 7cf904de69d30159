import pytest

from harness_faults import FAULTS, faulty_config
from projects import Project, has_no_time

pytestmark = pytest.mark.xdist_group("harness_host")


@pytest.fixture(scope="module")
def swept(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("harness"))
    project.add_program("faulty.cpp")
    # Fast maths lets a compiler drop a careless test for NaN.
    build = "c++ -std=c++17 -O2 -ffast-math -Wall -Wextra -Werror -I{harness} {sources} -o {out}"
    project.configure(faulty_config(device="cpu", build=build))
    project.run()
    return project


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_gets_its_status_and_no_time(swept, fault):
    row = swept.row(fault=fault)
    status, words = FAULTS[fault]
    assert (row["check_status"], row["timing_status"]) == (status, "skipped")
    assert words in row["reason"]
    assert has_no_time(row)


def test_the_sound_cells_around_them_are_timed(swept):
    for row in (swept.row(fault="first"), swept.row(fault="last")):
        assert (row["status"], row["timer"], row["cache"], row["calls"]) == ("ok", "output", "cold", 20)
        assert row["time_ns"] > 0
