"""Only an error in the program makes it wrong, whatever else compute-sanitizer counts as one."""

import json
from types import SimpleNamespace

import pytest

from kernelsweep.backends.nvidia.sanitizer import Sanitizer
from kernelsweep.host.failure_reasons import MachineFault, Outcome, judge
from kernelsweep.host.process import Finished
from kernelsweep.model.builds_and_runs import Patterns
from kernelsweep.store.misjudged_records import is_misjudged
from projects import DATA
from replayed_gpus import READY, replay_gpus

OWN_MESSAGES = [line.split(" ", 1) for line in (DATA / "sanitizer_own_messages.txt").read_text().splitlines()]
DISABLED, STARTED_LATE = OWN_MESSAGES[0][1], OWN_MESSAGES[3][1]
PASSED = Finished("PASSED\n")
NO_ROOM = "cuptiSubscribe failed with error CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED\n"


def log_of(*lines, errors=1):
    return "".join(f"========= {line}\n" for line in ("COMPUTE-SANITIZER", *lines, f"ERROR SUMMARY: {errors} errors"))


@pytest.fixture
def sanitizer(tmp_path):
    run = SimpleNamespace(options={"sanitizer": "memcheck"}, prefix=())
    return Sanitizer(SimpleNamespace(gpu_uuids=lambda _: ["GPU-0"]), [run], tmp_path)


def outcome_of(sanitizer, log, finished=PASSED):
    (sanitizer.folder / "sanitizer.log").write_text(log)
    try:
        sanitizer.observe(finished)
    except MachineFault as fault:
        return Outcome("skipped", str(fault))
    patterns = Patterns(require=("PASSED",), forbid=("FAILED|ERROR",), unsupported=())
    outcome = sanitizer.adjust_problem(judge(finished, patterns, 60)) or Outcome("ok")
    assert not is_misjudged(outcome.status, json.dumps(outcome.reason).encode())
    return outcome


@pytest.mark.parametrize(("status", "message"), OWN_MESSAGES)
def test_its_own_message_is_no_verdict_now_or_in_an_old_record(sanitizer, status, message):
    for log in (log_of(f"Error: {message}"), log_of(f"Warning: {message}", errors=0)):
        outcome = outcome_of(sanitizer, log)
        assert (outcome.status, message[:40] in outcome.reason) == (status, True)
    assert is_misjudged("wrong", json.dumps(f"racecheck: {message}").encode())


@pytest.mark.parametrize(
    ("log", "status"),
    [
        (log_of("Error: A trouble of a later release"), "failed"),
        (log_of("A finding of a later release", "    at k()+0x10", "    by thread (0,0,0) in block (0,0,0)"), "wrong"),
        (log_of("Warning: Confidential compute developer mode detected. Leakcheck will be disabled.", errors=0), "ok"),
        (log_of("Warning: Race reported between Write access at k()", "    and Read access at k()", errors=0), "ok"),
        (log_of(f"Error: {DISABLED}") + (DATA / "sanitizer_outside.log").read_text(), "wrong"),
    ],
)
def test_an_error_is_the_programs_if_it_has_a_place_in_it(sanitizer, log, status):
    assert outcome_of(sanitizer, log).status == status


@pytest.mark.parametrize(("message", "stops_others"), [(DISABLED, True), (STARTED_LATE, False)])
def test_a_fault_that_may_be_one_programs_leaves_the_others_to_try(sanitizer, message, stops_others):
    outcome_of(sanitizer, log_of(f"Error: {message}"))
    assert (sanitizer.fault_key is not None) == stops_others


@pytest.mark.parametrize(
    ("finished", "status"),
    [
        (Finished("", "Failed to initialize CUPTI: 39\n", crash="exited with code 1"), "failed"),
        (Finished("", NO_ROOM), "failed"),
        (Finished("FAILED\n", NO_ROOM), "wrong"),
    ],
)
def test_a_program_with_its_own_cupti_client_is_told_so(sanitizer, finished, status):
    outcome = outcome_of(sanitizer, log_of(errors=0), finished)
    assert (outcome.status, "its own CUPTI client" in outcome.reason) == (status, status == "failed")


def test_a_wrong_that_was_the_machines_fault_is_not_shown_and_is_measured_again(project):
    replay_gpus(project, READY)
    (log := project.root.parent / "replayed.log").write_text((DATA / "sanitizer_outside.log").read_text())
    project.env["SANITIZER_REPLAY"] = str(log)
    project.configure("""
        kernels: {k: {run: "echo {n}", check: {sanitizer: memcheck}}}
        experiments: {e: {matrix: {kernel: k, n: [1, 2]}, stages: check}}
    """)
    project.run()
    reasons = iter([f"memcheck: {DISABLED}"])
    project.edit_records(lambda record: setattr(record, "reason", next(reasons, record.reason)))

    log.write_text(log_of(f"Error: {DISABLED}"))
    project.run()
    assert sorted(row["status"] for row in project.table()) == ["skipped", "wrong"]
    assert "enable CUDA debugging" in project.row(status="skipped")["reason"]

    log.write_text(log_of(errors=0))
    project.run()
    assert sorted(row["status"] for row in project.table()) == ["ok", "wrong"]
