"""What `kernelsweep run` shows: progress and errors on stderr, the answer on stdout, and nothing else."""

import os
import pty
import re
import select
import signal
import subprocess
from contextlib import suppress

import pytest

from kernelsweep.snakemake.job_errors import JobErrors
from projects import KERNELSWEEP, eventually
from studies import reporter_study

SUMMARY = "results/summary.parquet"
INCLUDE = "from kernelsweep import WORKFLOW\ninclude: WORKFLOW\n"


def run(project, *arguments, command="run"):
    words = [*KERNELSWEEP, command, *arguments]
    finished = subprocess.run(words, cwd=project.root, env=project.env, capture_output=True, text=True, timeout=120)
    return finished.returncode, finished.stdout, finished.stderr


def test_a_study_from_its_dry_run_to_having_nothing_to_do(project):
    project.configure(reporter_study(project, {"does": [1, 2], "unused": [1, 2]}))
    # The answer must not depend on our own handlers.
    project.write("Snakefile", f"{INCLUDE}onsuccess:\n    pass\n")
    code, out, _ = run(project, SUMMARY, "-n")
    assert (code, "  timing: 2 cells in 1 job\n" in out, "There is no estimate" in out) == (0, True, True)
    assert not (project.root / "results").exists()

    code, answer, err = run(project, SUMMARY)
    assert code == 0
    assert {re.sub(r"^\[[\d:]+\] ", "", line)[:9] for line in err.splitlines()} == {"progress:", "kernelswe"}
    assert "kernelsweep: warning: " in err
    assert "check 2/2, timing 2/2 done" in err.splitlines()[-1]
    table, log = re.fullmatch(rf"(.*)\nSummary: {SUMMARY}\nLog: (.*)\n", answer, re.DOTALL).groups()
    assert table == (project.root / "results/summary.txt").read_text()
    assert "Job stats" in (project.root / log).read_text()

    code, out, err = run(project, SUMMARY)
    assert (code, out.startswith("Nothing to be done"), table in out) == (0, True, True)

    _, out, _ = run(project, "does=1", "-n", SUMMARY, "--until", "check", command="rerun")
    assert re.fullmatch(r"A run would do:\n  check: 1 cell in 1 job, about \d+ s\nMeasuring would take about .*\n", out)


def test_failed_jobs_show_their_causes(project):
    rules = """
rule logged:
    log: "own.log"
    shell: "seq 100 > {log}; exit 3"
rule bare:
    shell: "echo no such thing >&2; exit 4"
"""
    project.write("Snakefile", INCLUDE + rules)
    code, out, err = run(project, "logged", "bare")
    assert (code, out) == (1, "")
    assert "rule logged failed with exit code 3.\n  own.log ends:\n    89\n" in err
    assert "no such thing\nkernelsweep: error: rule bare failed with exit code 4.\n  Its command: echo" in err
    assert len(err.splitlines()) < 22
    assert err.splitlines()[-1].startswith("Log: .snakemake/log/")


@pytest.mark.parametrize(
    ("snakefile", "arguments", "code", "cause"),
    [
        ("", ["--bogus"], 2, "kernelsweep: unrecognized arguments: --bogus."),
        ("", ["nowhere", "-n"], 1, "No rule to produce nowhere"),
        ("rule broken\n", [], 1, 'Snakefile", line 3'),
    ],
)
def test_a_mistake_is_named_in_a_few_lines(project, snakefile, arguments, code, cause):
    project.write("Snakefile", INCLUDE + snakefile)
    status, out, err = run(project, *arguments)
    assert (status, out, cause in err, len(err.splitlines()) < 8) == (code, "", True, True), err


def test_options_that_print_still_do(project):
    project.configure(reporter_study(project, {"does": 1}))
    assert "html_report (Put the answer" in "".join(run(project, "--list-rules")[1:])
    _, out, _ = run(project, "--verbose", "-n")
    assert ("Job stats" in out, "Resources before job selection" in out) == (True, False)
    code, out, _ = run(project, "--help")
    assert (code, "--dry-run" in out, len(out.splitlines()) < 24) == (0, True, True)
    assert max(map(len, out.splitlines())) <= 80


def test_a_terminal_has_one_redrawn_line_which_ctrl_c_erases(project):
    project.configure(reporter_study(project, {"does": [1, "crash", "hang", 2]}))
    (screen, terminal), shown = pty.openpty(), bytearray()

    def read():
        # Reading fails once the last process has closed the terminal.
        with suppress(OSError):
            while select.select([screen], [], [], 0)[0]:
                shown.extend(os.read(screen, 4096))
        return shown.decode(errors="replace")

    settings = {"cwd": project.root, "env": project.env | {"TERM": "xterm"}, "start_new_session": True}
    sweep = subprocess.Popen([*KERNELSWEEP, "run"], stdout=terminal, stderr=terminal, **settings)
    os.close(terminal)
    try:
        progress = r"\r\x1b\[K\[0:\d\d\] check 2/4; about \d+ s left before timing; 1 went wrong"
        assert eventually(lambda: len(re.findall(progress, read())) >= 2), shown
        assert "\n" not in read()
        os.killpg(sweep.pid, signal.SIGINT)
        assert sweep.wait(60) == 1
        left_on_screen = [line.rpartition("\r\x1b[K")[2] for line in read().split("\r\n")]
    finally:
        sweep.kill()
        os.close(screen)
    assert left_on_screen[0] == "kernelsweep: interrupted."
    assert "check 2/4, timing 0/4 done; 1 went wrong" in left_on_screen[1]
    assert left_on_screen[2] == "kernelsweep: finished cells are kept. Run the same command to go on."
    assert eventually(lambda: not project.processes(), 30)


def test_a_clusters_reason_is_shown_and_shortened_once_it_repeats():
    reason = "sbatch: error: no such partition\nsbatch -p x. For further error details see the cluster/cloud log."
    errors, error = JobErrors(), {"rule_name": "timing", "rule_msg": reason, "log": ["missing.log"], "shellcmd": "x"}
    first, *_, fourth = [errors.describe(error) for _ in range(4)]
    assert fourth == "kernelsweep: error: rule timing failed.\n  sbatch: error: no such partition"
    assert first == f"{fourth}\n  sbatch -p x."
