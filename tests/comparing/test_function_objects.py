"""What `kernelsweep.compare` makes of Python objects, without running a sweep."""

import functools
import runpy
import statistics
import textwrap
from pathlib import Path

import numpy as np
import pytest

import kernelsweep
from kernelsweep import KernelsweepError
from kernelsweep.comparing.function_objects import name_of

PREAMBLE = """
from kernelsweep.comparing.function_objects import name_of, note_the_callers
def compare(function):
    note_the_callers()
    return name_of(function)
N = 1
def helper(): return [N for _ in "x"]
def f(): return helper()
"""


def run_script(text):
    (path := Path("script.py").absolute()).write_text(PREAMBLE + textwrap.dedent(text))
    return runpy.run_path(str(path), run_name="__main__")


def test_a_script_that_reads_its_command_line_on_loading_is_refused(monkeypatch):
    monkeypatch.setattr("sys.argv", ["script.py", "8"])
    with pytest.raises(KernelsweepError, match="reads its command line as it loads"):
        run_script("import sys\nN = int(sys.argv[-1])\ncompare(f)")


def test_a_librarys_function_is_named_by_its_module():
    assert [*map(name_of, (np.sort, statistics.mean, sum))] == ["numpy:sort", "statistics:mean", "builtins:sum"]


@pytest.mark.parametrize(
    "text",
    [
        "name = compare(f)",
        "for n in (1, 2): name = compare(f)",
        "if __name__ == '__main__':\n    name = compare(f)",
        "compare(f)\nname = compare(f)\nN = 2",
    ],
)
def test_a_scripts_function_is_named_by_its_file(text):
    assert run_script(text)["name"] == "script.py:f"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("for N in (1, 2): compare(f)", "f uses 'N', which is set in a part of script.py"),
        ("if __name__ == '__main__':\n    N = 2\n    compare(f)", "f uses 'N'"),
        ("compare(f)\ndef f(): pass\ncompare(f)", "f is set in a part"),
        ("del __file__\ncompare(f)", "notebook"),
    ],
)
def test_a_function_that_would_be_another_when_loaded_is_refused(text, message):
    with pytest.raises(KernelsweepError, match=message):
        run_script(text)


@pytest.mark.parametrize("function", [lambda: 0, functools.partial(sum, []), functools.cache(run_script), [].append])
def test_what_has_no_name_of_its_own_is_refused_with_the_remedy(function):
    with pytest.raises(KernelsweepError, match="at the top level of a file"):
        kernelsweep.compare(function, "ops.py:fast")


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"axes": {"n": [np.float32]}}, "text, finite numbers or booleans"),
        ({"axes": {"n": []}}, "has no value"),
        ({"axes": {"m": np.arange(3)}}, "No function takes the axis 'm'"),
        ({"device": "gpu"}, "device= does not take 'gpu'"),
        ({"stages": "trace"}, 'give device="cuda"'),
        ({"backward": "yes"}, "backward= takes"),
        ({"mutates": -1}, "mutates= takes"),
    ],
)
def test_a_mistake_is_explained_in_terms_of_the_keywords(keywords, message):
    with pytest.raises(KernelsweepError, match=message):
        kernelsweep.compare("ops.py:slow", "ops.py:fast", **keywords)
