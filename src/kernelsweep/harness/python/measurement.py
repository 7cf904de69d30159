"""Runs a cell's launches to check or measure it.

Each call gets new inputs and poisoned outputs, and some calls are compared with the reference.
"""

from collections.abc import Callable, Sequence
from random import Random
from time import monotonic, perf_counter_ns
from typing import Any, NamedTuple

from kernelsweep.harness.python.arrays import Array, NumPy
from kernelsweep.harness.python.buffers import Buffer, Input, Output, snapshot
from kernelsweep.harness.python.cuda import tracer_switch
from kernelsweep.harness.python.output_check import Expected

Report = dict[str, Any]

# After this long, only the last call is still compared, so that a slow reference stays within the time limit.
_SECONDS_TO_COMPARE = 60
# Beyond this, comparing would be most of a small cell's cost, and the last call is compared only where needed.
_SLOW_COMPARISON_SECONDS = 0.002
_DRAWS_FOR_THE_USUAL_SIZE = 4


class Settings(NamedTuple):
    """The settings of one cell's measurement: how many calls to make and compare, the cache state and the seed."""

    warm_ups: int
    calls: int
    # Timed calls to compare with the reference: the last, and others at random.
    checked_calls: int
    needs_last_check: bool
    warm_cache: bool
    # Decides the inputs, and which calls are compared.
    seed: int


class _Wrong(Exception):
    """A launch broke a rule, or gave other values than the reference."""


class _WrongValues(_Wrong):
    """A launch gave other values than the reference."""


class Measurement:
    """The check, timing, profile or trace of one cell. `run` makes the calls and returns the report."""

    def __init__(
        self,
        request: dict[str, Any],
        settings: Settings,
        arrays: NumPy,
        buffers: Sequence[Buffer],
        launch: Callable[[], Any],
        returned: Expected | None,
    ) -> None:
        self._id, self._stage = request["id"], request["stage"]
        self._settings, self._arrays, self._buffers = settings, arrays, buffers
        self._launch, self._returned = launch, returned
        self._inputs = [buffer for buffer in buffers if isinstance(buffer, Input)]
        self._outputs = [buffer for buffer in buffers if isinstance(buffer, Output)]
        self._references = [*(output.expected for output in self._outputs), *filter(None, [returned])]
        self._random = Random(settings.seed)
        # A reference that runs before a timed call would tell the kernel that this one is compared.
        self._reference_comes_first = self._stage == "check"
        # Which launch this is, for a message.
        self._place = ""

    def run(self) -> Report:
        # Not earlier, since the set-up may write to an input.
        for each in self._inputs if self._references else ():
            each.remember()
        try:
            report = self._check() if self._stage == "check" else self._measure_despite_state()
        except _Wrong as fault:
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
        except _WrongValues:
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

    def _measure(self) -> Report:
        settings, is_timing = self._settings, self._stage == "timing"
        self._arrays.synchronize()
        pause_tracer = tracer_switch() if is_timing and self._arrays.on_gpu else None
        # The tracer slows every launch on the host, so latency needs calls of its own. Its wider margin needs fewer.
        untraced_calls = (settings.calls + 1) // 2 if pause_tracer else 0
        self._choose_calls_to_compare(untraced_calls, settings.calls)
        for _ in range(settings.warm_ups):
            self._untimed_call()
        if pause_tracer:
            pause_tracer(True)
            try:
                self._settle()
                latencies = self._timed_calls(untraced_calls, in_range=False)
            finally:
                pause_tracer(False)
            self._settle()
            self._timed_calls(settings.calls, in_range=True)
        else:
            latencies = self._timed_calls(settings.calls, in_range=True)
        cache = "warm" if settings.warm_cache else "cold"
        report = {"cache": cache, "calls": settings.calls, "checked_calls": self._checked_calls}
        if is_timing:
            report |= dict.fromkeys(("latency_ns",) if self._arrays.on_gpu else ("time_ns", "latency_ns"), latencies)
        return report

    def _choose_calls_to_compare(self, untraced: int, others: int) -> None:
        """Picks the calls to compare with the reference: the last, and others at random.

        Each pick is as likely to be among the untraced calls as among the others, since a kernel may cheat in either.
        """
        calls, kinds = untraced + others, [range(1, untraced + 1), range(untraced + 1, untraced + others + 1)]
        wanted = min(calls, self._settings.checked_calls) if self._references else 0
        self._compared = {calls} if wanted > 0 else set()
        while len(self._compared) < wanted:
            self._compared.add(self._random.choice(self._random.choice([*filter(None, kinds)])))
        self._last_call, self._calls_made, self._checked_calls, self._seconds_comparing = calls, 0, 0, 0.0

    def _timed_calls(self, calls: int, in_range: bool) -> list[int]:
        latencies = []
        for _ in range(calls):
            self._calls_made += 1
            is_last = self._calls_made == self._last_call
            limit = _SLOW_COMPARISON_SECONDS if is_last else _SECONDS_TO_COMPARE
            has_time = self._seconds_comparing <= limit or (is_last and self._settings.needs_last_check)
            is_compared = self._calls_made in self._compared and has_time
            self._prepare()
            if is_compared and self._reference_comes_first:
                self._work_out_references()
            if not self._settings.warm_cache:
                self._arrays.flush_l2()
            result, latency = self._timed_call(in_range)
            latencies.append(latency)
            if is_compared:
                self._compare_timed_call(result)
            self._poison(result)
            del result
            if is_compared and not is_last:
                self._settle()
        return latencies

    def _timed_call(self, in_range: bool) -> tuple[Any, int]:
        """Launches once, and returns the result and the latency in ns."""
        arrays, is_timing = self._arrays, self._stage == "timing"
        if in_range:
            arrays.push_range(self._id)
        start = perf_counter_ns()
        result = self._launch()
        # A profile or trace should hold the launch alone, without our wait.
        if is_timing and arrays.on_gpu:
            arrays.synchronize()
        latency = perf_counter_ns() - start
        if in_range:
            arrays.pop_range()
        if not is_timing:
            arrays.synchronize()
        return result, latency

    def _compare_timed_call(self, result: Any) -> None:
        self._place = f" (timed call {self._calls_made} of {self._last_call}, harness_seed: {self._settings.seed})"
        start = monotonic()
        self._compare(result)
        self._seconds_comparing += monotonic() - start
        self._checked_calls += 1

    def _settle(self) -> None:
        """Warms up again what a comparison or a switch of the tracer has left cold."""
        if self._settings.warm_ups > 0:
            self._untimed_call()

    def _untimed_call(self) -> None:
        self._prepare()
        self._poison(self._launch_and_wait())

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

    def _launch_and_wait(self) -> Any:
        result = self._launch()
        self._arrays.synchronize()
        return result

    def _compare(self, result: Any) -> None:
        """Raises _Wrong if the last launch wrote outside a buffer, changed an input or gave wrong values."""
        contents = [output.snapshot() for output in self._outputs]
        values = snapshot(self._arrays, self._plain(result)) if self._returned else None
        if not all(buffer.has_intact_guards() for buffer in self._buffers):
            raise _Wrong("wrote outside a buffer")
        if not all(each.is_unchanged() for each in self._inputs):
            raise _Wrong("changed an input")
        if not self._reference_comes_first:
            self._work_out_references()
        if (fault := self._mismatch(contents, values)) and self._stage != "check":
            self._allow_for_cancellation()
            fault = self._mismatch(contents, values)
        if fault:
            raise _WrongValues(fault)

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
        """Overwrites a returned array: the next result may get the same memory, and must not find an answer in it."""
        if not self._returned:
            return
        array = self._plain(result)
        if array.shape and self._arrays.is_contiguous(array) and not any(each.holds(array) for each in self._buffers):
            self._arrays.poison(array)
