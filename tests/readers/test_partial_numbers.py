"""A pattern gives the whole of a printed time, in its unit, or a refusal."""

import pytest

from kernelsweep.errors import UnusableOutput
from kernelsweep.readers.printed_times import read_samples, spread_warnings
from projects import DATA

NUMBERS, COLUMNS = ((DATA / "other_tools" / name).read_text() for name in ("numbers.txt", "control_columns.txt"))
DIGITS, WORD = "(?P<value>[0-9.]+)", r"(?P<value>\S+)"


@pytest.mark.parametrize(
    ("text", "pattern", "unit", "words"),
    [
        (NUMBERS, f"real.*?{DIGITS}s", "s", "2m3.456s.*minutes"),
        (NUMBERS, rf"real\s+\d+m{DIGITS}s", "s", "minutes"),
        (NUMBERS, rf"real\s+{DIGITS}", "s", "minutes"),
        (NUMBERS, f"Elapsed.*?{DIGITS}$", "s", "1:03.45.*minutes"),
        (NUMBERS, rf"m:ss\): {DIGITS}", "s", "minutes"),
        ("took 1h 0min 3 s", f"{DIGITS} s", "s", "minutes"),
        (NUMBERS, f"{DIGITS} ns$", "ns", "1 234 567.*thousands"),
        (NUMBERS, f"took {DIGITS}", "ns", "thousands"),
        (NUMBERS, f"(?P<case>.+) {DIGITS} ns$", "ns", "thousands"),
        ("took 12 000 000 ns", f"{DIGITS} ns$", "ns", "thousands"),
        ("took 1\u202f234 ns", f"{DIGITS} ns", "ns", "thousands"),
        ("took 1_234 ns", f"{DIGITS} ns", "ns", "thousands"),
        (NUMBERS, f"sharpen ns: {DIGITS}", "ns", "1'234'567.*thousands"),
        (NUMBERS, "SECONDS = +(?P<value>[-+0-9.eE]+)", "s", "1.5D-03"),
        ("1.5D-03 s", f"{DIGITS} s", "s", "1.5D-03"),
        ("took 1.5 x 10^3 ns", f"took {DIGITS}", "ns", "part of a number"),
        ("ns: 1.5k", f"ns: {DIGITS}", "ns", "part of a number"),
        (NUMBERS, f"in ms: {DIGITS}", "ms", "1.234,56.*comma"),
        ("took 1.5 ms\ntook 900 us", f"took {DIGITS}", "ms", "timing.unit is ms, but the output has '900 us'"),
        ("took 2 ns/byte", f"{DIGITS} (?P<unit>.+)", None, "not a unit of time"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_part_of_a_time_is_refused(text, pattern, unit, words):
    with pytest.raises(UnusableOutput, match=words):
        read_samples([text], pattern, unit)


@pytest.mark.parametrize(
    ("text", "pattern", "unit", "samples"),
    [
        (NUMBERS, rf"real\s+{WORD}", "s", [123.456e9]),
        (NUMBERS, f"Elapsed.* {WORD}$", "s", [63.45e9]),
        ("1:02:03", WORD, "s", [3723e9]),
        (NUMBERS, "took (?P<value>[0-9 ]+) ns", "ns", [1234567]),
        (NUMBERS, f"sharpen ns: {WORD}", "ns", [1234567]),
        (NUMBERS, f"SECONDS = +{WORD}", "s", [1.5e6]),
        ("real\t0m3.5s", f"{DIGITS}s", "s", [3.5e9]),
        ("12.5 ns/op", f"{DIGITS} (?P<unit>.+)", None, [12.5]),
        ("12.5 ns/op", DIGITS, "ns/op", [12.5]),
        ("2 msecs per iteration", f"{DIGITS} (?P<unit>.+)", None, [2e6]),
        (COLUMNS, f"^[a-z]+ .*?{DIGITS} (?P<unit>ms)", None, [3.25e6, 48e6]),
        ("a 512 480 ms", rf"^a \d+ {DIGITS} ms", "ms", [480e6]),
        ("a 480 512", rf"^a {DIGITS} \d+$", "ms", [480e6]),
        ("a 64 48 ms\na 512 480 ms", f"{DIGITS} ms", "ms", [48e6, 480e6]),
        ("09:41:07 480 ms", f"{DIGITS} ms", "ms", [480e6]),
        ("fp16 480 ms", f"{DIGITS} ms", "ms", [480e6]),
        ("16:35.5 s", rf"(?P<case>\d+):{DIGITS} s", "s", [35.5e9]),
        ("size 16m 35 ms", f"{DIGITS} ms", "ms", [35e6]),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_whole_time_has_its_true_value(text, pattern, unit, samples):
    assert [*read_samples([text], pattern, unit).values()] == [pytest.approx(samples)]


@pytest.mark.parametrize(
    ("times", "is_mixed"), [([2e5, 50], True), ([2e5, 50] * 9, True), ([2e5, 50, 51, 52], False), ([5, 40], False)]
)
def test_samples_of_different_things_get_a_warning_and_an_outlier_does_not(times, is_mixed):
    assert ["of 'shift' differ" in each for each in spread_warnings({"a": [1], "shift": times})] == [True] * is_mixed
