"""Compares one output with the reference's, chunk by chunk, within a given tolerance or one that is derived.

An error is measured against `|expected| + scale`, where the scale is the output's typical magnitude. So large values
are judged by their relative error, and those that cancel to almost 0 by their absolute one.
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
# A derived tolerance beyond this would let almost anything pass.
_LOOSEST = 0.25


class Output(NamedTuple):
    """One array that a call gave, flattened."""

    values: Array
    shape: tuple[int, ...]
    # Whether it was a Python number, whose type says nothing of its precision.
    is_untyped: bool = False


class Errors(NamedTuple):
    """The largest error of an array's values, and their root mean square."""

    largest: float
    rms: float


class Tolerance(NamedTuple):
    """The errors that are allowed. A value may be off by `atol + rtol * |expected|`."""

    rtol: float
    atol: float
    # The most for the root mean square of the errors, each as a share of what it is allowed.
    rms: float = 1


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
        rtol = self._least_rtol(dtype)
        return Tolerance(rtol, rtol * self._scale(expected, dtype), rms=1 / 4)

    def derived(self, dtype: Any, runs: Sequence[tuple[Array, Array]]) -> Tolerance | None:
        """The tolerance that follows from the reference's values and their exact ones, in one or more runs.

        None if the two differ too much to be the same computation, as with dropout.
        """
        scale = max(self._scale(exact, dtype) for _, exact in runs)
        own = [self._errors(rounded, exact, Tolerance(1, scale)) for rounded, exact in runs]
        least = self._least_rtol(dtype)
        rtol = max(least, *(ERROR_MULTIPLE * errors.largest for errors in own))
        rms = max(least / 4, *(ERROR_MULTIPLE * errors.rms for errors in own))
        return Tolerance(rtol, rtol * scale, rms / rtol) if rms <= _LOOSEST and math.isfinite(rtol) else None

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
        for part, shares in self._shares(got.values, expected, tolerance):
            bad += int((shares > 1).sum())
            if (largest := float(shares.max())) > worst:
                worst, place = largest, part.start + int(shares.argmax())
        found, wanted = got.values[place].item(), expected[place].item()
        where = f"{list(_index(place, got.shape))} " if got.shape else ""
        value = f"{where}is {found:.7g}, expected {wanted:.7g}: off by {abs(found - wanted):.3g}"
        if not bad:
            times = errors.rms / tolerance.rms
            return f"{name} is imprecise: its RMS error is {times:.3g} times what is allowed. The worst, {value}"
        allowed = f"where rtol {tolerance.rtol:.2g} and atol {tolerance.atol:.2g} are allowed"
        return f"{name} has {bad} of {len(expected)} values wrong. The worst, {value}, {allowed}".replace(", is", " is")

    def _errors(self, got: Array, expected: Array, tolerance: Tolerance) -> Errors:
        largest = squares = 0.0
        for _, shares in self._shares(got, expected, tolerance):
            largest, squares = max(largest, float(shares.max())), squares + float((shares * shares).sum())
        return Errors(largest, math.sqrt(squares / max(1, len(expected))))

    def _shares(self, got: Array, expected: Array, tolerance: Tolerance) -> Iterator[tuple[slice, Array]]:
        """Each value's error as a share of what it is allowed. It is infinite for NaN."""
        module, library = self._module, self._library
        is_narrow = all(
            library.kind_of(each.dtype) == "f" and library.size_of(each.dtype) < 4 for each in (got, expected)
        )
        for part in library.chunks(len(expected)):
            found, wanted = (self._wide(each[part], is_narrow) for each in (got, expected))
            # float64 cannot tell large integers apart.
            is_equal = found == wanted if self.is_rounded(got.dtype) else got[part] == expected[part]
            shares = abs(found - wanted) / (abs(wanted) * tolerance.rtol + tolerance.atol)
            yield part, module.where(is_equal, 0, module.where(module.isnan(shares), math.inf, shares))

    def _wide(self, values: Array, is_narrow: bool = False) -> Array:
        if is_narrow:
            return self._library.cast(values, self._module.float32)
        is_complex = self._library.kind_of(values.dtype) == "c"
        return self._library.cast(values, self._module.complex128 if is_complex else self._module.float64)

    def _least_rtol(self, dtype: Any) -> float:
        # Narrow types are summed in float32, and the next narrower type is only 8 times as coarse.
        epsilon = self.epsilon(dtype)
        return epsilon * (1 if epsilon > 1e-2 else 2 if epsilon > 1e-4 else 64 if epsilon > 1e-8 else 4096)

    def _scale(self, values: Array, dtype: Any) -> float:
        """The typical magnitude, from a sample. Zeros and the largest value are left out, as they may be a mask's."""
        sample = values[:: max(1, len(values) // FEW_VALUES) | 1].tolist()
        sizes = sorted(size for size in map(abs, sample) if 0 < size < math.inf)
        sizes = sizes[: sizes.index(sizes[-1]) or None] if sizes else [0.0]
        typical = min(2 * sizes[len(sizes) // 4], sizes[len(sizes) // 2])
        # Below `tiny`, a type's steps no longer shrink with the value.
        return float(typical + float(self._module.finfo(dtype).tiny))


def _index(place: int, shape: Sequence[int]) -> Iterator[int]:
    return (place // math.prod(shape[axis + 1 :]) % length for axis, length in enumerate(shape))
