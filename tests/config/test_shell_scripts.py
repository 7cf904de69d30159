"""A value in the script of `sh -c` stays text or is refused, unless it is plainly meant as a part of the script."""

import shlex
import subprocess

import pytest

from kernelsweep.config.placeholder_syntax import fill_command
from kernelsweep.config.shell_scripts import UnsafeShellValue, fill_paths
from kernelsweep.errors import KernelsweepError
from kernelsweep.model import path_placeholders

CODE = [
    *(
        "$(touch x)",
        "`touch x`",
        "a; touch x",
        "a && touch x",
        "a | touch x",
        "a\ntouch x",
        "a > x",
        "$HOME",
        "${HOME}",
    ),
    *("'; touch x; '", '"; touch x; "', "it's", 'say "hi"', "a\\", "a\\\\b", "#a", "<(touch x)", "a) ; touch x; (b"),
]
# Each prints the value, if that stays text.
SCRIPTS = [
    "printf %s {v}",
    'printf %s "{v}"',
    "printf %s '{v}'",
    'printf %s "$(printf %s {v})"',
    'printf %s "$(printf %s "{v}")"',
    ": \"it's\" '\"' \\' $((1 << (2))) `true` ${{HOME}} # it's\nprintf %s {v}",
    'eval "true"; V={v} && printf %s "$V"',
]
# Quoting does not hold in these.
OTHER_SCRIPTS = ["eval 'echo {v}'", "sh -c \"echo '{v}'\"", "echo `echo '{v}'`", "cat <<END\n{v}\nEND", ": # {v}"]


def study(run, axis=None, **settings):
    matrix = {"kernel": "k"} | ({} if axis is None else {"v": [axis]})
    return {"kernels": {"k": {"device": "cpu", "run": run, **settings}}, "experiments": {"e": {"matrix": matrix}}}


def command_of(project, config):
    return project.plan(config)[0].runs["timing"].command


def output(words, folder):
    printed = subprocess.run(words, cwd=folder, capture_output=True, text=True, check=True).stdout
    assert not (folder / "x").exists()
    return printed


@pytest.mark.parametrize("script", SCRIPTS)
def test_an_axis_value_stays_text_or_is_refused_by_name(project, script):
    outcomes = {}
    for value in CODE:
        try:
            outcomes[value] = output(command_of(project, study(f"sh -c {shlex.quote(script)}", value)), project.root)
        except KernelsweepError as refusal:
            outcomes[value] = str(refusal).partition("kernels.k.run: the shell would take ")[2].partition(", for")[0]
    assert [value for value in CODE if outcomes[value] not in (value, f"{{v}}, which is {value!r}")] == []


@pytest.mark.parametrize(
    "settings",
    [
        *(
            {"run": f"{shell} 'echo {{v}}'"}
            for shell in (
                *("bash -lc", "/bin/bash -ec", "bash -euo pipefail -c", "bash --norc -c -e --", "env A=1 sh -c"),
                *("taskset -c 0 dash -c", "flock -w 5 lock -c", "{shell} -c"),
            )
        ),
        *({"run": f"sh -c {shlex.quote(script)}"} for script in OTHER_SCRIPTS),
        {"run": "'echo {v}'", "prefix": "nice sh -c"},
        {"prefix": "sh -c 'echo {v}; \"$@\"' -"},
        {"build": "sh -c 'echo {v} > {out}'"},
        {"prime": "sh -c 'echo {v}'"},
    ],
    ids=str,
)
def test_every_script_is_found(project, settings):
    with pytest.raises(KernelsweepError, match=r"would take \{v\}, which is '\$\(touch x\)', for code"):
        project.plan(study(**{"run": "echo", "vars": {"shell": "sh"}, **settings}, axis="$(touch x)"))


def test_an_items_attribute_is_refused_in_generate(project):
    config = study("cat {dataset.path}")
    config["datasets"] = {"d": {"items": {"i": {"v": "a; touch x"}}, "generate": "sh -c 'echo {dataset.v} > {out}'"}}
    config["experiments"]["e"]["matrix"]["dataset"] = "d"
    with pytest.raises(KernelsweepError, match=r"datasets\.d\.generate: the shell would take \{dataset\.v\}"):
        project.plan(config)


@pytest.mark.parametrize(
    ("script", "value"),
    [
        *(("./bench {v}", value) for value in ("8", "-n 1 -m 2", "", "größe", "[1,2]", "2*3", "a#b")),
        *(('./bench "{v}"', value) for value in ("it's; (a|b)", "^a\\.b$")),
        ("./bench '{v}'", '$(a) "b"'),
        ("./bench $(({v} * 2))", "(1 << 20)"),
        ("{v}", "./a | tail -1"),
        ("cd sub && {v} > log", "./a $(nproc)"),
    ],
)
def test_an_axis_value_that_is_text_or_a_whole_command_is_filled_in_as_it_is(project, script, value):
    assert command_of(project, study(f"sh -c {shlex.quote(script)}", value))[2] == script.format(v=value)


@pytest.mark.parametrize("run", ["echo {v}", "sh -c 'echo \"$1\"' sh {v}", "sh go.sh -c {v}", "flock f wc -c {v}"])
def test_a_value_outside_a_script_is_left_alone(project, run):
    assert command_of(project, study(run, "$(touch x)"))[-1] == "$(touch x)"


@pytest.mark.parametrize(
    ("script", "value"),
    [
        ("{v} ./bench", ". ./env.sh && export N=$(nproc);"),
        ("./bench {v}", "--name 'a b' $HOME/*.bin 2>&1"),
        ("./bench {v}", "| tail -1"),
        ('./bench "{v}"', "${HOME}/data"),
        ('eval "{v}"', "a; b"),
    ],
)
def test_a_variable_may_be_a_part_of_the_script(project, script, value):
    assert command_of(project, study(f"sh -c {shlex.quote(script)}", vars={"v": value}))[2] == script.format(v=value)


@pytest.mark.parametrize(
    ("script", "value"),
    [("echo {v}", "$(touch x)"), ("echo {v}", "a; touch x"), ("echo {v}", "it's"), ('echo "{v}"', ["`touch x`"])],
)
def test_a_variable_that_hides_a_command_in_an_argument_is_refused(project, script, value):
    with pytest.raises(KernelsweepError, match=r"would take \{v\}"):
        project.plan(study(f"sh -c {shlex.quote(script)}", vars={"v": value}))


def test_a_space_cannot_turn_an_assignment_into_a_command(project):
    with pytest.raises(KernelsweepError, match=r"would take \{v\}"):
        project.plan(study("sh -c 'N={v} ./bench'", "1 touch x"))


@pytest.mark.parametrize("script", SCRIPTS)
def test_the_name_of_a_datasets_file_stays_text(project, script):
    names = sorted([*CODE, "a  b", "*"])
    for name in names:
        project.write(f"data/{name}.bin", "")
    config = study(f"sh -c {shlex.quote(script.replace('{v}', '{dataset.v}'))}")
    config["datasets"] = {"d": {"files": "data/{v}.bin"}}
    config["experiments"]["e"]["matrix"]["dataset"] = "d"
    assert sorted(output(plan.runs["timing"].command, project.root) for plan in project.plan(config)) == names


@pytest.mark.parametrize("shell", ["sh", "bash"])
@pytest.mark.parametrize("script", SCRIPTS)
def test_paths_and_a_hooks_state_stay_text(tmp_path, script, shell):
    command = f"{shell} -c {shlex.quote(script)}"
    for value in CODE:
        assert output(fill_command(command, {"v": value}), tmp_path) == value
        words = fill_paths(
            fill_command(command, {"v": path_placeholders.OUT}), {path_placeholders.OUT: f"/a  b/{value}"}
        )
        assert output(words, tmp_path) == f"/a  b/{value}"


@pytest.mark.parametrize("script", ["printf '%s,' {sources}", 'S="{sources}"; eval "printf %s, $S"'])
def test_sources_stay_separate_words(project, script):
    project.write("it's.c", "")
    project.write("b.c", "")
    command = command_of(project, study(f"sh -c {shlex.quote(script)}", sources="*.c"))
    words = fill_paths(command, {path_placeholders.ROOT: "/a $(touch x)"})
    assert output(words, project.root) == "/a $(touch x)/b.c,/a $(touch x)/it's.c,"


@pytest.mark.parametrize("script", OTHER_SCRIPTS)
def test_a_path_is_refused_where_quotes_would_not_hold(script):
    command = fill_command(f"sh -c {shlex.quote(script)}", {"v": path_placeholders.DATASET})
    assert fill_paths(command, {path_placeholders.DATASET: "/a b"})[2] == script.format(v="/a b")
    with pytest.raises(UnsafeShellValue, match=r"would take \{dataset\.path\}"):
        fill_paths(command, {path_placeholders.DATASET: "/$(touch x)"})
