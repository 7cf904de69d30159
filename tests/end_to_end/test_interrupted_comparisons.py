"""An interrupted comparison goes on from its finished blocks, unless something that they depend on has changed."""

import signal
from collections import Counter

import pytest

from projects import eventually

PROGRAM = """
    echo "$1" >> "$STARTS"
    # It hangs in the seventh block, unless the test has said otherwise.
    if [ "$(wc -l < "$STARTS")" -eq 15 ] && [ ! -e "$STARTS.go" ]; then echo stuck >> "$STARTS"; sleep 600; fi
    echo "took $(($1 * $(cat factor.txt))) ms"
"""


def interrupt(project, number):
    project.write("bench.sh", PROGRAM)
    project.write("factor.txt", "1")
    project.configure(r"""
        kernels:
          k: {device: cpu, run: "sh bench.sh {ms}", timing: {pattern: 'took (?P<value>\d+) (?P<unit>ms)'}}
        experiments:
          e: {matrix: {kernel: k, ms: [10, 20]}, compare: {baseline: {ms: 10}}}
    """)
    with project.sweeping(until="stuck") as sweep:
        sweep.send_signal(number)
        assert eventually(lambda: not project.processes())
    project.starts.with_suffix(".log.go").touch()


@pytest.mark.parametrize("number", [signal.SIGHUP, signal.SIGKILL])
def test_only_the_missing_blocks_run(project, number):
    interrupt(project, number)
    saved = len([*project.root.glob("results/work/blocks/*")].pop().read_text().splitlines())
    starts = project.run()
    row = project.row(ms=20)
    assert (row["verdict"], row["blocks"], row["speedup"]) == ("slower", 10, 0.5)
    # A warm-up, and the four blocks that were missing.
    assert (saved, starts) == (6, {"10": 5, "20": 5})
    samples = [each for each in project.table("samples") if (each["ms"], each["arm"]) == (20, "cell")]
    assert [each["block"] for each in samples] == [*range(10)]
    assert [*Counter(each["seed"] for each in samples).values()] == [6, 4]
    assert not (project.root / "results/work/blocks").exists()


@pytest.mark.parametrize("cause", ["an edit", "rerun", "a time limit"])
def test_blocks_that_are_in_doubt_are_not_used(project, cause):
    interrupt(project, signal.SIGTERM if cause == "a time limit" else signal.SIGKILL)
    if cause == "an edit":
        project.write("factor.txt", "3")
    starts = project.kernelsweep("rerun", "--until", "timing") if cause == "rerun" else project.run()
    # SIGTERM drops the last two seconds, which here is at least the last block.
    assert starts["10"] > 5 if cause == "a time limit" else starts == {"10": 11, "20": 11}
