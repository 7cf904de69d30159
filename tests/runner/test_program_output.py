"""What programs and compilers print: times, batch reports, resources, and the status that it all gives."""

import pytest

from kernelsweep.backends.nvidia.nvcc import read_resources
from kernelsweep.errors import UnusableOutput
from kernelsweep.host.failure_reasons import judge, with_error_line, with_exit_codes
from kernelsweep.host.process import Finished, read_ending, run_process
from kernelsweep.model.builds_and_runs import Patterns
from kernelsweep.readers.batch_output import read_reports
from kernelsweep.readers.printed_times import read_samples
from kernelsweep.readers.text import output_text
from kernelsweep.runner.shell_script import exit_code_wrapper

ANY_TIME = r"(?P<value>\S+) (?P<unit>\w+)$"


@pytest.mark.parametrize(
    ("text", "time_ns"), [("1.5 ms", 1.5e6), ("2 \u00b5s", 2000), ("2.5e-01 s", 2.5e8), ("22,112.5 ns", 22112.5)]
)
def test_a_printed_time_becomes_nanoseconds(text, time_ns):
    assert read_samples([text], ANY_TIME, None) == {"": [time_ns]}


@pytest.mark.parametrize("text", ["", "0 ms", "-1 ms", "nan ms", "inf ms", "1,5 ms", "3 cycles"])
def test_what_is_no_time_is_refused(text):
    with pytest.raises(UnusableOutput):
        read_samples([text], ANY_TIME, None)


@pytest.mark.parametrize("text", ["1.5e-05 ms", "22,112 ms", "1,5 ms", "took -3 ms", "ms: 22,112", "ms: 1.5e3"])
def test_part_of_a_number_never_passes_for_the_time(text):
    with pytest.raises(UnusableOutput, match="only part of a number"):
        read_samples([text], r"ms: (?P<value>[0-9.]+)" if ":" in text else r"(?P<value>[0-9.]+) ms", "ms")


def test_a_comma_that_the_pattern_spells_divides_columns():
    table = "64,99.5,1\n64,123.5,1\n64,22,112"
    assert read_samples([table], r"^\d+,(?P<value>[0-9.]+),", "ns") == {"": [99.5, 123.5, 22]}


def test_cases_collect_their_samples_from_both_streams():
    samples = read_samples(["a: 1\nb: 2\n", "a: 3"], r"(?P<case>\w+): (?P<value>\d+)", "us")
    assert samples == {"a": [1000, 3000], "b": [2000]}


def test_batch_reports_are_found_among_other_output():
    output = """{"id": "a", "params": {}}
        log {x} {"id": "b", "status": "wrong"} {"id": "stranger", "status": "ok"}
        {"id": "b", "status": "ok"}
        {"id": "c", "status": "o"""
    assert read_reports(output, {"a", "b", "c"}) == {"b": {"id": "b", "status": "wrong"}}


def test_a_device_functions_spills_are_not_its_callers():
    (kernel,) = read_resources("""
        ptxas info    : Compiling entry function '_Z1kPf' for 'sm_90'
        ptxas info    : Function properties for _Z1kPf
            16 bytes stack frame, 12 bytes spill stores, 8 bytes spill loads
        ptxas info    : Used 32 registers, used 1 barriers, 16 bytes cumulative stack size, 4096 bytes smem
        ptxas info    : Function properties for _Z6helperf
            0 bytes stack frame, 99 bytes spill stores, 99 bytes spill loads
    """)
    assert list(kernel.values()) == ["_Z1kPf", "sm_90", 32, 4096, 16, 12, 8]


@pytest.mark.parametrize(
    ("finished", "has_timing", "status"),
    [
        (Finished("agree mismatch Unsupported", timed_out=True, crash="killed"), False, "wrong"),
        (Finished("Unsupported", timed_out=True, crash="killed"), False, "timeout"),
        (Finished(stderr="Unsupported", crash="exited with code 1"), False, "unsupported"),
        (Finished("Unsupported", crash="exited with code 1"), True, "failed"),
        (Finished("agree", crash="exited with code 1"), False, "failed"),
        (Finished(""), False, "wrong"),
        (Finished("Unsupported", "agree"), False, None),
    ],
)
def test_the_first_status_that_applies_decides(finished, has_timing, status):
    problem = judge(finished, Patterns(("agree",), ("mismatch",), ("Unsupported",)), 1, has_timing)
    assert (problem and problem.status) == status


@pytest.mark.parametrize(
    "cause",
    [
        "Makefile:12: *** no such precision.  Stop.",
        "k.cu(3): error: expected a ';'",
        "k.c:9: undefined reference to `f'",
    ],
)
def test_a_probe_that_fails_does_not_hide_the_error_that_ended_a_build(cause):
    stderr = f"device query failed with error 0x3\n{cause}\nmake: *** [Makefile:3: all] Error 2\n"
    assert with_error_line("exited", Finished(stderr=stderr)) == f"exited: {cause}"


@pytest.mark.parametrize("noise", [b"\xff\xfe", b"\xfe\xff", b"a\0" * 8], ids=repr)
def test_binary_noise_does_not_turn_a_programs_output_into_utf_16(tmp_path, noise):
    (tmp_path / "output").write_bytes(noise + "\n2 µs\n".encode())
    assert run_process(["cat", str(tmp_path / "output")], timeout=60).stdout.endswith("\n2 µs\n")


@pytest.mark.parametrize(
    "printed",
    [
        "\x1b[32mblur\x1b(B\x1b[m: 5 ms\n",
        "blur: 99 ms\r\x1b[Kblur: 5 ms\n",
        "blur: 99 ms\x1b[2K\x1b[1Gblur: 5 ms\r\n",
        "blur: 99 ms\rblur: 5 ms\r\r\n",
        "\x1b]0;title\x07\x1b[01;31m\x1b[Kblur\x1b[m\x1b[K: \x1b[38:5:1m5 ms\n",
        "\x1b]8;;file:///k.cu\x1b\\blur\x1b]8;;\x1b\\: 5 ms\n",
        "blur: 5 ms\r",
    ],
    ids=repr,
)
def test_output_is_matched_as_a_terminal_shows_it(printed):
    assert output_text(printed.encode()) == "blur: 5 ms\n"


@pytest.mark.parametrize(
    "printed", ["FAIL\x1b(B\x1b[m\n", "50%\r\x1b[KFAIL\n", "FAIL\rok\n", "FAIL\x1b[2K\x1b[Gok\n"], ids=repr
)
def test_forbidden_output_is_found_behind_escapes_and_under_a_progress_line(printed):
    finished = read_ending(Finished(), {1: bytearray(printed.encode()), 2: bytearray()}, 0)
    assert judge(finished, Patterns(forbid=("^FAIL$",)), 1).reason == "forbidden output: FAIL"


def test_output_that_is_not_needed_keeps_only_its_ends():
    script = "echo first; head -c 100000000 /dev/zero; echo last"
    finished = run_process(["sh", "-c", script], timeout=60, needs_all_output=False)
    assert (finished.crash, finished.stdout[:5], finished.stdout[-5:]) == (None, "first", "last\n")
    assert len(finished.stdout) < 17 << 20


@pytest.mark.parametrize(
    ("script", "crash"),
    [
        ("exit 1", None),
        ("exit 0", "exited with code 0, and exit_codes is [1, 9]"),
        ("exit 2", "exited with code 2, and exit_codes is [1, 9]"),
        ("kill -9 $$", "killed by signal 9 (Killed)"),
    ],
)
def test_only_the_listed_exit_codes_mean_success_in_a_sweep_and_in_its_script(script, crash):
    command = ["sh", "-c", script]
    assert with_exit_codes(run_process(command, timeout=60), (1, 9)).crash == crash
    assert bool(run_process([*exit_code_wrapper((1, 9)), *command], timeout=60).crash) == bool(crash)
