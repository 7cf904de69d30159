"""Checks or measures a launch whose buffers a set-up function has made.

Each call gets new inputs and poisoned outputs, and some calls are compared with the reference.
"""

from collections.abc import Callable, Sequence
from typing import Any

from kernelsweep.harness.python.arrays import Array, NumPy
from kernelsweep.harness.python.buffers import Buffer, Input, Output, snapshot
from kernelsweep.harness.python.output_check import Expected
from kernelsweep.harness.python.timed_calls import Report, TimedCalls, Wrong, WrongValues

_DRAWS_FOR_THE_USUAL_SIZE = 4


class Measurement(TimedCalls):
    """The check, timing, profile or trace of one cell. `run` makes the calls and returns the report."""

    def __init__(
        self,
        request: dict[str, Any],
        arrays: NumPy,
        buffers: Sequence[Buffer],
        launch: Callable[[], Any],
        returned: Expected | None,
    ) -> None:
        self._buffers, self._launch, self._returned = buffers, launch, returned
        self._inputs = [buffer for buffer in buffers if isinstance(buffer, Input)]
        self._outputs = [buffer for buffer in buffers if isinstance(buffer, Output)]
        self._references = [*(output.expected for output in self._outputs), *filter(None, [returned])]
        super().__init__(request, arrays, has_reference=bool(self._references))
        # A reference that runs before a timed call would tell the kernel that this one is compared.
        self._reference_comes_first = self._stage == "check"

    def run(self) -> Report:
        # Not earlier, since the set-up may write to an input.
        for each in self._inputs if self._references else ():
            each.remember()
        try:
            report = self._check() if self._stage == "check" else self._measure_despite_state()
        except Wrong as fault:
            return {"status": "wrong", "reason": f"{fault}{self._place}"}
        warnings = {
            "fixed_inputs": not any(each.has_varied for each in self._inputs),
            "undeclared_dtype": any(each.trusts_the_result_type for each in self._references),
        }
        return {"status": "ok", **report, **{name: True for name, applies in warnings.items() if applies}}

    def _check(self) -> Report:
        if not self._references:
            raise RuntimeError("nothing to check: the set-up has no output(), and gives measure() no reference")
        # The second launch, on other inputs, exposes a kernel that remembers its result or relies on its tuning runs.
        for is_second in (False, True):
            self._place = " (second launch, on new inputs)" * is_second
            for each in self._inputs if is_second else ():
                each.redraw_for_the_check(self._random.getrandbits(63))
            self._poison_outputs(as_huge=is_second)
            self._work_out_references()
            result = self._launch_and_wait()
            self._compare(result)
            self._poison(result)
            del result
        return {}

    def _measure_despite_state(self) -> Report:
        """Measures, and starts again if a mismatch comes from a reference that depends on more than the inputs."""
        try:
            return self._measure()
        except WrongValues:
            self._work_out_references()
            if any(reference.has_changed() for reference in self._references):
                # As with a generator of its own, which is in step with the launch's only in the check.
                self._settings = self._settings._replace(checked_calls=0)
                return self._measure() | {"unrepeatable_reference": True}
            self._poison(self._launch_and_wait())
            if not any(reference.has_changed() for reference in self._references):
                raise
        # It reads state that the launch updates, such as a step counter.
        self._reference_comes_first = True
        return self._measure()

    def _before_compared_call(self) -> None:
        if self._reference_comes_first:
            self._work_out_references()

    def _prepare(self) -> None:
        self._redraw_inputs()
        self._poison_outputs(as_huge=self._random.random() < 0.5)

    def _redraw_inputs(self) -> None:
        for each in self._inputs:
            each.redraw(self._random.getrandbits(63), is_checked=bool(self._references))

    def _poison_outputs(self, as_huge: bool) -> None:
        for output in self._outputs:
            output.poison(as_huge)
        self._arrays.synchronize()

    def _work_out_references(self) -> None:
        for reference in self._references:
            reference.work_out()
        self._arrays.synchronize()

    def _compare(self, result: Any) -> None:
        contents = [output.snapshot() for output in self._outputs]
        values = snapshot(self._arrays, self._plain(result)) if self._returned else None
        if not all(buffer.has_intact_guards() for buffer in self._buffers):
            raise Wrong("wrote outside a buffer")
        if not all(each.is_unchanged() for each in self._inputs):
            raise Wrong("changed an input")
        if not self._reference_comes_first:
            self._work_out_references()
        if (fault := self._mismatch(contents, values)) and self._stage != "check":
            self._allow_for_cancellation()
            fault = self._mismatch(contents, values)
        if fault:
            raise WrongValues(fault)

    def _mismatch(self, contents: list[Array], values: Array) -> str | None:
        faults = (output.mismatch(content) for output, content in zip(self._outputs, contents, strict=True))
        return next(filter(None, faults), None) or (self._returned.mismatch(values) if self._returned else None)

    def _allow_for_cancellation(self) -> None:
        """Widens the tolerances to suit the magnitudes that the values have for other inputs.

        Among so many inputs, some make a value cancel to almost 0, while its error still follows its usual magnitude.
        """
        for _ in range(_DRAWS_FOR_THE_USUAL_SIZE):
            self._redraw_inputs()
            for reference in self._references:
                reference.allow_for_cancellation()

    def _plain(self, result: Any) -> Array:
        if not self._arrays.is_array(result):
            kind = type(result).__name__
            raise TypeError(f"measure() has a reference, so the launch must return one array, not {kind}")
        return self._arrays.plain(result)

    def _poison(self, result: Any) -> None:
        if not self._returned:
            return
        array = self._plain(result)
        if array.shape and self._arrays.is_contiguous(array) and not any(each.holds(array) for each in self._buffers):
            self._arrays.poison(array)
