"""Latency has its own speedup and verdict, and counts at the gate."""

import sys
from types import SimpleNamespace

import pytest

from kernelsweep.errors import KernelsweepError
from kernelsweep.model.builds_and_runs import Region
from kernelsweep.stages.timers import with_secondary_measures
from projects import Project

# Each one's time and latency.
ARMS = {"old": (100, 200), "sleeps": (100, 900), "on_the_cpu": (10, 400), "launch_bound": (50, 199), "good": (50, 100)}
ARMS |= {"slightly": (98, 198), "silent": (50, None)}


def study(project, arms, kernel=(), **compare):
    project.add_program("modelled.py")
    values = {name: {"time": ARMS[name][0], "latency": ARMS[name][1], "checks": 2} for name in arms}
    axis = {name: {"vars": {k: v for k, v in own.items() if v}} for name, own in values.items()}
    bench = {"device": "cpu", "run": f"{sys.executable} -S modelled.py {{cells}}", "batch": True, **dict(kernel)}
    experiment = {"matrix": {"kernel": "bench", "arm": axis}, "compare": {"baseline": {"arm": "old"}, **compare}}
    return {"kernels": {"bench": bench}, "experiments": {"e": experiment}}


@pytest.fixture(scope="module")
def swept(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("latency"))
    project.configure(study(project, ARMS) | {"figures": {"latency": {"x": "arm", "y": "latency_speedup"}}})
    project.kernelsweep("run")
    project.terminal = project.output
    return project


@pytest.mark.xdist_group("latency")
class TestOneSweep:
    def test_latency_has_its_own_speedup_and_verdict_from_the_same_blocks(self, swept):
        columns = ("verdict", "latency_verdict", "latency_ns", "latency_speedup", "blocks")
        assert {row["arm"]: tuple(row[name] for name in columns) for row in swept.table()} == {
            "old": (None, None, 200, 1, None),
            "sleeps": ("same", "slower", 900, 200 / 900, 10),
            "on_the_cpu": ("faster", "slower", 400, 0.5, 10),
            "launch_bound": ("faster", "same", 199, 200 / 199, 10),
            "good": ("faster", "faster", 100, 2, 10),
            "slightly": ("faster", "same", 198, 200 / 198, 10),
            "silent": ("faster", None, None, None, 10),
        }
        assert swept.row(arm="good")["checked_calls"] == 2 * 10
        assert {row["latency_ns"] for row in swept.table("samples") if row["baseline"]} >= {100, 200, None}

    def test_the_row_the_terminal_and_the_report_say_where_the_verdicts_disagree(self, swept):
        warnings = {row["arm"]: row["warning"] for row in swept.table() if row["warning"]}
        assert warnings == {
            "sleeps": "against arm=old, it is the same by its time but slower by latency",
            "on_the_cpu": "against arm=old, it is faster by its time but slower by latency",
            "launch_bound": "against arm=old, it is faster by its time but the same by latency",
        }
        report = (swept.root / "results/report.html").read_text()
        assert all(sentence in swept.terminal and sentence in report for sentence in warnings.values())
        assert "bench on_the_cpu 1/1 10 ns 10.000x faster 400 ns 0.500x slower" in " ".join(swept.terminal.split())
        assert "But on_the_cpu is slower by latency." in report


def test_the_gate_fails_on_a_slower_latency_unless_its_margin_is_null(project):
    def gate(**compare):
        project.configure(study(project, ["old", "sleeps", "good"], gate=True, **compare))
        return project.gate()

    gate(latency_margin=None)
    project.run()
    assert gate(latency_margin=None) == 0, project.output
    assert "but slower by latency" in project.output
    assert gate() == 1
    assert "slower: e: kernel=bench gpu=cpu arm=sleeps: latency speedup 0.222 over arm=old" in project.output


def test_under_a_large_gate_a_slower_latency_goes_on_until_it_holds_at_the_gates_level(project):
    config = study(project, ["old", "sleeps"])
    config["experiments"]["e"]["matrix"]["n"] = [*range(50)]
    project.configure(config)
    project.run()
    config["experiments"]["e"]["compare"]["gate"] = True
    project.configure(config)
    project.run()
    row = project.row(arm="sleeps", n=0)
    assert (row["verdict"], row["gate_verdict"], row["blocks"]) == ("same", "slower", 15)
    assert project.run() == {}


def test_where_latency_is_the_time_it_does_not_overrule_a_wide_margin(project):
    config = study(project, ["old", "sleeps"], margin=0.25, gate=True)
    config["experiments"]["e"]["matrix"]["arm"] = {
        name: {"vars": {"time": time, "latency": time}} for name, time in (("old", 100), ("new", 112))
    }
    project.configure(config)
    project.run()
    row = project.row(arm="new")
    assert (row["verdict"], row["latency_verdict"], row["warning"], project.gate()) == ("same", "same", None, 0)


def test_skip_applies_to_latencies_only_if_they_are_of_the_timed_calls():
    run = SimpleNamespace(options={"timer": "cupti"}, region=Region(skip=2, calls=2))
    evidence = {"samples": {"": [1.0]}}
    found = [with_secondary_measures(evidence, run, {"latency_ns": each}) for each in ([8, 6, 4], [8, 6], {"p50": 4})]
    assert [each.get("latency_ns") for each in found] == [[2], [4, 3], None]


def test_the_latency_timer_makes_latency_the_time(project):
    project.configure(study(project, ["old", "on_the_cpu", "silent"], {"timing": {"timer": "latency"}}))
    project.run()
    row = project.row(arm="on_the_cpu")
    assert (row["timer"], row["time_ns"], row["verdict"], row["warning"]) == ("latency", 400, "slower", None)
    assert "has no latency_ns" in project.row(arm="silent")["reason"]
    with pytest.raises(KernelsweepError, match="the latency timer needs a harness"):
        project.plan(study(project, ["old"], {"timing": {"timer": "latency"}, "batch": False, "run": "true"}))
