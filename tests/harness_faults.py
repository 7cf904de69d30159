"""The faults of programs/faulty.cpp, each with the status and words that it must get."""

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


def assert_caught_by_the_check(row):
    status, words = FAULTS[row["fault"]]
    assert (row["status"], row["check_status"], row["timing_status"]) == (status, status, "skipped"), row
    assert words in row["reason"], row
    assert has_no_time(row), row
