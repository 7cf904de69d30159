"""The text, JSON and exit code of a comparison, from made-up rows."""

import json
from datetime import UTC, datetime

import pytest

from kernelsweep.comparing.answer import answer_json, answer_text, exit_code
from kernelsweep.comparing.options import Options
from kernelsweep.comparing.study import Study
from kernelsweep.config.result_columns import SUMMARY

NOW = datetime(2030, 1, 1, tzinfo=UTC)
FASTER = {"time_ns": 1000.0, "speedup": 2.0, "speedup_low": 1.9, "speedup_high": 2.1, "verdict": "faster"}
UNTIMED = {"time_ns": None, "speedup": None, "measured_at": None}


def row(kernel, **columns):
    usual = {"gpu": "h100", "gpu_name": "H100", "status": "ok", "timer": "cupti", "time_ns": 2000.0, "speedup": 1.0}
    return dict.fromkeys(SUMMARY) | usual | {"kernel": kernel, "margin": 0.005, "measured_at": NOW} | columns


def study(**axes):
    return Study({"a": {}, "b": {}}, {}, "cuda", Options(axes=axes))


def text(rows, **axes):
    return answer_text(study(**axes), rows, NOW.timestamp())


def test_a_single_comparison_has_a_table_and_a_sentence():
    assert text([row("a"), row("b", **FASTER)]).splitlines() == [
        "GPU time of a call, on H100.",
        "",
        "arm  time  speedup  99% interval    verdict",
        "a    2 us                           baseline",
        "b    1 us   2.000x  1.900 to 2.100  faster",
        "",
        "b is 2.000x as fast as a.",
    ]


def test_latency_and_memory_are_shown_and_a_slower_latency_qualifies_the_sentence():
    latency = {"latency_ns": 8000.0, "latency_speedup": 0.5, "latency_verdict": "slower", "peak_memory_bytes": 3 << 20}
    shown = text([row("a", latency_ns=4000.0), row("b", **FASTER, **latency)])
    assert "faster 8 us 0.500x slower 3 MiB" in " ".join(shown.split())
    assert shown.endswith("as fast as a, but by latency b is slower.")


def test_every_axis_value_has_its_own_lines_as_it_was_spelled():
    spellings = [f"{n}e6" for n in range(1, 21)]
    rows = [row(kernel, n=float(n)) for kernel in "ab" for n in spellings]
    table = text(rows, n=spellings).splitlines()[3:]
    assert [line.split()[:2] for line in table] == [[n, kernel] for n in spellings for kernel in "ab"]


def test_an_axis_with_the_name_of_a_column_is_not_taken_for_that_column():
    ours = {"warning": "x", "kernelsweep_warning": None, "alpha": 0.5, "kernelsweep_alpha": 0.01}
    shown = text([row("a", **ours), row("b", **FASTER, **ours)], warning=["x"], alpha=["0.5"])
    assert "Warning" not in shown
    assert "99% interval" in shown


def test_a_failure_has_its_reason_and_log_as_plain_text():
    failed = row("b", **UNTIMED, status="failed", reason="[red]\x1b[2Jboom", log=".kernelsweep/b.log")
    assert text([row("a"), failed]).endswith("b: failed\n  [red]\\x1b[2Jboom\n  Log: .kernelsweep/b.log")


def test_a_wrong_baseline_leaves_no_speedup_and_its_remedy_names_the_option():
    wrong = row("a", **UNTIMED, status="wrong", reason="check: list that position in `mutates`")
    assert text([wrong, row("b", speedup=None)]).endswith(
        "--mutates\n\nThere is no speedup, since the baseline has no time."
    )


def test_stored_results_are_pointed_out():
    assert "1 of 2 results are from earlier runs" in text([row("a"), row("b", measured_at=NOW.replace(year=2029))])


@pytest.mark.parametrize(
    ("others", "code"),
    [
        ([row("b", speedup=0.5, verdict="slower")], 0),
        ([row("b"), row("b", **UNTIMED, gpu="a100", status="skipped")], 0),
        *(([row("b", **UNTIMED, status=status)], 1) for status in ("wrong", "timeout", "skipped", "unsupported")),
        ([row("b", status="failed")], 1),
    ],
)
def test_the_exit_code_is_0_only_if_every_arm_has_a_time(others, code):
    assert exit_code(study(), [row("a"), *others]) == code


def test_json_has_no_nan():
    (parsed,) = json.loads(answer_json([row("a", speedup=float("nan"), speedup_high=float("inf"))]))
    assert (parsed["speedup"], parsed["speedup_high"], parsed["measured_at"]) == (None, None, NOW.isoformat())
