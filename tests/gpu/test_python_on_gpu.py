"""PyTorch, Triton and CuPy: on the harness, and in a program that knows nothing of it."""

from importlib.util import find_spec

import pytest

from harness_faults import PYTHON_FAULTS, assert_caught_by_the_check, sweep_python_faults
from projects import Project

pytestmark = [
    pytest.mark.gpu,
    pytest.mark.xdist_group("gpu"),
    pytest.mark.skipif(not all(map(find_spec, ("torch", "triton", "cupy"))), reason="needs PyTorch, Triton and CuPy"),
]

# The others end the process, and each start of PyTorch takes seconds.
FAULTS = [fault for fault in PYTHON_FAULTS if fault not in ("crash", "low_precision")]


@pytest.fixture(scope="module")
def swept(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("python"), with_gpu=True)
    return sweep_python_faults(project, ["torch", "cupy"], FAULTS, profile={"metrics": "dram__bytes.sum"})


@pytest.mark.parametrize("module", ["torch", "cupy"])
def test_the_harness_catches_each_fault_and_measures_sound_cells(swept, module):
    for fault in FAULTS:
        assert_caught_by_the_check(swept.row(module=module, fault=fault), PYTHON_FAULTS)
    row = swept.row(module=module, fault="returns")
    assert [row[f"{stage}_status"] for stage in ("check", "timing", "profile", "trace")] == ["ok"] * 4, row["reason"]
    # The L2 flush is a kernel too, and must stay outside the call.
    assert (row["trace_launches"], row["ncu_launches"], row["calls"], row["cache"]) == (1, 1, 20, "cold")
    assert [swept.row(module=module, fault=fault)["status"] for fault in ("writes", "masks")] == ["ok", "ok"]


def test_nvtx_regions_work_under_pytorch_and_triton(tmp_path):
    project = Project(tmp_path, with_gpu=True)
    project.add_program("ranges.py")
    project.configure("""
        defaults: {run: python3 ranges.py, profile: {metrics: []}}
        kernels:
          pytorch: {region: {nvtx: pytorch}}
          triton: {region: {nvtx: triton}}
        experiments:
          ranges: {matrix: {kernel: [pytorch, triton]}, stages: [profile, trace]}
    """)
    project.run()
    columns = ("reason", "ncu_launches", "trace_launches", "trace_copy_bytes", "calls")
    assert [[row[name] for name in columns] for row in project.table()] == [[None, 2, 2, 4000, 3], [None, 1, 1, 0, 3]]
    found = {(row["kind"], row["name"]) for row in project.table("activities") if row["kernel"] == "triton"}
    assert found >= {("kernel", "add_one"), ("driver", "cuLaunchKernelEx"), ("range", "triton")}


def test_the_sanitizer_blames_one_cell_of_a_batch_for_a_write_inside_pytorchs_pool(tmp_path):
    project = Project(tmp_path, with_gpu=True)
    project.write(
        "stray.py",
        """
        import torch, triton, triton.language as tl
        from kernelsweep import harness

        @triton.jit
        def copy(x, y, offset):
            tl.store(y + tl.arange(0, 128), tl.load(x + tl.arange(0, 128)))
            tl.store(y + offset, tl.load(x))

        def set_up(cell):
            x = cell.random_input(128, torch.float32)
            y = cell.output(128, torch.float32, lambda: x.double())
            cell.measure(lambda: copy[(1,)](x, y, cell["offset"]))

        harness.run(set_up, torch)
        """,
    )
    project.configure("""
        kernels:
          copy: {run: "python3 stray.py {cells}", batch: true, check: {sanitizer: memcheck}}
        experiments:
          stray: {matrix: {kernel: copy, offset: [0, 100000]}, stages: check}
    """)
    project.run()
    sound, stray = project.table()
    assert (sound["status"], stray["status"]) == ("ok", "wrong"), (sound["reason"], stray["reason"])
    assert "Invalid __global__ write" in stray["reason"]
