"""A kernel's input and output buffers, which detect out-of-bounds writes, changed inputs and unwritten outputs."""

import math
from collections.abc import Callable
from typing import Any

from kernelsweep.harness.python.arrays import Array, Flag, NumPy, all_of
from kernelsweep.harness.python.output_check import Expected

GUARD = 256
# NaN as a float, then a huge number. Two, because either could be the right answer in an integer type.
POISON = (0xFF, 0x7F)


def snapshot(arrays: NumPy, array: Array) -> Array:
    """Copies an array, its end first: a thread that outlives its call could keep ahead of a copy from the start."""
    if not array.shape:
        return arrays.copy(array)
    end = slice(-max(1, len(array) // 64), None)
    last = arrays.copy(array[end])
    whole = arrays.copy(array)
    whole[end] = last
    return whole


class Buffer:
    """Memory on the kernel's device, between two guard bands that show a write just past either end."""

    def __init__(self, arrays: NumPy, shape: tuple[int, ...], dtype: Any) -> None:
        self._arrays = arrays
        size = math.prod(shape) * arrays.size_of(dtype)
        self._memory = arrays.raw(size + 2 * GUARD)
        self._memory[...] = POISON[0]
        self._content = self._memory[GUARD : GUARD + size]
        self.array = self._content.view(dtype).reshape(shape)

    def has_intact_guards(self) -> Flag:
        return all_of((band == POISON[0]).all() for band in (self._memory[:GUARD], self._memory[-GUARD:]))

    def holds(self, array: Array) -> bool:
        return 0 <= self._arrays.address(array) - self._arrays.address(self._memory) < len(self._memory)

    def _as_array(self, content: Array) -> Array:
        return content.view(self.array.dtype).reshape(self.array.shape)


class Input(Buffer):
    """The base class of inputs: a buffer that a launch must leave unchanged."""

    has_varied = False
    # The bytes that the next call must leave as they are.
    _remembered: Array = None

    def remember(self) -> None:
        self._remembered = self._arrays.copy(self._content)

    def redraw(self, seed: int, is_checked: bool) -> None:
        """Gives it new values, if it is of a kind that has any.

        Unless `is_checked`, the library is not told, since such a set-up may have kept an autograd graph of the input.
        """

    def redraw_for_the_check(self, seed: int) -> None:
        """Gives it the values of the check's second launch."""
        self.redraw(seed, is_checked=True)

    def is_unchanged(self) -> bool:
        return bool(self._arrays.are_equal(self._content, self._remembered))


class CopiedInput(Input):
    """An input that starts as a copy of the user's values."""

    def __init__(self, arrays: NumPy, values: Any) -> None:
        values = arrays.adopt(values)
        if not arrays.is_contiguous(values):
            raise ValueError(
                "input() would change this array's strides. Give it a contiguous one, and take views of that"
            )
        super().__init__(arrays, tuple(values.shape), values.dtype)
        self.array[...] = values


class GeneratedInput(CopiedInput):
    """An input whose values a user's function makes from a seed."""

    def __init__(self, arrays: NumPy, generate: Callable[[int], Any], seed: int) -> None:
        super().__init__(arrays, generate(seed))
        self._generate = generate
        self.remember()

    def redraw(self, seed: int, is_checked: bool) -> None:
        # 31 bits suit any generator.
        values = self._arrays.adopt(self._generate(seed % 2**31))
        made, first = ((tuple(each.shape), each.dtype) for each in (values, self.array))
        if made != first:
            raise ValueError(f"the function of input() must keep its shape and type, but gave {first} and then {made}")
        self._arrays.alias(self.array, is_checked)[...] = values
        self.has_varied = self.has_varied or not self.is_unchanged()
        self._remembered[...] = self._content


class RandomInput(Input):
    """An input of random values in [-1, 1). Zeros would draw less power and run faster."""

    def __init__(self, arrays: NumPy, shape: tuple[int, ...], dtype: Any, seed: int) -> None:
        if arrays.kind_of(dtype) != "f":
            raise TypeError("random_input draws real numbers from [-1, 1). Give other values to input()")
        super().__init__(arrays, shape, dtype)
        self.has_varied = len(self._content) > 0
        self._seed = 2 * seed
        arrays.draw(self.array, self._seed)

    def redraw_for_the_check(self, seed: int) -> None:
        self._arrays.draw(self._arrays.alias(self.array, True), self._seed + 1)
        self.remember()

    def redraw(self, seed: int, is_checked: bool) -> None:
        self._seed, self._remembered = seed, None
        self._arrays.draw_quickly(self._arrays.alias(self.array, is_checked), seed)

    def is_unchanged(self) -> bool:
        # Drawing again for the few calls that are compared is cheaper than a copy for every call.
        if self._remembered is None:
            self._remembered = self._arrays.raw(len(self._content))
            self._arrays.draw_quickly(self._as_array(self._remembered), self._seed)
        return super().is_unchanged()


class Output(Buffer):
    """An array that every launch must write in full."""

    def __init__(self, arrays: NumPy, shape: tuple[int, ...], dtype: Any, expected: Expected) -> None:
        super().__init__(arrays, shape, dtype)
        self.expected = expected

    def poison(self, as_huge: bool) -> None:
        self._content[...] = self._poison = POISON[as_huge]

    def snapshot(self) -> Array:
        return snapshot(self._arrays, self._content)

    def mismatch(self, content: Array) -> str | None:
        """Describes how a snapshot differs from the reference, or None. The reference must have been computed."""
        size = self._arrays.size_of(self.array.dtype)

        def was_never_written(index: int) -> bool:
            return bool((content[index * size : (index + 1) * size] == self._poison).all())

        return self.expected.mismatch(self._as_array(content), was_never_written)
