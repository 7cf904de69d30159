"""Runs the reference on a call's arguments, and says how the call's outputs differ from the reference's."""

import sys
from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager, nullcontext
from functools import cache, cached_property, partial
from random import Random
from typing import Any

from kernelsweep.harness.functions.arguments import Arguments, named_leaves
from kernelsweep.harness.functions.loading import CannotMeasure, Function, blaming
from kernelsweep.harness.functions.nested_values import is_numeric, leaves
from kernelsweep.harness.functions.passes import Callee, OutputTypes, Returned, Subject
from kernelsweep.harness.functions.tolerance import FEW_VALUES, LOOSEST, Output, OutputComparer, Tolerance
from kernelsweep.harness.functions.turns import is_in_a_wave
from kernelsweep.harness.python.arrays import Array
from kernelsweep.harness.python.buffers import snapshot

_DRAWS_FOR_FEW_VALUES = 8


class Outputs(dict[str, Output]):
    """The arrays that a call gave, by name: its result, the arguments that it may write, and its gradients."""

    def __init__(self) -> None:
        super().__init__()
        # Results that only hand back an argument which was written in place. The other side need not have them.
        self.optional: set[str] = set()


class ReferenceCheck:
    """Compares the calls of one cell with its reference."""

    def __init__(self, reference: Function, subject: Subject, params: Mapping[str, Any], arguments: Arguments) -> None:
        self._subject, self._arguments, self._library = subject, arguments, arguments.library
        # Whether a call has passed under a tolerance that a gross error would have passed too.
        self.is_weak = False
        self._has_seen_updates = False
        self._comparer = OutputComparer(self._library)
        self._reference = cache(partial(Callee, reference, subject, params, self._library))

    def outputs_of(self, returned: Returned, given: list[Any], callee: Callee) -> Outputs:
        """Copies of all that a call gave. `given` is its arguments."""
        written = dict(named_leaves(given, self._subject.mutates))
        gradients = {self._names(callee).get(name, name): each for name, each in returned.gradients.items()}
        outputs = Outputs()
        for name, value in (*leaves(returned.result, "output"), *written.items(), *gradients.items()):
            if is_numeric(value):
                values = self._library.from_numbers(value)
            elif self._library.is_array(value) or hasattr(value, "__cuda_array_interface__"):
                values = snapshot(self._library, self._library.plain(value))
            elif isinstance(value, str | None) and (value is None or name in written):
                continue
            else:
                raise CannotMeasure(f"{name} is a {type(value).__name__}, and only arrays and numbers can be compared")
            outputs[name] = Output(values.reshape(-1), tuple(values.shape), is_numeric(value))
            if name.startswith("output") and any(value is each for each in written.values()):
                outputs.optional.add(name)
        return outputs

    def mismatch(self, got: Outputs, seed: int, types: OutputTypes) -> str | None:
        """How the outputs differ from the reference's for the current arguments, or None.

        `seed` and `types` are those of the call.
        """
        self._seed, self._types = seed, types
        try:
            with _without_numpy_warnings():
                return self._first_mismatch(got, self._run())
        finally:
            self.__dict__.pop("_exact", None)

    def is_repeatable(self) -> bool:
        """Whether a second run of the reference on the same arguments would pass as its first."""
        return self.mismatch(self._run(), self._seed, self._types) is None

    def _first_mismatch(self, got: Outputs, expected: Outputs) -> str | None:
        if not expected:
            raise CannotMeasure("the reference returns nothing to compare. If it works in place, set `mutates`")
        for name in (name for name in expected if name not in got and name not in expected.optional):
            return f"{name} is missing, which the reference has. The call gives: {', '.join(got) or 'nothing'}"
        for name in (name for name in got if name not in expected and name not in got.optional):
            if not name.startswith("gradient") or got[name].values.any():
                return f"the call gives {name}, which the reference does not"
        suspects = {}
        for name in filter(got.__contains__, expected):
            if got[name].shape != expected[name].shape:
                return f"{name} has the shape {got[name].shape}, and the reference's {expected[name].shape}"
            if (dtype := self._type_of(got[name], expected[name])) is None:
                types = f"{got[name].values.dtype}, and the reference's is {expected[name].values.dtype}"
                return f"{name} is {types}. Make both return one type"
            if fault := self._mismatch_of(name, got[name], expected[name].values, dtype):
                if self._is_given() or len(got[name].values) >= FEW_VALUES or not self._comparer.is_rounded(dtype):
                    return fault
                suspects[name] = dtype, fault
        if suspects:
            return self._after_more_draws(suspects, got, expected)
        self._look_for_unseen_updates(expected)
        return None

    def _look_for_unseen_updates(self, expected: Outputs) -> None:
        """Notes if the reference changes an argument by so little that doing nothing would pass."""
        written = [] if self._has_seen_updates else named_leaves(self._arguments.originals, self._subject.mutates)
        self._has_seen_updates = True
        for name, original in (each for each in written if self._library.is_own(each[1])):
            before, after = (
                Output(self._library.plain(original).reshape(-1), expected[name].shape),
                expected[name].values,
            )
            if len(before.values) == len(after) and self._comparer.mismatch(name, before, after, Tolerance(0, 0)):
                self.is_weak |= not self._comparer.mismatch(
                    name, before, after, self._first_tolerance(after.dtype, after)
                )

    def _first_tolerance(self, dtype: Any, expected: Array) -> Tolerance:
        given = Tolerance(self._subject.rtol or 0, self._subject.atol or 0)
        return given if self._is_given() else self._comparer.of_type(dtype, expected)

    def _type_of(self, got: Output, expected: Output) -> Any:
        """The type whose precision the output must have, or None if its own is not allowed."""
        comparer, own, wanted = self._comparer, got.values.dtype, expected.values.dtype
        widest = min(self._arguments.float_types(), key=comparer.epsilon, default=wanted)
        if got.is_untyped or expected.is_untyped:
            return wanted if not (expected.is_untyped and comparer.is_rounded(wanted)) else widest
        # A reference in float64 for narrower inputs is there to be exact, and not to set the type.
        exact = {"f": self._library.module.float64, "c": self._library.module.complex128}
        is_exact = self._comparer.is_rounded(own) and wanted == exact[self._library.kind_of(own)]
        return own if own == wanted or (is_exact and comparer.epsilon(own) <= comparer.epsilon(widest)) else None

    def _is_given(self) -> bool:
        return self._subject.rtol is not None or self._subject.atol is not None

    def _mismatch_of(self, name: str, got: Output, expected: Array, dtype: Any) -> str | None:
        comparer = self._comparer
        fault = comparer.mismatch(name, got, expected, self._first_tolerance(dtype, expected))
        if fault and comparer.has_nan(expected):
            raise CannotMeasure(f"the reference has NaN in {name}, and so cannot judge it. Change the inputs")
        if not fault or self._is_given():
            return fault
        exact = self._exact.get(name) if isinstance(self._exact, Outputs) else None
        if exact is None or exact.shape != got.shape:
            cause = self._exact if isinstance(self._exact, str) else "its outputs change"
            return f"{fault}. No tolerance could be derived: in higher precision, {cause}"
        if not comparer.is_rounded(dtype):
            # Rounding decides a near tie in an argmax, and either side of it is right.
            return None if comparer.equals_either(got.values, expected, exact.values) else fault
        comparer.patch_overflows(exact.values, expected)
        if not (tolerance := comparer.derived(dtype, [(expected, exact.values)])):
            return f"{fault}. No tolerance could be derived: in higher precision, the reference gives other values"
        fault = comparer.mismatch(name, got, exact.values, tolerance)
        if not fault and tolerance.rtol > LOOSEST:
            # As where rounding flips a ReLU's gate. A kernel that is nearly exact needs none of that room.
            self.is_weak |= bool(comparer.mismatch(name, got, exact.values, comparer.of_type(dtype, exact.values)))
        return fault

    def _after_more_draws(self, suspects: dict[str, tuple[Any, str]], got: Outputs, expected: Outputs) -> str | None:
        """Judges outputs of few values again, with the reference's scale and error over several inputs.

        In one run, a sum may cancel to almost 0, or the reference may be exact by luck.
        """
        runs: list[tuple[Mapping[str, Output], Any]] = [(expected, self._exact)]
        random = Random(self._seed)
        for _ in range(_DRAWS_FOR_FEW_VALUES):
            self._arguments.draw(random.getrandbits(31))
            runs.append((_only(suspects, self._run()), _only(suspects, self._run_exactly())))
        for name, (dtype, fault) in suspects.items():
            pairs = [(rounded[name], _only([name], exact).get(name, rounded[name])) for rounded, exact in runs]
            values = [(rounded.values, exact.values) for rounded, exact in pairs if rounded.shape == exact.shape]
            if pairs[0][1].shape != got[name].shape or not (tolerance := self._comparer.derived(dtype, values)):
                return fault
            if again := self._comparer.mismatch(name, got[name], values[0][1], tolerance):
                return fault if isinstance(runs[0][1], str) else again
        return None

    @cached_property
    def _exact(self) -> Outputs | str:
        return self._run_exactly()

    def _run_exactly(self) -> Outputs | str:
        """The reference's outputs in higher precision, or why there are none."""
        module, types = self._library.module, self._arguments.float_types()
        is_narrow = types and all(self._comparer.epsilon(dtype) > 1e-4 for dtype in types)
        real, complex_ = (module.float32, module.complex64) if is_narrow else (module.float64, module.complex128)
        try:
            with blaming("the reference"):
                return self._call(self._reference(real), self._arguments.widened(real, complex_))
        except (CannotMeasure, NotImplementedError) as problem:
            # With the device to itself, it might fit.
            if is_in_a_wave() and "memory" in str(problem).lower():
                raise
            return str(problem)[:200]

    def _run(self) -> Outputs:
        with blaming("the reference"):
            return self._call(self._reference(), self._arguments.copies())

    def _call(self, reference: Callee, given: list[Any]) -> Outputs:
        forward, differentiated = reference.forward(given, self._seed)
        returned = Returned(forward())
        if self._subject.backward:
            returned = reference.backward(returned.result, differentiated, self._upstream(reference, returned.result))
        self._library.synchronize()
        return self.outputs_of(returned, given, reference)

    def _upstream(self, reference: Callee, result: Any) -> dict[str, Array]:
        """The gradients that the call got, and new ones for outputs that it did not track."""
        own = reference.output_types(result)
        drawn = reference.upstream(self._types | {name: own[name] for name in own.keys() - self._types}, self._seed)
        return {name: drawn[name].to(dtype) for name, (_, dtype) in own.items()}

    def _names(self, callee: Callee) -> dict[str, str]:
        """The reference's names for the gradients of a module's weights. They go by order if the names differ."""
        if not self._subject.backward or {*callee.weights} == {*(theirs := self._reference().weights)}:
            return {}
        return {f"gradient of {own}": f"gradient of {name}" for own, name in zip(callee.weights, theirs, strict=False)}


def _only(names: Iterable[str], outputs: Mapping[str, Output] | str) -> dict[str, Output]:
    return {} if isinstance(outputs, str) else {name: outputs[name] for name in names if name in outputs}


def _without_numpy_warnings() -> AbstractContextManager[Any]:
    return numpy.errstate(all="ignore") if (numpy := sys.modules.get("numpy")) else nullcontext()
