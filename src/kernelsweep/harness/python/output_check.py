"""Compares a kernel's result with its reference, within a tolerance."""

from collections.abc import Callable, Sequence
from typing import Any

from kernelsweep.harness.python.arrays import Array, NumPy

Reference = Callable[[], Array]


class Expected:
    """The reference values of one result, and the tolerance within which the result must match them."""

    def __init__(
        self,
        arrays: NumPy,
        reference: Reference,
        tolerance: float | None,
        magnitudes: Reference | None,
        dtype: Any = None,
        input_types: Sequence[Any] = (),
    ) -> None:
        """Takes the result's own type if there is no `dtype`. `input_types` show when that is suspiciously narrow."""
        if not callable(reference) or not (magnitudes is None or callable(magnitudes)):
            raise TypeError("give the reference and magnitudes as functions, since every call has new inputs")
        if tolerance is not None and not 0 <= tolerance < 1:
            raise ValueError("the tolerance is a share of the value, and must be at least 0 and below 1")
        self._arrays = arrays
        self._reference, self._tolerance, self._magnitudes = reference, tolerance, magnitudes
        self._dtype = dtype
        self._widest_input = max((arrays.size_of(t) for t in input_types if arrays.kind_of(t) == "f"), default=4)
        self._result_type: Any = None
        # Set once a result has got a wider tolerance than its inputs' only because of its own type.
        self.trusts_the_result_type = False

    def work_out(self) -> None:
        """Runs the reference on the current inputs, and keeps its values and the scale of their tolerance."""
        arrays, module = self._arrays, self._arrays.module
        reference = arrays.adopt(self._reference())
        self._type, self._shape = reference.dtype, tuple(reference.shape)
        _refuse_complex(arrays, reference.dtype)
        self._want = arrays.copy(arrays.as_double(reference)).reshape(-1)
        is_finite = module.isfinite(self._want)
        if module.isnan(self._want).any() or not is_finite.any():
            raise ValueError("the reference is empty, has NaN, or is all infinite")
        self._scale = abs(self._want)
        if self._magnitudes:
            magnitudes = abs(arrays.as_double(self._magnitudes()))
            if not module.isfinite(magnitudes).all():
                raise ValueError("the magnitudes have NaN or infinity, which would let anything pass")
            self._scale = module.maximum(self._scale, module.broadcast_to(magnitudes, self._shape).reshape(-1))
        # An infinite value, such as a masked logit, must be met exactly.
        self._scale[~is_finite] = 0

    def has_changed(self) -> bool:
        """Runs the reference again, and returns whether it has moved by more than a quarter of the tolerance."""
        before = self._want
        self.work_out()
        if self._result_type is None or before.shape != self._want.shape:
            return False
        return bool((abs(self._want - before) > self._allowance(self._result_type) / 4).any())

    def allow_for_cancellation(self) -> None:
        """Widens each value's tolerance to suit the magnitude that the value has for the current inputs."""
        if self._magnitudes:
            return
        module, other = self._arrays.module, abs(self._arrays.as_double(self._reference())).reshape(-1)
        if other.shape == self._want.shape:
            is_finite = module.isfinite(other) & module.isfinite(self._want)
            self._scale = module.where(is_finite & (other > self._scale), other, self._scale)

    def mismatch(self, result: Array, was_never_written: Callable[[int], bool] = lambda _: False) -> str | None:
        """Describes how the result differs from the reference; None if it matches."""
        if self._dtype is not None and result.dtype != self._dtype:
            return f"the result is {_name(result.dtype)}, and not the declared {_name(self._dtype)}"
        _require_higher_precision(self._arrays, result.dtype, self._type)
        self._result_type = result.dtype
        self.trusts_the_result_type |= self._is_suspiciously_narrow(result.dtype)
        if tuple(result.shape) != self._shape:
            return f"the result has the shape {tuple(result.shape)}, and the reference {self._shape}"
        got, want = self._arrays.as_double(result).reshape(-1), self._want
        # NaN is not within anything.
        is_bad = ~((got == want) | (abs(got - want) <= self._allowance(result.dtype)))
        if not (bad := int(is_bad.sum())):
            return None
        first = int((is_bad * 1).argmax())
        found = "was never written" if was_never_written(first) else f"is {float(got[first]):.9g}"
        return f"{bad} of {len(want)} output values are wrong: [{first}] {found}, expected {float(want[first]):.9g}"

    def _is_suspiciously_narrow(self, dtype: Any) -> bool:
        if self._dtype is not None or self._tolerance is not None or self._arrays.kind_of(dtype) != "f":
            return False
        return self._arrays.size_of(dtype) < self._widest_input

    def _allowance(self, dtype: Any) -> Array:
        if self._arrays.kind_of(dtype) != "f":
            if self._scale.max() >= 2**53:
                raise ValueError("the comparison is in doubles, and cannot check integers of 2^53 or more")
            return (self._tolerance or 0) * self._scale
        limits = self._arrays.module.finfo(dtype)
        default = float(limits.eps) * {1: 1, 2: 4}.get(self._arrays.size_of(dtype), 64)
        # Below `tiny`, a type's steps no longer shrink with the value.
        return (default if self._tolerance is None else self._tolerance) * self._scale.clip(float(limits.tiny), None)


def _name(dtype: Any) -> str:
    return str(getattr(dtype, "__name__", dtype))


def _refuse_complex(arrays: NumPy, dtype: Any) -> None:
    if arrays.kind_of(dtype) == "c":
        raise TypeError("complex values cannot be checked. View them as pairs of real ones")


def _require_higher_precision(arrays: NumPy, result: Any, reference: Any) -> None:
    _refuse_complex(arrays, result)
    is_rounded = arrays.kind_of(result) == arrays.kind_of(reference) == "f"
    if is_rounded and arrays.size_of(reference) < min(8, 2 * arrays.size_of(result)):
        raise TypeError(f"a reference in {reference} cannot judge a result in {result}. Compute it in float64")
