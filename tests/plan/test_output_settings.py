"""`exit_codes`, `timing.rows` and shell syntax in a config: their keys, errors and warnings."""

import pytest

from kernelsweep.config.placeholder_syntax import word_for_a_shell
from kernelsweep.errors import KernelsweepError


def timing_run(project, **settings):
    kernel = {"device": "cpu", "run": "true", **settings}
    (plan,) = project.plan({"kernels": {"k": kernel}, "experiments": {"e": {"matrix": {"kernel": "k"}}}})
    return plan.runs["timing"]


def test_the_settings_are_in_the_key_unless_they_are_the_default(project):
    plain, default, other = (timing_run(project, **each) for each in ({}, {"exit_codes": 0}, {"exit_codes": [0, 1]}))
    assert plain.key == default.key != other.key
    conditions = (None, "n == 1", "n == 2")
    assert len({timing_run(project, timing={"format": "csv", "rows": rows}).key for rows in conditions}) == 3


def test_a_priming_command_of_its_own_may_exit_with_0(project):
    assert timing_run(project, exit_codes=1, prime=True).prime.exit_codes == (1,)
    assert timing_run(project, exit_codes=1, prime="echo").prime.exit_codes == (0, 1)


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"exit_codes": []}, "exit_codes"),
        ({"exit_codes": 256}, "exit_codes"),
        ({"exit_codes": True}, "exit_codes"),
        ({"timing": {"format": "csv", "rows": "n = 1"}}, "timing.rows.*neither a column nor an expression"),
        ({"timing": {"format": "gbench", "rows": "n == 1"}}, "timing.rows.*only format: csv"),
    ],
    ids=str,
)
def test_a_bad_setting_is_named(project, settings, words):
    with pytest.raises(KernelsweepError, match=words):
        timing_run(project, **settings)


@pytest.mark.parametrize(
    ("settings", "is_needed"),
    [
        ({}, False),
        ({"timing": {"format": "csv", "file": "{scratch}/times.csv"}}, False),
        ({"timing": {"format": "csv"}}, True),
        ({"forbid": "FAIL"}, True),
        ({"unsupported": "too large"}, True),
        ({"run": "true {cells}", "batch": True}, True),
    ],
    ids=str,
)
def test_output_is_kept_whole_wherever_it_is_searched(project, settings, is_needed):
    assert timing_run(project, **settings).needs_all_output == is_needed


@pytest.mark.parametrize(
    "word", ["<in.txt", "<'my input'", ">log", "2>/dev/null", "|tee", "a;", "a&&b", "k<in", "$HOME"]
)
def test_shell_syntax_inside_a_word_is_found(word):
    assert word_for_a_shell(f"sh k.sh {word} x") == word


@pytest.mark.parametrize(
    "word", ["'<in.txt'", r"\<in", "-c 'cat <in >out; a'", "gemm<float>", "--if=n<8", "-R,$ORIGIN"]
)
def test_an_ordinary_or_quoted_argument_is_not_shell_syntax(word):
    assert word_for_a_shell(f"sh {word}") is None
