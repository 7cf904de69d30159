"""`call` kernels in a sweep: forks of one parent, in waves, with every setting that goes with them."""

import itertools
import json
import os
import sys

import pytest

from projects import Project, eventually, has_no_time

KERNELS = """
    import json, os, time
    import numpy as np

    def log(event):
        with open(os.environ["STARTS"], "a") as file:
            file.write(json.dumps([event, os.getpid(), time.monotonic(), "LD_PRELOAD" in os.environ]) + "\\n")

    log("import")

    def make_inputs(n):
        return np.random.rand(n), float(open("factor.txt").read())

    def plain(x, factor):
        return x * factor

    def slow(x, factor):
        log("call")
        time.sleep(0.002)
        return factor * x

    def wrong(x, factor):
        return x + factor

    def picky(x, factor, n):
        if n > 100:
            raise NotImplementedError("n is too large")
        return x * factor

    def broken(x, factor, n):
        return x[200] * 0 + x * factor
"""


def configure(project, kernels, sizes=(50, 500), **defaults):
    project.write("factor.txt", "3")
    functions = {"inputs": "kernels.py:make_inputs", "reference": "kernels.py:plain"}
    matrix = {"kernel": [*kernels], "n": [*sizes]}
    project.configure(
        {
            "defaults": {"device": "cpu", "python": sys.executable, **functions, **defaults},
            "kernels": {name: {"call": f"kernels.py:{name}"} for name in kernels},
            "experiments": {"e": {"matrix": matrix, "compare": {"baseline": {"kernel": kernels[0]}, "max_blocks": 12}}},
        }
    )


def events(project):
    return [json.loads(line) for line in project.starts.read_text().splitlines()]


def test_functions_get_statuses_and_verdicts_and_only_an_edit_measures_again(project):
    project.write("kernels.py", KERNELS)
    configure(project, ["plain", "slow", "wrong", "picky", "broken"])
    project.run()
    slow = project.row(kernel="slow", n=500)
    assert (slow["check_status"], slow["verdict"], slow["timer"]) == ("ok", "slower", "output")
    assert slow["checked_calls"] >= 10
    assert 4000 <= slow["peak_memory_bytes"] < 100_000
    assert '"numpy"' in slow["tools"]
    assert has_no_time(project.row(kernel="wrong", n=50))
    statuses = {(row["kernel"], row["n"]): (row["status"], row["reason"]) for row in project.table()}
    assert statuses["wrong", 50][1].startswith("check: output has 50 of 50 values wrong")
    assert [statuses["picky", n] for n in (50, 500)] == [("ok", None), ("unsupported", "check: n is too large")]
    assert statuses["broken", 50][1].startswith("check: the call raised IndexError: index 200")
    assert statuses["broken", 500] == ("ok", None)
    assert not (project.root / "__pycache__").exists()
    assert not project.processes()

    configure(project, ["plain", "slow"], sizes=[50])
    assert not project.run()
    project.write("factor.txt", "4")
    project.run()
    # The two checks are observed, and stand in for the warm-ups.
    observed = [is_observed for event, _, _, is_observed in events(project) if event == "import"]
    assert observed == [True] * 2 + [False] * 2 * project.row(kernel="slow")["blocks"]


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="a wave needs two cores")
def test_processes_prepare_together_and_measure_one_at_a_time_without_the_observer(project):
    project.write("kernels.py", KERNELS + "\n    also_slow = slow\n")
    configure(project, ["slow", "also_slow"], sizes=[50], timing={"vars": {"harness_calls": 4}})
    project.run()
    logged = sorted(events(project), key=lambda event: event[2])
    timed = {pid for _, pid, _, is_observed in logged if not is_observed}
    assert len(timed) == 2 * project.row(kernel="also_slow")["blocks"]
    # A process's first two calls are its preparation.
    turns = {pid: [time for event, own, time, _ in logged if (event, own) == ("call", pid)][2:] for pid in timed}
    for pid, (start, *_, end) in turns.items():
        assert {own for _, own, time, _ in logged if start <= time <= end} == {pid}
    imports = sorted((time, pid) for event, pid, time, _ in logged if event == "import" and pid in timed)
    assert any(later < turns[pid][0] for (_, pid), (later, _) in itertools.pairwise(imports))


@pytest.mark.parametrize("error", ["MemoryError", "OSError"])
def test_a_wave_with_too_little_room_becomes_smaller_and_fails_no_cell(project, error):
    only_one_fits = f"""
    import fcntl
    memory = open(os.environ["STARTS"])
    try:
        fcntl.flock(memory, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        log("no room")
        raise {error} from None
    """
    project.write("kernels.py", KERNELS + only_one_fits)
    configure(project, ["plain", "slow"], sizes=[50])
    project.run()
    assert [(row["status"], row["verdict"]) for row in project.table()] == [("ok", None), ("ok", "slower")]
    assert 1 <= sum(event == "no room" for event, *_ in events(project)) <= 12


def test_cells_share_the_calls_of_a_process_until_a_comparison_proves_close(project):
    project.write("kernels.py", KERNELS + "\n    same = plain\n")
    configure(project, ["plain", "same"], sizes=range(1, 11))
    config = (project.root / "config/config.yaml").read_text()
    project.configure(config.replace("max_blocks: 12", "max_blocks: 11\n      margin: 0"))
    project.run()
    calls = {(each["block"] >= 10, len(each["samples_ns"])) for each in project.table("samples")}
    assert (max(n for is_late, n in calls if not is_late), max(n for is_late, n in calls if is_late)) == (16, 32)


def test_a_hang_or_a_crash_in_a_wave_costs_only_its_own_cell_and_leaves_no_process(project):
    faults = """
    def hangs(x, factor):
        if not os.fork():
            os.setsid()
        time.sleep(600)

    def crashes(x, factor):
        os.abort()
    """
    project.write("kernels.py", KERNELS + faults)
    configure(project, ["plain", "slow", "hangs", "crashes"], sizes=[50])
    config = (project.root / "config/config.yaml").read_text()
    project.configure(config.replace("call: kernels.py:hangs", "call: kernels.py:hangs\n    timeout: 1"))
    project.run()
    assert [row["status"] for row in project.table()] == ["ok", "ok", "timeout", "failed"]
    assert "signal 6" in project.row(kernel="crashes")["reason"]
    assert not project.processes()


def test_a_killed_sweep_leaves_no_stopped_process_and_no_server(project):
    project.write("kernels.py", KERNELS)
    configure(project, ["plain", "slow"])
    with project.sweeping(until="false") as sweep:
        sweep.kill()
        assert eventually(lambda: not project.processes(), seconds=20)


def test_the_lock_of_an_extensions_build_that_was_killed_is_removed(project):
    building = """
    os.makedirs(folder := os.environ["TORCH_EXTENSIONS_DIR"] + "/extension", exist_ok=True)
    open(f"{folder}/lock", "x").close()
    """
    project.write("kernels.py", KERNELS + building)
    configure(project, ["plain"], sizes=[1], timing={"repeats": 1})
    project.run()
    assert project.row()["timing_status"] == "ok"


def test_a_library_on_the_files_own_path_is_not_replaced_by_the_preloaded_one(project):
    project.write("vendored/numpy/__init__.py", "")
    project.write(
        "kernels.py", "import sys\nsys.path.insert(0, 'vendored')\nimport numpy\nmake_inputs = plain = list\n"
    )
    configure(project, ["plain"], sizes=[1])
    project.run()
    assert "vendored/numpy/__init__.py, but" in project.row()["reason"]


@pytest.mark.torch
def test_pytorch_modules_with_a_backward_pass(tmp_path):
    project = Project(tmp_path)
    project.write(
        "layers.py",
        """
        import torch

        def arguments(width): return [width, 8]
        def inputs(width): return [torch.randn(16, width)]
        class Scaled(torch.nn.Linear):
            def forward(self, x): return super().forward(x * 0.9 + x.detach() * 0.1)
        """,
    )
    project.configure(f"""
        defaults:
          device: cpu
          python: {sys.executable}
          inputs: layers.py:inputs
          init: layers.py:arguments
          reference: torch.nn:Linear
          timing: {{repeats: 1}}
        kernels: {{scaled: {{call: layers.py:Scaled}}}}
        experiments:
          e: {{matrix: {{kernel: scaled, width: 32, passes: {{forward: {{}}, both: {{backward: true}}}}}}}}
    """)
    project.run()
    forward, both = project.table()
    assert (forward["status"], both["status"]) == ("ok", "wrong")
    assert "gradient of argument 0" in both["reason"]


def test_an_axis_named_cache_reaches_the_function_and_not_the_calls_own_folder(project):
    project.write("f.py", "def f(cache):\n    if cache != 'warm': raise NotImplementedError(cache)\n")
    kernel = {"device": "cpu", "python": sys.executable, "call": "f.py:f", "timing": {"repeats": 1}}
    matrix = {"kernel": "f", "cache": ["cold", "warm"]}
    project.configure({"kernels": {"f": kernel}, "experiments": {"e": {"matrix": matrix}}})
    project.run()
    assert [(row["status"], row["reason"]) for row in project.table()] == [
        ("unsupported", "timing: cold"),
        ("ok", None),
    ]
