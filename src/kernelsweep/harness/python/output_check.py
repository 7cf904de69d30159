"""Compares a kernel's result with its reference, within a tolerance."""

from collections.abc import Callable, Iterator, Sequence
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
        # The reference's values, and any magnitudes that are larger. Both are flat, and are widened chunk by chunk.
        self._want: Array = None
        self._larger: Array = None
        # Set once a result has got a wider tolerance than its inputs' only because of its own type.
        self.trusts_the_result_type = False

    def work_out(self) -> None:
        """Runs the reference on the current inputs, and keeps its values and their magnitudes."""
        arrays, module = self._arrays, self._arrays.module
        # Freed first, since each may be as large as the result.
        self._want = self._larger = None
        reference = arrays.adopt(self._reference())
        self._type, self._shape = reference.dtype, tuple(reference.shape)
        _refuse_complex(arrays, reference.dtype)
        self._want = arrays.copy(reference).reshape(-1)
        del reference
        has_nan = any(module.isnan(want).any() for _, want in self._in_chunks(self._want))
        if has_nan or not any(module.isfinite(want).any() for _, want in self._in_chunks(self._want)):
            raise ValueError("the reference is empty, has NaN, or is all infinite")
        if self._magnitudes:
            self._larger = module.broadcast_to(arrays.copy(self._as_array(self._magnitudes())), self._shape).reshape(-1)
            if not all(module.isfinite(each).all() for _, each in self._in_chunks(self._larger)):
                raise ValueError("the magnitudes have NaN or infinity, which would let anything pass")

    def has_changed(self) -> bool:
        """Runs the reference again, and returns whether it has moved by more than a quarter of the tolerance."""
        before = self._want
        self.work_out()
        if self._result_type is None or before.shape != self._want.shape:
            return False
        moves = ((part, abs(self._arrays.as_double(self._want[part]) - old)) for part, old in self._in_chunks(before))
        return any((moved > self._allowance(self._result_type, part) / 4).any() for part, moved in moves)

    def allow_for_cancellation(self) -> None:
        """Widens each value's tolerance to suit the magnitude that the value has for the current inputs."""
        if self._magnitudes:
            return
        module, other = self._arrays.module, self._arrays.adopt(self._reference()).reshape(-1)
        if other.shape == self._want.shape:
            self._larger = self._arrays.copy(self._want) if self._larger is None else self._larger
            for part, values in self._in_chunks(other):
                scale = self._scale(part)
                self._larger[part] = module.where(module.isfinite(values) & (abs(values) > scale), abs(values), scale)

    def _in_chunks(self, flat: Array) -> Iterator[tuple[slice, Array]]:
        return ((part, self._arrays.as_double(flat[part])) for part in self._arrays.chunks(len(flat)))

    def _as_array(self, values: Any) -> Array:
        return self._arrays.adopt(values) if self._arrays.is_array(values) else self._arrays.as_double(values)

    def _scale(self, part: slice) -> Array:
        """What the tolerance is a share of, for these values."""
        module, want = self._arrays.module, self._arrays.as_double(self._want[part])
        scale = abs(want)
        if self._larger is not None:
            scale = module.maximum(scale, abs(self._arrays.as_double(self._larger[part])))
        # An infinite value, such as a masked logit, must be met exactly.
        return module.where(module.isfinite(want), scale, 0)

    def mismatch(self, result: Array, was_never_written: Callable[[int], bool] = lambda _: False) -> str | None:
        """Describes how the result differs from the reference; None if it matches."""
        if self._dtype is not None and result.dtype != self._dtype:
            return f"the result is {_name(result.dtype)}, and not the declared {_name(self._dtype)}"
        _require_higher_precision(self._arrays, result.dtype, self._type)
        self._result_type = result.dtype
        self.trusts_the_result_type |= self._is_suspiciously_narrow(result.dtype)
        if tuple(result.shape) != self._shape:
            return f"the result has the shape {tuple(result.shape)}, and the reference {self._shape}"
        flat, bad, first = result.reshape(-1), 0, 0
        for part, got in self._in_chunks(flat):
            want = self._arrays.as_double(self._want[part])
            # NaN is not within anything.
            is_bad = ~((got == want) | (abs(got - want) <= self._allowance(result.dtype, part)))
            if (count := int(is_bad.sum())) and not bad:
                first = part.start + int((is_bad * 1).argmax())
            bad += count
        if not bad:
            return None
        found = "was never written" if was_never_written(first) else f"is {float(flat[first]):.9g}"
        expected = float(self._want[first])
        return f"{bad} of {len(flat)} output values are wrong: [{first}] {found}, expected {expected:.9g}"

    def _is_suspiciously_narrow(self, dtype: Any) -> bool:
        if self._dtype is not None or self._tolerance is not None or self._arrays.kind_of(dtype) != "f":
            return False
        return self._arrays.size_of(dtype) < self._widest_input

    def _allowance(self, dtype: Any, part: slice) -> Array:
        scale = self._scale(part)
        if self._arrays.kind_of(dtype) != "f":
            if scale.max() >= 2**53:
                raise ValueError("the comparison is in doubles, and cannot check integers of 2^53 or more")
            return (self._tolerance or 0) * scale
        limits = self._arrays.module.finfo(dtype)
        default = float(limits.eps) * {1: 1, 2: 4}.get(self._arrays.size_of(dtype), 64)
        # Below `tiny`, a type's steps no longer shrink with the value.
        return (default if self._tolerance is None else self._tolerance) * scale.clip(float(limits.tiny), None)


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
