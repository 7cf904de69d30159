"""Profiles and the sanitizer through the workflow, with recordings in place of the tools."""

import pytest

from projects import DATA, Project, has_no_time
from replayed_gpus import READY, STAND_INS, replay_gpus

CONFIG = """
defaults:
  run: echo {kernel}
  env: {NCU_REPLAY: "{recording}"}
  vars: {recording: ncu_roofline.csv}
  region: {kernel: axpy}
kernels:
  axpy: {}
  ranks: {vars: {recording: ncu_ranks.csv}, region: {kernel: spin}, processes: 2}
  undeclared: {vars: {recording: ncu_ranks.csv}, region: {kernel: spin}}
  advised:
    vars: {recording: ncu_basic_raw.csv}
    region: {kernel: spin|axpy, skip: 1}
    profile: {set: basic, metrics: [], keep_report: true, ncu: tools/ncu}
  crash: {vars: {recording: ncu_crash.csv}}
  no_kernel: {vars: {recording: ncu_no_kernel.log}}
  no_set: {profile: {set: detailled}}
  no_ncu: {profile: {ncu: tools/missing}}
  no_metric: {profile: {metrics: dram__bites.sum}, run: "echo {n}"}
  per_rank: {prefix: sh -c '"$@"; "$@"' mpirun}
  pinned: {prefix: env PINNED=1}
  conditional: {prefix: sh -c 'cat warning.log; "$@"' -}
  unknown_metric: {vars: {recording: ncu_no_metric.log}, profile: {metrics: dram__bites}}
experiments:
  each:
    matrix:
      - {kernel: [axpy, ranks, undeclared, advised, crash, no_kernel, no_set, no_ncu, unknown_metric, per_rank, pinned]}
      - {kernel: conditional}
      - {kernel: no_metric, n: [1, 2, 3]}
    stages: profile
"""


@pytest.fixture(scope="module")
def swept(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("profiles"))
    replay_gpus(project, READY)
    project.write("tools/ncu", f'#!/bin/sh\nexec "{STAND_INS}/ncu" "$@"\n', executable=True)
    project.write("warning.log", (DATA / "ncu_conditional_warning.log").read_text())
    project.configure(CONFIG)
    project.first_starts = project.run()
    return project


@pytest.mark.xdist_group("profiles")
class TestOneSweep:
    def test_a_profile_that_leaves_out_a_conditional_graph_fails(self, swept):
        row = swept.row(kernel="conditional")
        assert (row["status"], row["ncu_time_ns"]) == ("failed", None)
        assert "conditional nodes. Set timing.timer: latency" in row["reason"]

    def test_a_report_without_machine_code_keeps_its_counters_and_says_so(self, swept):
        row = swept.row(kernel="axpy")
        assert (row["status"], row["machine_code"]) == ("ok", None)
        assert "since ncu lists no machine code for axpy" in row["ncu_missing"]

    def test_the_default_metrics_give_traffic_occupancy_and_a_roofline(self, swept):
        row = swept.row(kernel="axpy")
        assert swept.row(kernel="pinned")["ncu_time_ns"] == row["ncu_time_ns"]
        assert (row["status"], row["ncu_flops"], row["calls"]) == ("ok", 2 << 22, 3)
        assert row["ncu_flops_per_byte"] == pytest.approx((2 << 22) / row["dram__bytes.sum"])
        # The data sheet's figures, and ncu's own share of the peak.
        assert row["ncu_peak_fp32_flops_per_s"] == pytest.approx(67e12, rel=0.01)
        assert row["ncu_peak_dram_bytes_per_s"] == pytest.approx(3.35e12, rel=0.01)
        share = 100 * row["ncu_dram_bytes_per_s"] / row["ncu_peak_dram_bytes_per_s"]
        assert share == pytest.approx(row["dram__throughput.avg.pct_of_peak_sustained_elapsed"], rel=0.01)
        assert 0 < row["sm__warps_active.avg.pct_of_peak_sustained_active"] <= 100

    def test_the_launches_table_has_each_metric_of_each_launch(self, swept):
        rows = [row for row in swept.table("launches") if row["kernel"] == "axpy" and row["call"] == 2]
        found = {row["metric"]: (row["value"] or row["text"], row["unit"]) for row in rows}
        assert found["gpu__time_duration.sum"] == (16160, "ns")
        assert (found["launch__block_size"], found["launch__func_cache_config"]) == ((256, ""), ("CachePreferNone", ""))
        assert not {"device__attribute_display_name", "gpu__time_duration.avg"} & found.keys()

    def test_of_processes_side_by_side_the_slowest_counts(self, swept):
        row = swept.row(kernel="ranks")
        assert (row["ncu_time_ns"], row["ncu_processes"]) == (pytest.approx(302_133, abs=1), 2)

    def test_a_set_gives_its_main_metrics_the_advice_and_a_report(self, swept):
        row = swept.row(kernel="advised")
        assert (row["ncu_launches"], row["calls"]) == (2, 2)
        assert row["lts__throughput.avg.pct_of_peak_sustained_elapsed"] > 0
        assert row["ncu_advice"].startswith("spin: The difference between calculated theoretical")
        assert (swept.root / row["ncu_report"]).is_file()
        advice = {(row["kernel"], row["launch"], row["rule"]) for row in swept.table("advice")}
        assert advice >= {("advised", 0, "SOLBottleneck"), ("advised", 1, "SOLBottleneck")}

    @pytest.mark.parametrize(
        ("kernel", "status", "words"),
        [
            ("undeclared", "failed", "set processes: 2"),
            ("crash", "failed", "under ncu's replay (LaunchFailed). If it runs without ncu, set profile.replay"),
            ("no_kernel", "failed", "The program launches: fill, fma_, gather, saxpy"),
            ("no_set", "failed", "no set 'detailled'. Did you mean 'detailed'?"),
            ("no_metric", "failed", "no metric 'dram__bites.sum'. Did you mean 'dram__bytes.sum'?"),
            ("unknown_metric", "failed", "Did you mean 'dram__bytes'?"),
            ("per_rank", "failed", "the prefix starts ncu several times"),
            ("no_ncu", "skipped", "tools/missing is not installed"),
        ],
    )
    def test_a_failure_says_what_to_do(self, swept, kernel, status, words):
        rows = [row for row in swept.table() if row["kernel"] == kernel]
        assert {(row["status"], words in row["reason"], has_no_time(row)) for row in rows} == {(status, True, True)}

    def test_an_unknown_name_costs_at_most_one_run(self, swept):
        assert swept.first_starts == {"ncu": 12}


def test_a_fault_of_the_machine_is_found_once_and_spares_the_other_stages(project):
    replay_gpus(project, READY)
    project.configure("""
        kernels:
          k:
            build: touch {out} {scratch}/{tile}
            run: echo {n} us
            timing: {pattern: "(?P<value>[0-9]+) (?P<unit>us)", repeats: 1}
        experiments:
          e: {matrix: {kernel: k, tile: [1, 2], n: [1, 2]}, stages: [timing, profile]}
    """)
    project.env["NCU_REPLAY"] = "ncu_lock.log"
    assert project.run() == {"ncu": 1}
    assert {(row["status"], row["timing_status"], row["profile_status"]) for row in project.table()} == {
        ("ok", "ok", "skipped")
    }
    assert "4 x profile skipped: ncu cannot take its lock file" in project.output
    del project.env["NCU_REPLAY"]
    assert project.run() == {"ncu": 4}


def test_the_ncu_timer_gives_speedups_from_the_profile_alone(project):
    replay_gpus(project, READY)
    project.configure("""
        defaults: {run: "echo {kernel}", timing: {timer: ncu}, region: {kernel: .}}
        kernels:
          old: {env: {NCU_REPLAY: ncu_spin.csv}}
          new: {env: {NCU_REPLAY: ncu_roofline.csv}}
          broken: {env: {NCU_REPLAY: ncu_crash.csv}}
        experiments:
          e:
            matrix: {kernel: [old, new, broken]}
            stages: timing
            compare: {baseline: [{kernel: old}, {kernel: broken}]}
    """)
    assert project.plan()[0].runs["profile"].options["metrics"] == []
    assert project.run() == {"ncu": 3}
    old, new, broken = project.table()
    assert (new["timer"], new["time_ns"], new["timing_status"]) == ("ncu", new["ncu_time_ns"], "ok")
    assert (old["speedup"], new["baseline_time_ns"]) == (1, old["time_ns"])
    assert new["speedup"] == pytest.approx(202_000 / 16_053, rel=0.001)
    assert [new[name] for name in ("speedup_low", "verdict", "blocks", "warning")] == [None] * 4
    assert (broken["timing_status"], has_no_time(broken)) == ("failed", True)
    assert {row["speedup"] for row in project.table("comparisons") if row["baseline"] == "broken"} == {None}
    assert project.run("-R", "timing") == {"ncu": 3}


def test_the_sanitizers_findings_outrank_the_programs_own_word(project):
    replay_gpus(project, READY)
    project.configure("""
        kernels:
          k:
            run: sh -c "echo PASSED; exit {code}"
            env: {SANITIZER_REPLAY: "{found}"}
            check: {sanitizer: memcheck}
        experiments:
          e: {matrix: {kernel: k, found: [inside, outside, race, none], code: [0, 1]}, stages: check}
    """)
    project.run()
    assert [row["status"] for row in project.table()] == ["ok", "failed", *["wrong"] * 4, "failed", "failed"]
    row = project.row(found="outside", code=1)
    assert "memcheck: Invalid __global__ write of size 4 bytes at poke(float *, int)+0x60" in row["reason"]
    assert "Host Frame: main" in (project.root / row["log"]).read_text()
    assert "checked nothing" in project.row(found="none", code=0)["reason"]
    assert "compute-sanitizer" in row["tools"]
