"""Known answers from a program that knows nothing of kernelsweep, under all three GPU stages."""

import psutil
import pytest

from projects import Project, has_no_time

pytestmark = [pytest.mark.gpu, pytest.mark.xdist_group("gpu")]

CONFIG = """
kernels:
  spin:
    sources: spin.cu
    build: nvcc -arch={gpu.arch} {sources} -o {out}
    run: "{out} {mode}"
    vars: {mode: plain}
    region: {nvtx: work, skip: 1}
    timing: {repeats: 1}
    profile: {metrics: smsp__inst_executed.sum}
experiments:
  known:
    matrix:
      kernel: spin
      variant:
        nvtx: {profile: {metrics: [dram__bytes.sum, sm__warps_active.avg.pct_of_peak_sustained_active]}}
        divided: {region: {nvtx: work, calls: 2}}
        by_name: {region: {kernel: ^spin$}}
        profiler: {region: {profiler: true}, vars: {mode: profiler}}
        whole: {region: {}}
        outer: {region: {nvtx: before CUDA starts}}
        child: {run: "sh -c '\\"$0\\" plain; true' {out}"}
        overlap: {vars: {mode: overlap}}
        copy: {vars: {mode: copy}}
        no_range: {region: {nvtx: wrok}}
        no_kernel: {region: {kernel: gemm}}
        no_metric: {profile: {metrics: dram__bites.sum}}
        no_cuda: {vars: {mode: no_cuda}}
        cut_off: {vars: {mode: cut_off}}
        hang: {vars: {mode: hang}, timeout: 5}
"""


@pytest.fixture(scope="module")
def swept(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("unmodified"), with_gpu=True)
    project.add_program("spin.cu")
    project.configure(CONFIG)
    project.run()
    return project


@pytest.mark.parametrize(
    ("variant", "microseconds", "launches", "calls"),
    [
        ("nvtx", 400, 2, 4),
        ("divided", 200, 1, 10),
        ("by_name", 200, 1, 10),
        ("profiler", 400, 2, 5),
        ("whole", 7000, 15, 1),
        ("outer", 7000, 15, 1),
        ("child", 400, 2, 4),
    ],
)
def test_all_three_stages_measure_one_call(swept, variant, microseconds, launches, calls):
    row = swept.row(variant=variant)
    assert (row["status"], row["reason"]) == ("ok", None)
    for column in ("time_ns", "ncu_time_ns", "trace_time_ns"):
        assert row[column] == pytest.approx(microseconds * 1000, rel=0.03), column
    assert (row["ncu_launches"], row["trace_launches"], row["calls"]) == (launches, launches, calls)


def test_a_launch_leaves_one_record_on_the_host(swept):
    on_host = [each for each in swept.table("activities") if each["kind"] in ("runtime", "driver")]
    names = [each["name"] for each in on_host if each["variant"] == "nvtx"]
    assert len(names) == 8
    assert all(name.startswith("cudaLaunchKernel") for name in names)


def test_overlapping_streams_count_once(swept):
    row = swept.row(variant="overlap")
    assert row["trace_sum_ns"] == pytest.approx(400_000, rel=0.03)
    assert 200_000 <= row["trace_time_ns"] < 300_000
    assert 200_000 <= row["time_ns"] < 300_000


def test_a_copy_belongs_to_the_call(swept):
    row = swept.row(variant="copy")
    assert row["trace_copy_bytes"] == 1 << 20
    assert row["trace_time_ns"] > row["trace_kernel_ns"]
    on_gpu = [each for each in swept.table("activities") if each["variant"] == "copy" and each["thread"] is None]
    assert {work["name"] for work in on_gpu} == {"HtoD", "void demo::spin<200>()"}


@pytest.mark.parametrize(
    ("variant", "words"),
    [("no_range", "never opened"), ("no_kernel", "launches: outside, spin"), ("no_cuda", "never used CUDA")],
)
def test_an_empty_region_is_a_failure_and_not_zero(swept, variant, words):
    row = swept.row(variant=variant)
    assert [row[f"{stage}_status"] for stage in ("timing", "profile", "trace")] == ["failed"] * 3
    assert words in row["reason"]
    assert has_no_time(row)


def test_an_unknown_metric_fails_the_profile_alone(swept):
    row = swept.row(variant="no_metric")
    assert (row["timing_status"], row["profile_status"], row["ncu_time_ns"]) == ("ok", "failed", None)
    assert "dram__bites" in row["reason"]


def test_a_cut_off_trace_gives_no_time(swept):
    row = swept.row(variant="cut_off")
    assert (row["timing_status"], row["time_ns"], row["trace_time_ns"]) == ("failed", None, None)
    assert "cut off" in row["reason"]


def test_a_hung_program_is_gone_from_the_gpu_even_under_ncu(swept):
    row = swept.row(variant="hang")
    assert [row[f"{stage}_status"] for stage in ("timing", "profile", "trace")] == ["timeout"] * 3
    commands = [process.info["cmdline"] or [""] for process in psutil.process_iter(["cmdline"])]
    assert not [command for command in commands if command[0].startswith(str(swept.root))]
