"""Checks or measures one cell of a `call`."""

from collections.abc import Callable, Mapping
from time import monotonic
from typing import Any

from kernelsweep.harness.functions.arguments import Arguments
from kernelsweep.harness.functions.libraries import TorchLibrary
from kernelsweep.harness.functions.loading import CannotMeasure, blaming
from kernelsweep.harness.functions.nested_values import leaves
from kernelsweep.harness.functions.passes import Callee, OutputTypes, Returned, Subject
from kernelsweep.harness.functions.reference_check import ReferenceCheck
from kernelsweep.harness.functions.turns import alone_while_tuning
from kernelsweep.harness.python.timed_calls import Report, TimedCalls, Wrong, WrongValues

# A slow function gets fewer calls, so that a cell's timed ones take about this long.
_SECONDS_OF_CALLS = 0.2
_FEWEST_CALLS = 4


class FunctionMeasurement(TimedCalls):
    """The check, timing, profile or trace of one cell. `run` makes the calls and returns the report."""

    def __init__(self, subject: Subject, request: Mapping[str, Any], on_gpu: bool) -> None:
        self._subject = subject
        self._params = ({"path": request["path"]} if request.get("path") else {}) | (request.get("params") or {})
        self._arguments = Arguments(subject.inputs, self._params, on_gpu, seed=0)
        self.library = self._arguments.library
        super().__init__(request, self.library, has_reference=bool(subject.reference))
        if beyond := [position for position in subject.mutates if position >= len(self._arguments.originals)]:
            count = len(self._arguments.originals)
            raise CannotMeasure(
                f"mutates has the position {beyond[0]}, but there are {count} arguments. The first is 0"
            )
        self.callee = Callee(subject.call, subject, self._params, self.library)
        self._check = subject.reference and ReferenceCheck(subject.reference, subject, self._params, self._arguments)
        self._output_types: OutputTypes = {}
        self._probed_layouts: object = None
        # The arguments of the call that was prepared last.
        self._given: list[Any] = []
        self._result_sizes: list[int] = []
        self._peak_bytes: int | None = None
        self.first_fault: Report | None = None
        if isinstance(self.library, TorchLibrary):
            _configure_torch(self.library.module)

    def compile(self) -> None:
        """Makes one checked call, so that the kernels of the call, the reference and the harness are loaded."""
        try:
            with blaming("the call"), alone_while_tuning():
                self._prepare()
                self.library.flush_l2()
                self._call_once()
                if self._stage == "timing":
                    self._peak_bytes = self._peak_memory()
        except Wrong as fault:
            # A reference with a state of its own is in step only in the check.
            if self._stage == "check" or not isinstance(fault, WrongValues) or self._is_reference_repeatable():
                self.first_fault = self._report_of(fault)
        finally:
            self._release()

    def run(self) -> Report:
        try:
            with blaming("the call"):
                report = self.first_fault or (self._run_check() if self._stage == "check" else self._run_measurement())
        except Wrong as fault:
            report = self._report_of(fault)
        finally:
            self._release()
        flags = {"fixed_inputs": not self._arguments.has_varied, "weak_check": self._check and self._check.is_weak}
        return {"status": "ok", **report, **{name: True for name, applies in flags.items() if applies}}

    def _report_of(self, fault: Wrong) -> Report:
        if isinstance(fault, WrongValues) and self._stage == "check" and not self._is_reference_repeatable():
            raise CannotMeasure(
                "the reference gives other values each time that it runs. "
                "Make it depend only on its arguments and the libraries' global random generators"
            )
        return {"status": "wrong", "reason": f"{fault}{self._place}"}

    def _is_reference_repeatable(self) -> bool:
        return not self._check or self._check.is_repeatable()

    def _run_check(self) -> Report:
        # The second call, on other inputs, exposes a kernel that remembers its result or relies on its tuning runs.
        for self._place in ("", " (a later call, on new inputs)"):
            self._prepare()
            self._call_once()
        return {}

    def _run_measurement(self) -> Report:
        started = monotonic()
        self._untimed_call()
        if "harness_calls" not in self._params:
            fitting = max(_FEWEST_CALLS, int(_SECONDS_OF_CALLS / (monotonic() - started)))
            self._settings = self._settings._replace(calls=min(self._settings.calls, fitting))
        try:
            # `compile` has made two of them.
            report = self._measure(warm_ups_made=3)
        except WrongValues:
            if self._is_reference_repeatable():
                raise
            self._settings = self._settings._replace(checked_calls=0)
            report = self._measure() | {"unrepeatable_reference": True}
        return report if self._peak_bytes is None else report | {"peak_memory_bytes": self._peak_bytes}

    def _peak_memory(self) -> int | None:
        """Makes an untimed call, and returns the most memory that it allocated, in both of its passes."""
        self._prepare(times_both_passes=True)
        returned, peak = self.library.peak_bytes(self._launch_and_wait)
        self._poison(returned)
        return peak

    def _call_once(self) -> None:
        returned = self._launch_and_wait()
        if self._has_reference:
            self._compare(returned)
        self._poison(returned)

    def _prepare(self, times_both_passes: bool = False) -> None:
        self._seed = self._random.getrandbits(31)
        self._launch, self._given = list, []
        self._arguments.draw(self._random.getrandbits(31))
        forward, differentiated = self._forward()
        if not self._subject.backward:
            # In a list, from which `_compare` can take the result and free its memory.
            self._launch = lambda: [(forward(), {})]
        else:
            self._launch = self._with_backward(forward, differentiated, times_both_passes)
        self.library.poison_free_memory(self._result_sizes)
        self.library.synchronize()

    def _forward(self) -> tuple[Callable[[], Any], dict[str, Any]]:
        self._given = [*self._arguments.copies()]
        return self.callee.forward(self._given, self._seed)

    def _with_backward(
        self, forward: Callable[[], Any], differentiated: dict[str, Any], times_both_passes: bool
    ) -> Callable[[], Any]:
        callee, is_only_backward = self.callee, self._subject.backward == "only" and not times_both_passes
        if is_only_backward or self._arguments.layouts() != self._probed_layouts:
            # The gradients that flow in must be drawn before the timed call, and have the shapes of its outputs.
            result, self._probed_layouts = forward(), self._arguments.layouts()
            self._output_types = callee.output_types(result)
            if not (differentiated and (self._output_types or self._has_reference)):
                raise CannotMeasure("there is no backward pass: no output depends on a floating-point input or weight")
            if is_only_backward:
                upstream = callee.upstream(self._output_types, self._seed)
                return lambda: [callee.backward(result, differentiated, upstream)]
            forward, differentiated = self._forward()
        upstream = callee.upstream(self._output_types, self._seed)
        return lambda: [callee.backward(forward(), differentiated, upstream)]

    def _compare(self, result: list[Any]) -> None:
        assert self._check
        returned = Returned(*result.pop())
        got = self._check.outputs_of(returned, self._given, self.callee)
        if broken := self._arguments.broken_rule(self._subject.mutates):
            raise Wrong(broken)
        self._require_the_same_outputs(returned)
        arrays = (each for _, each in leaves([*returned], "") if self.library.is_own(each))
        self._result_sizes = [each.nbytes for each in arrays if not self._arguments.hold(each)]
        del returned, arrays
        if fault := self._check.mismatch(got, self._seed, self._output_types):
            raise WrongValues(fault)

    def _poison(self, result: list[Any]) -> None:
        # The result itself is left alone, since the function may keep it. `_prepare` poisons the memory that it frees.
        while result:
            self._require_the_same_outputs(Returned(*result.pop()))

    def _require_the_same_outputs(self, returned: Returned) -> None:
        if self._subject.backward and self.callee.output_types(returned.result) != self._output_types:
            raise CannotMeasure("the outputs' shapes depend on the inputs' values. Time the backward pass with `only`")

    def _release(self) -> None:
        self._launch, self._given = list, []
        self._arguments.release()


def _configure_torch(torch: Any) -> None:
    # NVTX ranges belong to a thread, and autograd's own would launch the backward pass outside ours.
    torch.autograd.set_multithreading_enabled(False)
    if dynamo := vars(torch).get("_dynamo"):
        # Otherwise the cells that ran earlier in the process decide whether this one is specialised, or even compiled.
        dynamo.config.automatic_dynamic_shapes = False
        dynamo.config.cache_size_limit = dynamo.config.accumulated_cache_size_limit = 1 << 20
