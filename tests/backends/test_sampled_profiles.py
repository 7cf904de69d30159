"""How the profiler goes on once ncu has stopped at its cutoff. One recorded launch stands in for every launch."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from kernelsweep.backends.instrument import cell_id
from kernelsweep.backends.nvidia.cupti.instruments import LaunchCounter
from kernelsweep.backends.nvidia.ncu.launches import Profile
from kernelsweep.backends.nvidia.ncu.output_parser import read_ncu
from kernelsweep.backends.nvidia.ncu.profiler import Profiler
from kernelsweep.backends.nvidia.ncu.source_page import KernelCode
from kernelsweep.host.failure_reasons import Outcome
from kernelsweep.host.process import Finished
from kernelsweep.model.builds_and_runs import Window
from kernelsweep.results.record_metrics import reduce_profile
from kernelsweep.results.row_warnings import sample_warning
from kernelsweep.stats.launch_sampling import TracedLaunches
from projects import DATA

RECORDED = read_ncu((DATA / "ncu_roofline.csv").read_text())
FLOPS = 2 << 22


class Program:
    """The cells of one process, each a string with a letter for each launch."""

    def __init__(self, project, *cells, per_call=None, is_traceable=True, fails_again=False, **kernel):
        kernel |= {"run": "./k {cells}", "batch": True} if cells[1:] else {"run": "./k"}
        kernel["profile"] = {"ncu": "true", **kernel.get("profile", {})}
        matrix = {"kernel": "k", "n": [*range(len(cells))]}
        plans = project.plan({"kernels": {"k": kernel}, "experiments": {"e": {"matrix": matrix}}})
        self.cells = {plan.runs["profile"]: own for plan, own in zip(plans, cells, strict=True)}
        self.per_call, self.is_traceable, self.fails_again, self.further = per_call, is_traceable, fails_again, []
        job = SimpleNamespace(root=project.root, host_cache=None, gpu_uuids=lambda run: [])
        self.profiler = Profiler(job, self.execute, [*self.cells], project.root)
        self.profiler.observe(Finished())
        launches = [launch for run in self.cells for launch in self.launches(run)]
        self.profiler._profile = Profile(launches[: self.profiler._window.limit], RECORDED.units)

    def launches(self, run):
        return [
            replace(RECORDED.launches[0], kernel=name, ranges=[cell_id(run)], code=KernelCode(name, 0, {}))
            for name in self.cells[run]
        ]

    def execute(self, runs, make_instrument):
        if make_instrument.func is LaunchCounter:
            return [(run, self.trace(run) if self.is_traceable else Outcome("failed", "no room")) for run in runs]
        self.further.append((len(runs), window := make_instrument.args[1]))
        if self.fails_again:
            return [(run, Outcome("timeout", "too slow")) for run in runs]
        found = ({"launches": self.launches(run)[window.skip :][: window.limit], "units": {}} for run in runs)
        return [(run, Outcome("ok", evidence=evidence)) for run, evidence in zip(runs, found, strict=True)]

    def trace(self, run):
        names, name = np.unique([*self.cells[run]], return_inverse=True)
        call, one = np.arange(len(name)) // (self.per_call or len(name)), RECORDED.launches[0]
        alike = (np.full(len(name), value) for value in (one.threads, one.duration_ns))
        launches = TracedLaunches([*map(str, names)], name, *alike, call)
        return Outcome("ok", evidence={"counts": [np.bincount(call).tolist()], "launches": launches})

    def rows(self):
        report = {"calls": 1} if len(self.cells) > 1 else {}
        return [reduce_profile(self.profiler.read(run, Finished(), report)).metrics for run in self.cells]


def test_12000_launches_take_one_run_under_ncu_and_keep_their_total(project):
    (row,) = (program := Program(project, "ab" * 6000)).rows()
    assert (row["ncu_launches"], row["ncu_sampled"], program.further) == (12_000, True, [])
    assert (row["ncu_flops"], sample_warning(row)) == (pytest.approx(12_000 * FLOPS), None)
    assert "estimated from a sample" in sample_warning(row | {"timer": "ncu"})


def test_the_metrics_are_of_one_call_after_the_warm_up(project):
    region = {"nvtx": "step", "skip": 100, "calls": 2}
    (row,) = (program := Program(project, "abab" * 500, per_call=4, region=region)).rows()
    assert (row["ncu_launches"], row["calls"], program.further) == (2, 800, [(1, Window(400, 2))])
    assert row["ncu_flops"] == pytest.approx(2 * FLOPS)


def test_a_cell_that_loops_does_not_change_the_others_of_its_batch(project):
    before, loop, after, last = (program := Program(project, "abc", "a" * 5000, "abc", "c")).rows()
    assert [row["ncu_sampled"] for row in (before, loop, after, last)] == [False, True, False, False]
    assert (before, program.further) == (after, [(2, Window())])


def test_a_kernel_that_the_sample_missed_leaves_the_code_unknown_and_a_warning(project):
    (row,) = Program(project, "a" * 800 + "b" * 200, fails_again=True).rows()
    assert (row["machine_code"], row["launched"], row["ncu_sample_coverage_pct"]) == (None, [], pytest.approx(80))
    assert "may be far off" in sample_warning(row)


@pytest.mark.parametrize("settings", [{"is_traceable": False}, {"profile": {"sample": False}}])
def test_without_a_sample_every_launch_is_profiled(project, settings):
    (row,) = Program(project, "a" * 100, **settings).rows()
    assert (row["ncu_launches"], row["ncu_sampled"], row["ncu_flops"]) == (100, False, 100 * FLOPS)
