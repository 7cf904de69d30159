"""Small configs around the programs in programs/."""

import json
import sys

PATTERN = r"time: (?P<value>\S+) (?P<unit>\w+)"


def reporter_study(project, matrix, **experiment):
    """Each cell prints the time `does`, in microseconds, or has that fault."""
    project.add_program("reporter.py")
    kernel = {
        "device": "cpu",
        "run": f"{sys.executable} -S reporter.py {{stage}} {{does}} {{does}}",
        "forbid": "mismatch",
        "unsupported": "Unsupported",
        "check": {"require": "Results agree"},
        "timing": {"pattern": PATTERN, "repeats": 2},
    }
    return {"kernels": {"bench": kernel}, "experiments": {"e": {"matrix": {"kernel": "bench", **matrix}, **experiment}}}


def batch_study(project, does, **settings):
    project.add_program("batcher.py")
    project.env.pop("PYTHONUNBUFFERED", None)
    kernel = {"device": "cpu", "run": f"{sys.executable} -S batcher.py {{cells}}", "batch": True, "check": {}}
    kernel |= {"forbid": "mismatch", "timing": {"repeats": 1}, **settings}
    return {"kernels": {"bench": kernel}, "experiments": {"e": {"matrix": {"kernel": "bench", "does": does}}}}


def noisy_study(project, cells, noise, slowed=(), order_effect=0, **compare):
    """`old` against `new`, in two batches. Both map a cell, or "*", to its noise and to its slowdown in `new`."""
    project.add_program("noisy.py")
    shared = {"NOISE": json.dumps(noise), "ORDER_EFFECT": order_effect}
    arms = {"old": {"ARM": "old"}, "new": {"ARM": "new", "SLOWED": json.dumps(dict(slowed))}}
    code = {
        arm: {"env": {name: str(v).replace("{", "{{") for name, v in (shared | env).items()}}
        for arm, env in arms.items()
    }
    kernel = {"device": "cpu", "run": f"{sys.executable} -S noisy.py {{cells}}", "batch": True}
    matrix = {"kernel": "bench", "code": code, "n": list(range(cells))}
    experiment = {"matrix": matrix, "stages": "timing", "compare": {"baseline": {"code": "old"}, **compare}}
    return {"kernels": {"bench": kernel}, "experiments": {"e": experiment}}


def full_run(*names):
    """The starts of cells that are checked, warmed up once, and timed alone twice."""
    return {f"{stage} {name}": count for name in names for stage, count in (("check", 1), ("timing", 3))}


def bowl_study(project, experiments, **kernels):
    """The kernel `bowl` and any others, which are all fastest at a=3 b=2."""
    project.add_program("bowl.sh")
    defaults = {"device": "cpu", "run": "sh bowl.sh {stage} {a} {b} {n}", "vars": {"a": 0, "b": 2, "n": 1}}
    defaults |= {"forbid": "mismatch", "check": {"require": "Results agree"}, "timing": {"pattern": PATTERN}}
    return {"defaults": defaults, "kernels": {"bowl": {}, **kernels}, "experiments": experiments}
