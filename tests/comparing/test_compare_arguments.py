"""From the arguments of `kernelsweep compare` to a study, without running it."""

import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from kernelsweep.cli.compare import parse_arguments
from kernelsweep.comparing.comparison import study_of
from kernelsweep.comparing.options import Options
from kernelsweep.comparing.sweep_process import PROJECT
from kernelsweep.config.load import load
from kernelsweep.config.project_skeleton import CONFIG
from kernelsweep.errors import KernelsweepError
from kernelsweep.plan.sweep import plan_sweep


def study(line):
    arms, options, _ = parse_arguments(shlex.split(line) if isinstance(line, str) else line)
    return study_of(arms, options)


def written(line):
    (PROJECT / CONFIG).parent.mkdir(parents=True, exist_ok=True)
    (PROJECT / CONFIG).write_text(study(line).config_text(PROJECT))
    return PROJECT.absolute()


def config(line):
    return load(written(line), [], {})[0]


def timing_runs(line):
    return [cell.runs["timing"] for cell in plan_sweep(written(line)).cells]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("ops.py:slow", "at least one more arm"),
        ("ops.py:slow 'sleep 1'", "'ops.py:slow' is a function, but 'sleep 1' is a command"),
        ("19_ReLU.py ops.py:fast", "is a Python file, but"),
        ("true ''", "An arm is empty"),
        ("ops.py:slow opz.py:fast", "no file opz.py. Did you mean 'ops.py'"),
        ("ops.py:slow other/ops:fast", "no file other/ops. Did you mean 'ops.py'"),
        ("ops.py:slow ops.py:fsat", "ops.py has no 'fsat'. Did you mean 'fast'"),
        ("ops:slow ops:fsat", "ops.py has no 'fsat'"),
        ("ops.py:slow ops.py:", "Write ops.py:NAME"),
        ("ops.py bare.py", "as in ops.py:slow"),
        ("19_ReLU.py ops.py", "ops.py has no class ModelNew"),
        ("19_ReLU.py candidat.py", "Did you mean 'candidate.py'"),
        ("19_ReLU.py candidate.py --axis n=1", "No function takes the axis 'n'"),
        ("candidate.py:ModelNew candidate.py:ModelNew --inputs ops.py:make_inputs", r"\(width\).*--init FILE:NAME"),
        ("bare.py:add bare.py:add", r"needs arguments \(x, y\).*--inputs FILE:NAME"),
        ("bare.py:add bare.py:add --inputs bare.py:sized", "Add --axis n="),
        ("two.py:f two.py:f", "two.py:get_inputs or two.py:inputs"),
        ("ops.py:slow ops.py:fast --inputs ops.py", "--inputs takes FILE:NAME"),
        ("ops.py:slow ops.py:fast --init ops.py:make_inputs", "--init is for classes"),
        ("ops.py:slow ops.py:fast --timer wall", "give --timer latency"),
        ("ops.py:slow ops.py:fast --timer cupti", "--timer cupti needs a GPU"),
        ("ops.py:slow ops.py:fast --python no/python", "no interpreter no/python"),
        ("ops.py:slow ops.py:fast --rtol nan", "--rtol takes a number"),
        ("true false --rtol 0", "--rtol is for functions"),
        ("true false --mutates 0", "--mutates is for functions"),
        ("true false --timer latency", "is for functions"),
        ("true false --stages profile", "--stages profile needs a GPU"),
        ("true false --stages profil", "Did you mean 'profile'"),
        ("true false --margin 2", "0.02 stands for 2%"),
        ("true false --timeout 0", "seconds above 0"),
        ("true false --axis kernel=1", "cannot be named 'kernel'"),
        ("true false --axis revision=1", "cannot be named 'revision'"),
        ("true false --axis a-b=1", "cannot name an axis"),
        ("true false --axis n=1 --axis n=2", "given twice"),
        ("true 'echo ${n}' --axis n=1", "No command uses the axis 'n'"),
        ("true 'echo {n}' --axis 'n=1;2'", "With n=1;2, the shell would"),
        ("true false --save ops.py/study", "ops.py is a file"),
        ("true false --save .kernelsweep/study", "belongs to the next comparison"),
    ],
)
def test_a_mistake_is_explained_in_terms_of_the_arguments(line, message):
    with pytest.raises(KernelsweepError, match=message):
        study(line)
    assert not PROJECT.exists()


@pytest.mark.parametrize(
    "source", ["from ops import *", "globals()['f'] = 1", "def __getattr__(name): ...", "if 1:\n  f = print", "type ?"]
)
def test_a_name_that_the_text_cannot_rule_out_is_accepted(source):
    Path("dynamic.py").write_text(source)
    assert [*study("dynamic.py:f dynamic.py:f").kernels] == ["f", "f #2"]


@pytest.mark.parametrize(
    ("line", "names"),
    [
        ("ops.py:slow ops.py:fast ops.py:fast", ["slow", "fast", "fast #2"]),
        ("ops.py:fast other/ops.py:fast", ["ops:fast", "other/ops:fast"]),
        ("19_ReLU.py candidate.py", ["19_ReLU", "candidate"]),
        ("true 'python3 ops.py:x'", ["true", "python3 ops.py:x"]),
        ([f"run {'a' * 30} -{n} {'b' * 30}" for n in "12"], [f"... -{n} {'b' * 30}" for n in "12"]),
    ],
)
def test_arms_get_short_distinct_names(line, names):
    assert [*config(line).kernels] == names


def test_an_executable_script_is_a_command():
    os.chmod("ops.py", 0o755)
    assert timing_runs("./ops.py true")[0].command == ("sh", "-c", "./ops.py")


@pytest.mark.parametrize(
    ("words", "backward"),
    [("--backward", True), ("--backward only", "only"), ("--backward=only", "only"), ("--backward-only", "only")],
)
def test_backward_never_swallows_an_arm(words, backward):
    arms, options, _ = parse_arguments(f"a:f {words} a:g".split())
    assert (arms, options.backward) == (["a:f", "a:g"], backward)


def test_the_device_is_the_host_only_for_numpy_alone():
    Path("wrapper.py").write_text("import numpy\nimport bare\ndef f(): pass\n")
    lines = ("ops.py:slow ops.py:fast", "numpy:sort numpy:argsort", "wrapper.py:f wrapper.py:f", "ops:slow torch:relu")
    assert [study(line).device for line in lines] == ["cpu", "cpu", "cuda", "cuda"]


def test_options_become_the_settings_of_the_same_names():
    made = config("ops.py:slow ops:fast --mutates 0,1 --backward-only --rtol 1e-7 --atol 0 --timeout 9 --margin 0.1")
    given = made.defaults
    assert (given.inputs, given.reference, made.kernels["fast"].call) == (
        "ops.py:make_inputs",
        "ops.py:slow",
        "ops:fast",
    )
    assert (given.mutates, given.backward, given.check.rtol, given.check.atol) == ([0, 1], "only", 1e-7, 0)
    assert (given.timeout, given.cwd, made.experiments["compare"].compare.margin) == (9, "..", 0.1)
    assert made.experiments["compare"].stages == ["check", "timing"]


def test_a_kernelbench_problem_is_the_reference_and_gives_all_arguments():
    made = config("19_ReLU.py candidate.py --stages trace")
    assert [kernel.call for kernel in made.kernels.values()] == ["19_ReLU.py:Model", "candidate.py:ModelNew"]
    assert (made.defaults.inputs, made.defaults.init) == ("19_ReLU.py:get_inputs", "19_ReLU.py:get_init_inputs")
    assert (made.defaults.reference, made.defaults.device) == ("19_ReLU.py:Model", "cuda")
    assert made.experiments["compare"].stages == ["check", "timing", "trace"]


def test_axis_values_have_the_types_that_a_config_gives_them():
    (matrix,) = (
        config(["echo {v}", "true", "--axis", "v=1,-2,1.10,true,on,010,null,a: b,[x"]).experiments["compare"].matrix
    )
    assert [each.value for each in matrix["v"]] == [1, -2, 1.1, True, "on", "010", "null", "a: b", "[x"]
    assert matrix["v"][2].value.text == "1.10"


@pytest.mark.parametrize(
    "command",
    [
        "awk '{print $1}' < x | wc -l && echo ${HOME} ${n} {other} {kernel} {{ }",
        """echo "a'b" \\" '\\' # c: d""",
        "echo one\n\techo \x1b\x7f\x85 é\u00a0😀 \udcff",
        "null",
    ],
)
def test_a_command_reaches_the_shell_as_it_was_typed(command):
    first, second = timing_runs([command, "echo {n} {{n}}", "--axis", "n=7"])
    assert (first.command, second.command) == (("sh", "-c", command), ("sh", "-c", "echo 7 {7}"))


def test_a_command_on_a_gpu_keeps_the_wall_timer():
    assert config("true false --device cuda").defaults.timing.timer == "wall"


def test_a_named_variable_or_a_file_elsewhere_is_in_the_key_but_not_in_the_config(monkeypatch, tmp_path_factory):
    data = tmp_path_factory.mktemp("elsewhere") / "data"
    keys = []
    for secret, content in (("hunter2", "a"), ("hunter2", "bb"), ("hunter3", "bb")):
        monkeypatch.setenv("SECRET", secret)
        if not keys or content != data.read_text():
            data.write_text(content)
        keys.append([run.key for run in timing_runs(["echo ${SECRET}", f"wc {data}"])])
    assert [len({*each}) for each in zip(*keys, strict=True)] == [2, 2]
    assert "hunter" not in (PROJECT / CONFIG).read_text()


@pytest.mark.parametrize("command", ["sort ops.py > out", "cc -o out ops.py", "cat ops.py | tee out"])
def test_a_commands_output_is_not_in_its_key_and_its_input_is(command):
    keys = [timing_runs([command, "true"])[0].key]
    for changed in ("out", "ops.py"):
        Path(changed).write_text("new")
        keys.append(timing_runs([command, "true"])[0].key)
    assert keys[0] == keys[1] != keys[2]


def test_nothing_slow_is_imported_before_the_sweep():
    code = "import kernelsweep.cli.compare, sys; kernelsweep.compare; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert {"numpy", "pandas", "pyarrow", "pydantic", "rich", "yaml"} & {*loaded} == set()


def test_a_change_to_what_an_arm_inherits_or_globs_changes_its_config(monkeypatch, tmp_path_factory):
    (data := tmp_path_factory.mktemp("outside") / "data").write_text("1")

    def configs():
        studies = (
            study_of(arms, Options()) for arms in (["ops.py:slow", "ops.py:fast"], ["true", f"cat {data.parent}/*"])
        )
        return [study.config_text(Path(".kernelsweep")) for study in studies]

    before = configs()
    monkeypatch.setenv("OMP_NUM_THREADS", "97")
    data.write_text("22")
    assert [old != new for old, new in zip(before, configs(), strict=True)] == [True, True]
