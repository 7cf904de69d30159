"""A kernel's inputs and outputs, and what a launch must not do to them."""

import math
from typing import Any

from kernelsweep.harness.python.arrays import Array, NumPy
from kernelsweep.harness.python.expected import Expected

GUARD = 256
# NaN as a float, then a huge number. Two, because either could be the right answer in an integer type.
POISON = (0xFF, 0x7F)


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
        self._expected.work_out()

    def fault(self) -> str | None:
        return super().fault() or self._expected.mismatch(self.array, self._was_never_written)

    def _was_never_written(self, index: int) -> bool:
        size = self._arrays.size_of(self.array.dtype)
        return bool((self._content[index * size : (index + 1) * size] == self._poison).all())
