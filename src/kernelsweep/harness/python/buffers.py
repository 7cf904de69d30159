"""A kernel's inputs and outputs, and the strict check on each."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from kernelsweep.harness.python.arrays import Array, NumPy

GUARD = 256
# NaN as a float, then a huge number. Two, because either could be the right answer in an integer type.
POISON = (0xFF, 0x7F)


class Expected(NamedTuple):
    reference: Callable[[], Array]
    tolerance: float | None = None
    magnitudes: Callable[[], Array] | None = None


class Buffer:
    """Memory where the kernel runs, between two guard bands that show a write just past either end."""

    def __init__(self, arrays: NumPy, shape: tuple[int, ...], dtype: Any) -> None:
        self._arrays = arrays
        size = math.prod(shape) * arrays.size_of(dtype)
        self._memory = arrays.raw(size + 2 * GUARD)
        self._memory[...] = POISON[0]
        self._content = self._memory[GUARD : GUARD + size]
        self.array = self._content.view(dtype).reshape(shape)

    def prepare(self, turn: int) -> None:
        raise NotImplementedError

    def fault(self) -> str | None:
        """What the launch did wrong."""
        is_intact = all((band == POISON[0]).all() for band in (self._memory[:GUARD], self._memory[-GUARD:]))
        return None if is_intact else "wrote outside a buffer"

    def holds(self, array: Array) -> bool:
        return 0 <= self._arrays.address(array) - self._arrays.address(self._memory) < len(self._memory)


class Input(Buffer):
    def prepare(self, turn: int) -> None:
        self._before = self._arrays.copy(self._content)

    def fault(self) -> str | None:
        return super().fault() or (None if (self._content == self._before).all() else "changed an input")


class RandomInput(Input):
    """Random, since zeros draw less power and run faster."""

    def __init__(self, arrays: NumPy, shape: tuple[int, ...], dtype: Any, seed: int) -> None:
        if arrays.kind_of(dtype) != "f":
            raise TypeError("random_input draws real numbers from [-1, 1). Give other values to input()")
        super().__init__(arrays, shape, dtype)
        self._seed = 2 * seed
        arrays.draw(self.array, self._seed)

    def prepare(self, turn: int) -> None:
        if turn:
            self._arrays.draw(self.array, self._seed + turn)
        super().prepare(turn)


class Output(Buffer):
    def __init__(self, arrays: NumPy, shape: tuple[int, ...], dtype: Any, expected: Expected) -> None:
        super().__init__(arrays, shape, dtype)
        self._expected = expected

    def prepare(self, turn: int) -> None:
        self._content[...] = self._poison = POISON[turn]

    def fault(self) -> str | None:
        return super().fault() or mismatch(self._arrays, self.array, self._expected, self._was_never_written)

    def _was_never_written(self, index: int) -> bool:
        size = self._arrays.size_of(self.array.dtype)
        return bool((self._content[index * size : (index + 1) * size] == self._poison).all())


def mismatch(
    arrays: NumPy, result: Array, expected: Expected, was_never_written: Callable[[int], bool] = lambda _: False
) -> str | None:
    module, reference = arrays.module, arrays.adopt(expected.reference())
    _require_higher_precision(arrays, result.dtype, reference.dtype)
    if tuple(result.shape) != tuple(reference.shape):
        return f"the result has the shape {tuple(result.shape)}, and the reference {tuple(reference.shape)}"
    got, want = arrays.as_double(result).reshape(-1), arrays.as_double(reference).reshape(-1)
    if not len(want):
        raise ValueError("nothing to check: the result is empty")
    if not module.isfinite(want).all():
        raise ValueError("the reference gives NaN or infinity")
    scale = abs(want)
    if expected.magnitudes:
        magnitudes = abs(arrays.as_double(expected.magnitudes()))
        if not module.isfinite(magnitudes).all():
            raise ValueError("the magnitudes have NaN or infinity, which would let anything pass")
        scale = module.maximum(scale, module.broadcast_to(magnitudes, result.shape).reshape(-1))
    if arrays.kind_of(result.dtype) == "f":
        limits = module.finfo(result.dtype)
        # Below `tiny`, a type's steps no longer shrink with the value.
        scale = scale.clip(float(limits.tiny), None)
        default = float(limits.eps) * {1: 1, 2: 4}.get(arrays.size_of(result.dtype), 64)
    elif scale.max() >= 2**53:
        raise ValueError("the comparison is in doubles, and cannot check integers of 2^53 or more")
    else:
        default = 0
    tolerance = default if expected.tolerance is None else expected.tolerance
    # NaN is not within anything.
    is_bad = ~(abs(got - want) <= tolerance * scale)
    if not (bad := int(is_bad.sum())):
        return None
    first = int((is_bad * 1).argmax())
    found = "was never written" if was_never_written(first) else f"is {float(got[first]):.9g}"
    return f"{bad} of {len(want)} output values are wrong: [{first}] {found}, expected {float(want[first]):.9g}"


def _require_higher_precision(arrays: NumPy, result: Any, reference: Any) -> None:
    if "c" in (arrays.kind_of(result), arrays.kind_of(reference)):
        raise TypeError("complex values cannot be checked. View them as pairs of real ones")
    is_rounded = arrays.kind_of(result) == arrays.kind_of(reference) == "f"
    if is_rounded and arrays.size_of(reference) < min(8, 2 * arrays.size_of(result)):
        raise TypeError(f"a reference in {reference} cannot judge a result in {result}. Compute it in float64")
