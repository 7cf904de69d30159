"""What becomes of a winner when times change, a rerun is killed, or the project is edited."""

import signal

from projects import eventually
from studies import bowl_study

# The file `times`, which is outside the project and so in no key, has a line "A MICROSECONDS" for each cell.
PROGRAM = """
    echo "$1 $2" >> "$STARTS"
    . "$STARTS.extra"
    echo "Results agree"
    sed -n "s/^$2 \\(.*\\)/time: \\1 us/p" "$STARTS.times"
"""
TUNED = {"matrix": {"kernel": "k", "a": [1, 2]}, "tune": {"over": "a"}, "stages": "timing"}


def set_times(project, extra="", **times):
    project.write("../starts.log.times", "".join(f"{name[1:]} {time}\n" for name, time in times.items()))
    project.write("../starts.log.extra", extra)


def configure(project, experiments, **kernel):
    project.write("k.sh", PROGRAM)
    kernel = {"run": "sh k.sh {stage} {a}", "vars": {"a": 0}} | kernel
    project.configure(bowl_study(project, experiments, k=kernel, library=kernel))


def best(project, *columns):
    (row,) = project.table("best")
    return [row[name] for name in columns]


def test_a_forced_run_chooses_again_and_compares_with_the_baseline_again(project):
    matrix = [TUNED["matrix"], {"kernel": "library"}]
    gated = TUNED | {"matrix": matrix, "compare": {"baseline": {"kernel": "library"}, "gate": True}}
    # The second experiment times the same cells first.
    configure(project, {"e": gated, "plain": {"matrix": matrix, "stages": "timing"}})
    set_times(project, a0=400, a1=100, a2=200)
    project.run()
    assert best(project, "winner", "baseline_speedup") == ["a=1", 4]
    set_times(project, a0=50, a1=100, a2=200)
    project.run("-R", "tune")
    assert best(project, "winner", "baseline_speedup") == ["a=1", 0.5]
    assert project.gate() == 1
    set_times(project, a0=400, a1=100, a2=50)
    project.run("-F")
    assert best(project, "winner", "speedup", "baseline_speedup") == ["a=2", 2, 8]


def test_a_killed_rerun_leaves_no_outdated_winner(project):
    configure(project, {"e": TUNED | {"compare": {"baseline": {"a": 1}, "gate": True}}})
    set_times(project, a1=100, a2=200)
    project.run()
    assert project.gate() == 0
    assert "e: kernel=k: the winner is the baseline" in project.output
    assert "No experiment has gate" not in project.output
    set_times(project, "exec sleep 600")
    with project.sweeping(until="timing", arguments=["-R", "tune"]) as sweep:
        sweep.send_signal(signal.SIGKILL)
        assert eventually(lambda: not project.processes())
    assert project.gate() == 1
    set_times(project, a1=100, a2=50)
    project.run()
    assert best(project, "winner", "baseline_speedup") == ["a=2", 2]


def test_final_rounds_that_keep_contradicting_each_other_end_and_say_so(project):
    configure(project, {"e": TUNED})
    # After each choice of finalists, the other cell is the faster one.
    flip = '[ $2 = 2 ] && [ $(($(cat results/raw/tune/* | wc -l) % 2)) = 1 ] && { echo "time: 50 us"; exit; }'
    set_times(project, flip, a1=100, a2=200)
    project.run()
    assert best(project, "winner", "verdict") == ["a=1", "slower"]
    assert "the times drift: a=2 was faster in other blocks" in project.output
    assert "is the best" not in project.output


def test_a_failed_build_is_tried_again_for_a_new_pattern_and_a_failed_baseline_always(project):
    project.write("b.sh", 'echo "build $1" >> "$STARTS"; [ $1 = 3 ] && { echo "too large"; exit 1; }; touch "$2"')
    experiment = TUNED | {"matrix": {"kernel": "k", "a": [1, 2, 3, 4]}, "compare": {"baseline": {"a": 4}}}
    configure(project, {"e": experiment}, build="sh b.sh {a} {out}")
    set_times(project, a1=100, a2=200)
    project.run()
    assert [row["status"] for row in project.table()] == ["ok", "ok", "failed", "failed"]
    assert project.run() == {"timing 4": 1}
    set_times(project, a1=100, a2=200, a4=50)
    assert project.kernelsweep("rerun", "a=3", "--", "results/summary.parquet")["build 3"] == 1
    assert best(project, "winner") == ["a=4"]
    configure(project, {"e": experiment}, build="sh b.sh {a} {out}", unsupported="too large")
    project.run()
    assert project.row(a=3)["status"] == "unsupported"
    project.kernelsweep("status")
    assert "the build is unsupported" in project.output


def test_an_edit_during_the_search_is_named(project):
    configure(project, {"e": TUNED}, sources="k.sh")
    set_times(project, "echo >> k.sh", a1=100, a2=200)
    project.run()
    assert best(project, "winner", "reason") == [None, "k.sh changed during the sweep. Run again"]
    set_times(project, "mv k.sh renamed.sh", a1=100, a2=200)
    assert project.call(project.snakemake_command()) != 0
    assert "The project changed during the sweep" in project.output
