"""`kernelsweep compare` and `kernelsweep.compare`, with real sweeps."""

import json
import os
import signal
import subprocess
import sys
from collections import Counter

import pytest

from forked import forked
from manual import examples
from projects import AWKWARD, KERNELSWEEP, Project, eventually

# With so wide a margin, the first blocks decide.
QUICK = ("--margin", "0.9")
PYTHON = ("--python", sys.executable)


def start(project, *words, is_forked=True):
    command = [*KERNELSWEEP, "compare", *words]
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, "start_new_session": True}
    return subprocess.Popen(forked(command) if is_forked else command, cwd=project.root, env=project.env, **streams)


def compare(project, *words, code=0):
    project.starts.write_text("")
    output, errors = (process := start(project, *words)).communicate()
    assert process.returncode == code, output + errors
    return output + errors * (code == 2)


def started(project):
    return Counter(project.starts.read_text().split())


def visible(project):
    return {path.name for path in project.root.iterdir()}


def test_only_the_command_whose_data_changed_is_measured_again_and_a_saved_project_measures_nothing(tmp_path):
    project = Project(tmp_path, name=AWKWARD)
    for arm in "bc":
        project.write(f"{arm}.sh", f'echo {arm} >> "$STARTS"; cat {arm}.data')
        project.write(f"{arm}.data", "1")
    arms = ("sleep {pause}", "sh b.sh | awk '{print $1}'", "sh c.sh", "--axis", "pause=0.02", *QUICK)
    assert "output is not checked" in compare(project, *arms)
    assert visible(project) == {".kernelsweep", "b.sh", "b.data", "c.sh", "c.data"}

    project.edit_in_place("c.data", "1", "2")
    rows = json.loads(compare(project, *arms, "--json", "--save", "study"))
    assert {*started(project)} == {"c"}
    assert [(row["status"], row["pause"], bool(row["verdict"])) for row in rows] == [
        ("ok", 0.02, False),
        *[("ok", 0.02, True)] * 2,
    ]
    assert "never overwritten" in compare(project, *arms, "--save", "study", code=2)
    project.root /= "study"
    assert project.kernelsweep("run", "results/summary.parquet") == {}
    assert [row["time_ns"] for row in project.table()] == [row["time_ns"] for row in rows]


def test_commands_may_write_a_file_that_they_name_and_a_failure_has_its_log(project):
    project.write("out", "old")
    project.write(".gitignore", "mine")
    arms = ("truncate -s 1 out", "truncate -s 2 out", "echo oh >&2; exit 3")
    rows = json.loads(compare(project, *arms, *QUICK, "--json", "--save", ".", code=1))
    assert [row["status"] for row in rows] == ["ok", "ok", "failed"]
    assert "oh" in (project.root / rows[2]["log"]).read_text()
    assert (project.root / ".gitignore").read_text() == "mine"
    assert [cell.cell.kernel for cell in project.plan()] == [*arms]


def test_two_comparisons_at_once_get_their_own_answers_and_rerun_measures_again(project):
    pairs = [(f"echo {name} >> $STARTS", "sleep 0.02") for name in "ab"]
    processes = [start(project, *pair, *QUICK, "--json") for pair in pairs]
    assert [tuple(row["kernel"] for row in json.loads(each.communicate()[0])) for each in processes] == pairs
    compare(project, *pairs[0], *QUICK, "--rerun")
    assert {*started(project)} == {"a"}


@pytest.mark.parametrize("send", [os.killpg, os.kill])
def test_ctrl_c_stops_the_sweep(project, send):
    project.starts.write_text("")
    process = start(project, *["echo a >> $STARTS; sleep 100"] * 2, is_forked=False)
    assert eventually(lambda: started(project))
    send(process.pid, signal.SIGINT)
    output, errors = process.communicate(timeout=30)
    assert (process.returncode, output, "Traceback" in errors) == (130, "", False)
    assert eventually(lambda: not project.processes(), seconds=10)


def test_without_a_gpu_it_stops_at_once_and_names_the_host(project):
    project.write("ops.py", "import torch\ndef f(): pass")
    assert "--device cpu" in compare(project, "ops.py:f", "ops.py:f", code=2)
    assert visible(project) == {"ops.py"}


def test_the_manuals_functions_are_compared_and_a_wrong_one_gets_no_time(project):
    project.write("twice.py", *examples("docs/compare.md", "python"))
    project.write("my {odd} one.py", "def vectorised(x): return x * 3")
    arms = ("twice.py:looped", "twice:vectorised", "my {odd} one.py:vectorised")
    answer = compare(project, *arms, "--axis", "n=10000", *PYTHON, code=1)
    assert "come from twice.py:make_inputs" in answer
    baseline, right, wrong = (line for line in answer.splitlines() if line.startswith("10000"))
    assert ("baseline" in baseline, "faster" in right, wrong.split()[-2:]) == (True, True, ["one:vectorised", "wrong"])
    assert visible(project) == {".kernelsweep", "twice.py", "my {odd} one.py"}


def test_the_manuals_script_needs_no_main_guard(project):
    _, script = examples("docs/python-api.md", "python")
    project.write("script.py", f"{script}\nassert rows.verdict.tolist()[2:] == ['faster'] * 2")
    assert project.call([sys.executable, "script.py"]) == 0, project.output


@pytest.mark.torch
def test_a_kernelbench_problem_is_compared_with_its_candidate(project):
    model = """
        import torch
        class {name}(torch.nn.Module):
            def __init__(self, width):
                super().__init__()
                self.layer = torch.nn.Linear(width, width)
            def forward(self, x):
                return self.layer(x).{activation}
        """
    arguments = "def get_inputs(): return [torch.randn(4, 8)]\n        def get_init_inputs(): return [8]"
    project.write("7_Layer.py", model.format(name="Model", activation="relu()") + arguments)
    project.write("new.py", model.format(name="ModelNew", activation="clamp(min=0)"))
    rows = json.loads(compare(project, "7_Layer.py", "new.py", "--device", "cpu", "--json", *QUICK, *PYTHON))
    assert [(row["kernel"], row["check_status"]) for row in rows] == [("7_Layer", "ok"), ("new", "ok")]
    assert rows[1]["speedup"] > 0
