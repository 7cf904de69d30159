"""Checks and measures plain functions in this process, as the program behind `call` does."""

import sys

from kernelsweep.harness.functions.measurement import FunctionMeasurement
from kernelsweep.harness.functions.passes import Subject


def report_of(call, inputs, reference, stage="check", on_gpu=False, params=None, **settings):
    request = {"id": "cell", "stage": stage, "params": params or {}}
    try:
        measurement = FunctionMeasurement(Subject(call, inputs, reference, **settings), request, on_gpu)
        measurement.compile()
        return measurement.run()
    finally:
        if torch := sys.modules.get("torch"):
            torch.set_grad_enabled(True)


def reason_of(*arguments, **settings):
    """Why the function is wrong, or None if it is right."""
    report = report_of(*arguments, **settings)
    assert report["status"] in ("ok", "wrong")
    return report.get("reason")
