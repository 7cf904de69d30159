"""The faults of programs/faulty.cpp and faulty.py, each with the status and words that it must get."""

from projects import has_no_time

FAULTS = {
    "wrong": ("wrong", "1 of 1024 output values are wrong: [512]"),
    "nan": ("wrong", "[3] is nan"),
    "partial": ("wrong", "[1023] was never written"),
    "input": ("wrong", "changed an input"),
    "overruns": ("wrong", "wrote outside a buffer"),
    "remembers": ("wrong", "second launch"),
    "unsupported": ("unsupported", 'odd "sizes" only'),
    "crash": ("failed", "check: "),
    "hang": ("timeout", "no result within"),
    "silent": ("failed", "no result line"),
    "too_exact": ("failed", "cannot check integers"),
}
PYTHON_FAULTS = {
    **{name: FAULTS[name] for name in ("wrong", "partial", "input", "overruns", "remembers", "unsupported", "crash")},
    "nan": ("wrong", "[512] is nan"),
    "returns_wrong": ("wrong", "output values are wrong"),
    "returns_short": ("wrong", "shape (1023,)"),
    "returns_remembered": ("wrong", "second launch"),
    "wipes_own_input": ("wrong", "output values are wrong"),
    "forgets_the_mask": ("wrong", "expected -inf"),
    "low_precision": ("failed", "Compute it in float64"),
}


def sweep_python_faults(project, modules, faults=PYTHON_FAULTS, **kernel):
    project.add_program("faulty.py")
    shared = {"run": "python3 faulty.py {module} {cells}", "batch": True, "check": {}, "timing": {"repeats": 1}}
    matrix = {"kernel": "twice", "module": modules, "fault": ["writes", *faults, "masks", "returns"]}
    project.configure({"kernels": {"twice": shared | kernel}, "experiments": {"faults": {"matrix": matrix}}})
    project.run()
    return project


def faulty_config(**kernel):
    """Sound cells stand before and after the faulty ones, in the same process."""
    shared = {"sources": "faulty.cpp", "run": "{out} {cells}", "batch": True, "check": {"timeout": 4}}
    return {
        "kernels": {"twice": {**shared, "timing": {"repeats": 2}, **kernel}},
        "experiments": {"faults": {"matrix": {"kernel": "twice", "fault": ["first", *FAULTS, "last"]}}},
    }


def sweep_faults(project, **kernel):
    project.add_program("faulty.cpp")
    project.configure(faulty_config(**kernel))
    project.run()
    return project


def assert_caught_by_the_check(row, faults=FAULTS):
    status, words = faults[row["fault"]]
    assert (row["status"], row["check_status"], row["timing_status"]) == (status, status, "skipped"), row
    assert words in row["reason"], row
    assert has_no_time(row), row
