"""`preload`: an unmodified script runs in forks of a parent that has imported its modules."""

import json
import random
import sys

import numpy

SLOW_MODULE = """
    import os
    print("imported", file=open(os.environ["STARTS"], "a"))
    SETTING, TABLE = os.environ.get("SETTING"), open("table.txt").read()
"""
SCRIPT = """
    import atexit, json, os, random, sys
    import numpy, slow

    seen = [__name__, __file__, sys.argv, sys.path[0], os.getcwd(), sys.stdin.read(), slow.SETTING, slow.TABLE]
    own = [os.getpid(), random.random(), numpy.random.rand()]
    print(json.dumps([seen, own]), file=open(os.environ["STARTS"], "a"))
    atexit.register(print, "took 5 ms")
    sys.exit(int(sys.argv[1]))
"""


def sweep(project, preload, code=0, run="bench/run.py"):
    kernel = {"device": "cpu", "run": f"{sys.executable} -u {run} {code}", "env": {"SETTING": "on"}, "preload": preload}
    kernel["timing"] = {"pattern": r"took (?P<value>\d+) (?P<unit>ms)", "repeats": 4}
    project.configure({"kernels": {"k": kernel}, "experiments": {"e": {"matrix": {"kernel": "k"}}}})
    starts = project.run()
    return starts.pop("imported", 0), [json.loads(line) for line in starts]


def test_a_fork_sees_what_a_new_process_sees_and_depends_on_what_its_parent_read(project):
    project.write("bench/slow.py", SLOW_MODULE)
    project.write("bench/run.py", SCRIPT)
    project.write("table.txt", "one")
    imports, fresh = sweep(project, False)
    assert imports == len(fresh) == 5

    imports, forks = sweep(project, ["slow", "numpy.random"])
    # One parent has the observer, and the other has not.
    assert (imports, len(forks), project.row()["time_ns"]) == (2, 5, 5e6)
    assert all(seen == fresh[0][0] for seen, _ in forks)
    assert [len(set(values)) for values in zip(*(own for _, own in forks), strict=True)] == [5, 5, 5]
    assert sweep(project, ["slow", "numpy.random"]) == (0, [])
    project.write("table.txt", "two")
    assert {seen[-1] for seen, _ in sweep(project, ["slow", "numpy.random"])[1]} == {"two"}
    assert not project.processes()


def test_a_modules_seeds_are_kept_and_an_exit_code_or_a_missing_module_fails_the_cell(project):
    project.write("slow.py", SLOW_MODULE + "    import numpy, random; random.seed(1); numpy.random.seed(1)")
    project.write("run.py", SCRIPT)
    project.write("table.txt", "one")
    ((_, (_, *drawn)),) = sweep(project, "slow", code=3, run="-m run")[1]
    assert drawn == [random.Random(1).random(), numpy.random.RandomState(1).rand()]
    assert project.row()["reason"] == "timing: exited with code 3. If that code means success, list it in exit_codes"
    sweep(project, "slwo", run="run.py")
    assert project.row()["reason"].startswith("timing: preload: importing slwo raised ModuleNotFoundError")
