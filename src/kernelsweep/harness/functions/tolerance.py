"""Compares one output with the reference's, chunk by chunk, within a given tolerance or one that is derived.

An error is measured against `|expected| + scale`, where the scale is the magnitude of the output's large values. So the
rounding of terms that cancel does not count against a value that is almost 0.
"""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from kernelsweep.harness.functions.libraries import NumPyLibrary
from kernelsweep.harness.python.arrays import Array

# A kernel may be this many times as far from the exact result as the reference is.
ERROR_MULTIPLE = 4
# Fewer values say too little about their scale and their mean error.
FEW_VALUES = 1024
# A derived tolerance beyond this lets gross errors pass: single ones if it is `rtol`, and any if it is `rms`.
LOOSEST = 0.25
# For a type whose epsilon is above the first number, the least `rtol` and `rms`, in epsilons. Types of 16 bits and
# fewer are summed in float32, and bfloat16's rounding is only 1.7 times float16's epsilon.
_LEAST_TOLERANCES = ((1e-2, 1, 0.5), (1e-4, 2, 1), (1e-8, 128, 64), (0, 4096, 2048))
# An error of up to this many times the tolerance may be a matter of precision, and a larger one is a bug.
_NEAR_MISS = 16


class Output(NamedTuple):
    """One array that a call gave, flattened."""

    values: Array
    shape: tuple[int, ...]
    # Whether it was a Python number, whose type says nothing of its precision.
    is_untyped: bool = False


class Errors(NamedTuple):
    """The largest error of an array's values, and their root mean square relative to the values'."""

    largest: float
    rms: float


class Tolerance(NamedTuple):
    """The errors that are allowed. A value may be off by `atol + rtol * |expected|`."""

    rtol: float
    atol: float
    # The most for the root mean square of the errors, relative to that of the values.
    rms: float = math.inf


class OutputComparer:
    """The arithmetic of comparing flat arrays of one library."""

    def __init__(self, library: NumPyLibrary) -> None:
        self._library, self._module = library, library.module

    def is_rounded(self, dtype: Any) -> bool:
        return self._library.kind_of(dtype) in "fc"

    def epsilon(self, dtype: Any) -> float:
        return float(self._module.finfo(dtype).eps)

    def has_nan(self, values: Array) -> bool:
        return any(self._module.isnan(self._wide(values[part])).any() for part in self._library.chunks(len(values)))

    def of_type(self, dtype: Any, expected: Array) -> Tolerance:
        """The tolerance for the roundings and the order of summation of any kernel in this type."""
        if not self.is_rounded(dtype):
            return Tolerance(0, 0)
        rtol, rms = self._least(dtype)
        return Tolerance(rtol, rtol * self._scale(expected, dtype), rms)

    def derived(self, dtype: Any, runs: Sequence[tuple[Array, Array]]) -> Tolerance | None:
        """The tolerance that follows from the reference's values and their exact ones, in one or more runs.

        None if the two differ too much to be the same computation, as with dropout.
        """
        noise, signal = (max(self._largest(run[side]) for run in runs) for side in (0, 1))
        if signal < noise / _NEAR_MISS:
            # The exact values are 0, like the gradient of a bias before a batch norm.
            return Tolerance(0, _NEAR_MISS * noise)
        scale = max(self._scale(exact, dtype) for _, exact in runs)
        own = [self._errors(rounded, exact, Tolerance(1, scale)) for rounded, exact in runs]
        rtol, rms = self._least(dtype)
        rtol = max(rtol, *(ERROR_MULTIPLE * errors.largest for errors in own))
        rms = max(rms, *(ERROR_MULTIPLE * errors.rms for errors in own))
        is_telling = (rms if len(runs[0][0]) >= FEW_VALUES else rtol) <= LOOSEST and math.isfinite(rtol)
        return Tolerance(rtol, rtol * scale, rms) if is_telling else None

    def patch_overflows(self, exact: Array, rounded: Array) -> None:
        """Puts the reference's infinities into its exact values, since a kernel of its type overflows there too."""
        for part in self._library.chunks(len(exact)):
            values = self._wide(rounded[part])
            exact[part] = self._module.where(self._module.isfinite(values), exact[part], values)

    def equals_either(self, got: Array, one: Array, other: Array) -> bool:
        parts = self._library.chunks(len(got))
        return all(((got[part] == one[part]) | (got[part] == other[part])).all() for part in parts)

    def mismatch(self, name: str, got: Output, expected: Array, tolerance: Tolerance) -> str | None:
        """Says where and by how much the values are beyond the tolerance; None if they are within it."""
        errors = self._errors(got.values, expected, tolerance)
        is_biased = errors.rms > tolerance.rms and len(expected) >= FEW_VALUES
        if errors.largest <= 1 and not is_biased:
            return None
        bad, worst, place = 0, -1.0, 0
        for part, shares, _ in self._shares(got.values, expected, tolerance):
            bad += int((shares > 1).sum())
            if (largest := float(shares.max())) > worst:
                worst, place = largest, part.start + int(shares.argmax())
        found, wanted = got.values[place].item(), expected[place].item()
        where = f", at {list(_index(place, got.shape))}," if got.shape else ""
        value = f"{where} is {found:.7g}, expected {wanted:.7g}: off by {abs(found - wanted):.3g}"
        is_near = worst <= _NEAR_MISS or (abs(found - wanted) == 1 and not self.is_rounded(expected.dtype))
        remedy = ". If that is close enough, set a wider rtol and atol" * is_near
        if not bad:
            rms = f"its relative RMS error is {errors.rms:.2g}, where {tolerance.rms:.2g} is allowed"
            return f"{name} is imprecise: {rms}. The worst{value}{remedy}"
        allowed = f"where rtol {tolerance.rtol:.2g} and atol {tolerance.atol:.2g} are allowed"
        return f"{name} has {bad} of {len(expected)} values wrong. The worst{value}, {allowed}{remedy}"

    def _errors(self, got: Array, expected: Array, tolerance: Tolerance) -> Errors:
        module = self._module
        chunks = [
            module.stack([shares.max(), (shares * shares).sum(), module.nansum(sizes * sizes)])
            for _, shares, sizes in self._shares(got, expected, tolerance)
        ]
        if not chunks:
            return Errors(0, 0)
        # One read, since each waits for the device.
        largest, errors, sizes = zip(*module.stack(chunks).tolist(), strict=True)
        return Errors(max(largest), math.sqrt(sum(errors) / sum(sizes)) if sum(sizes) else 0)

    def _shares(self, got: Array, expected: Array, tolerance: Tolerance) -> Iterator[tuple[slice, Array, Array]]:
        """Each value's error, and its size, as shares of the error that it is allowed. NaN has an infinite error."""
        module, library = self._module, self._library
        is_narrow = all(
            library.kind_of(each.dtype) == "f" and library.size_of(each.dtype) < 4 for each in (got, expected)
        )
        for part in library.chunks(len(expected)):
            found, wanted = (self._wide(each[part], is_narrow) for each in (got, expected))
            # float64 cannot tell large integers apart.
            is_equal = found == wanted if self.is_rounded(got.dtype) else got[part] == expected[part]
            allowed = abs(wanted) * tolerance.rtol + tolerance.atol
            shares = abs(found - wanted) / allowed
            shares = module.where(is_equal, 0, module.where(module.isnan(shares), math.inf, shares))
            yield part, shares, abs(wanted) / allowed

    def _largest(self, values: Array) -> float:
        sizes = (abs(self._wide(values[part])) for part in self._library.chunks(len(values)))
        return max((float(self._module.where(each < math.inf, each, 0).max()) for each in sizes), default=0)

    def _wide(self, values: Array, is_narrow: bool = False) -> Array:
        if is_narrow:
            return self._library.cast(values, self._module.float32)
        is_complex = self._library.kind_of(values.dtype) == "c"
        return self._library.cast(values, self._module.complex128 if is_complex else self._module.float64)

    def _least(self, dtype: Any) -> tuple[float, float]:
        epsilon = self.epsilon(dtype)
        return next((rtol * epsilon, rms * epsilon) for above, rtol, rms in _LEAST_TOLERANCES if epsilon > above)

    def _scale(self, values: Array, dtype: Any) -> float:
        """The magnitude of the large values in a sample, other than a mask's."""
        sample = values[:: max(1, len(values) // FEW_VALUES) | 1].tolist()
        sizes = sorted(size for size in map(abs, sample) if 0 < size < math.inf) or [0.0]
        if sizes.count(sizes[-1]) > 1:
            sizes = sizes[: sizes.index(sizes[-1]) or None]
        # The second term keeps the small values of a wide range from going unchecked.
        scale = min(sizes[len(sizes) * 99 // 100], 64 * sizes[len(sizes) // 4])
        # Below `tiny`, a type's steps no longer shrink with the value.
        return float(scale + float(self._module.finfo(dtype).tiny))


def _index(place: int, shape: Sequence[int]) -> Iterator[int]:
    return (place // math.prod(shape[axis + 1 :]) % length for axis, length in enumerate(shape))
