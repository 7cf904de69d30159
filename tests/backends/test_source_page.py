"""Machine code and source lines from recorded pages of three launches: `sum_eight`, and `twice` two times."""

from collections import Counter
from itertools import pairwise
from types import SimpleNamespace

import pytest

from kernelsweep.backends.nvidia.ncu.call_code import code_evidence
from kernelsweep.backends.nvidia.ncu.source_page import read_code, read_places, read_samples
from kernelsweep.errors import UnusableOutput
from projects import DATA

KERNELS = ["void sum_eight<__half>(const T1 *, float *, int)", *["twice(const float *, float *, int)"] * 2]
SASS, SOURCE, STALLS = ((DATA / f"ncu_{page}.csv").read_text().splitlines() for page in ("sass", "source", "stalls"))
_STARTS = [at for at, line in enumerate(SASS) if line.startswith('"Kernel Name"')]
TABLES = [SASS[start:end] for start, end in pairwise([*_STARTS, len(SASS)])]
# From the metric smsp__pcsamp_sample_count of each launch.
SAMPLES = [1295, 4914, 4912]


def code_of(sass=SASS, source=SOURCE, stalls=STALLS, kernels=KERNELS):
    return read_code(sass, kernels, read_samples(stalls), read_places(source))


def test_each_sample_is_on_one_line_of_its_own_launch():
    launches = code_of()
    assert [code.samples for code in launches] == SAMPLES
    assert [sum(map(Counter.total, code.lines.values())) for code in launches] == SAMPLES


def test_a_launch_that_ncu_prints_twice_is_listed_once():
    first, second, third = (code.listing.splitlines() for code in code_of())
    assert (len(first), first[0], first[-1]) == (44, "LDC R1, c[0x0][0x28]", "EXIT")
    assert sum(line.startswith("LDG") for line in first) == 8
    assert second == third
    assert "0x7f" not in "".join(second)


@pytest.mark.parametrize("kept", [(0, 2, 4), (0, 1, 2, 4, 5)])
def test_it_does_not_matter_which_launches_are_printed_twice(kept):
    assert code_of([line for number in kept for line in TABLES[number]]) == code_of()


def test_two_kernels_of_one_name_are_told_apart_by_their_addresses():
    sass = [line.replace("sum_eight", "twice") for line in SASS]
    found = code_of(sass, kernels=[KERNELS[1]] * 3)
    assert [code.listing for code in found] == [code.listing for code in code_of()]
    with pytest.raises(UnusableOutput, match="several kernels named twice"):
        code_of(sass, stalls=[], kernels=[KERNELS[1]] * 3)


def test_the_record_has_the_hottest_line_first_with_its_stall():
    launch = SimpleNamespace(kernel=KERNELS[1], duration_ns=1000, code=code_of()[1])
    (_, file, line, source, shares), *_ = code_evidence([launch], [1], "/project")["source_lines"]
    assert (file, line, "2 * in[at]" in source) == ("kernels.cuh", 43, True)
    assert next(iter(shares.items())) == ("long_scoreboard", pytest.approx(94.6, abs=0.1))


@pytest.mark.parametrize("missing", ["source", "stalls"])
def test_without_lines_or_samples_the_machine_code_remains(missing):
    found = code_of(**{missing: ["==ERROR== nothing to print"]})
    assert [(code.listing, code.lines) for code in found] == [(code.listing, {}) for code in code_of()]


@pytest.mark.parametrize(
    "changes",
    [
        {"sass": []},
        {"sass": [*SASS[:-1], SASS[-1][:24]]},
        {"kernels": KERNELS[::-1]},
    ],
)
def test_a_page_that_does_not_fit_the_launches_is_an_error(changes):
    with pytest.raises(UnusableOutput):
        code_of(**changes)
