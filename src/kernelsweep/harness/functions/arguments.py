"""A function's arguments: drawn anew for each call, and copied between guard bands so that stray writes show."""

import sys
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from kernelsweep.harness.functions.libraries import NumPyLibrary, library_for, seed_generators
from kernelsweep.harness.functions.loading import CannotMeasure, Function, Keywords, blaming
from kernelsweep.harness.functions.nested_values import is_numeric, leaves, map_leaves
from kernelsweep.harness.python.arrays import Array, Flag, all_of
from kernelsweep.harness.python.buffers import Buffer

# The widest vector load. An array that is not aligned to it stays so.
_ALIGNMENT = 16


class Layout(NamedTuple):
    """How an array lies in memory."""

    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: Any
    misalignment: int

    @property
    def extent(self) -> int:
        """The number of elements from its first to its last, with any gaps."""
        last = sum((length - 1) * stride for length, stride in zip(self.shape, self.strides, strict=True))
        return last + 1 if all(self.shape) else 0


class GuardedCopy(Buffer):
    """The memory that holds a copy of one argument, with the same strides."""

    def __init__(self, library: NumPyLibrary, layout: Layout) -> None:
        skipped = layout.misalignment // library.size_of(layout.dtype)
        super().__init__(library, (skipped + layout.extent,), layout.dtype)
        self._library, self.layout, self._flat = library, layout, self.array[skipped:]
        self._view = library.strided(self._flat, layout.shape, layout.strides)
        self._is_contiguous = library.is_contiguous(self._view)

    def fill(self, original: Array) -> Array:
        """Copies the values in, and returns a view of them that no earlier call has had."""
        if self._is_contiguous:
            self._library.assign(self._view, original)
        else:
            self._library.assign(self._flat, self._span(original))
        return self._library.new_view(self._view)

    def equals(self, original: Array) -> Flag:
        # As bytes, since NaN does not equal itself.
        byte = self._library.module.uint8
        return self._library.are_equal(self._flat.view(byte), self._span(original).view(byte))

    def _span(self, original: Array) -> Array:
        return self._library.strided(original, (len(self._flat),), (1,))


class Arguments:
    """The arguments of one cell's calls. The function gets copies, and the originals are kept to check against."""

    def __init__(self, inputs: Function | None, params: Mapping[str, Any], on_gpu: bool, seed: int) -> None:
        self._inputs, self._params, self._on_gpu = inputs, params, on_gpu
        self._keywords = Keywords(inputs) if inputs else None
        self._draws_on_gpu = on_gpu and "torch" in sys.modules
        # By the name of the leaf. One array that is passed twice has one copy, under both names.
        self._copies: dict[str, GuardedCopy] = {}
        self._given: list[Any] = []
        self.has_varied = False
        seed_generators(seed, on_gpu)
        drawn = self._call_inputs(seed)
        self.library = library_for((leaf for _, leaf in named_leaves(drawn)), on_gpu)
        self.originals = [map_leaves(self.library.to_device, each) for each in drawn]

    def draw(self, seed: int) -> None:
        before = [] if self.has_varied else [*named_leaves(self.originals)]
        self.originals = []
        seed_generators(seed, self._on_gpu, self.library)
        self.originals = [map_leaves(self.library.to_device, each) for each in self._call_inputs(seed)]
        pairs = zip(before, named_leaves(self.originals), strict=False)
        self.has_varied = self.has_varied or any(self._differ(old, new) for (_, old), (_, new) in pairs)

    def copies(self) -> list[Any]:
        """The arguments to call a function with. Each use overwrites those of the last."""
        made: dict[int, tuple[GuardedCopy, Array]] = {}
        names, earlier, self._copies = (name for name, _ in named_leaves(self.originals)), self._copies, {}

        def copied(leaf: Any) -> Any:
            name = next(names)
            if not self.library.is_own(leaf):
                return _unguarded_copy(leaf)
            if id(leaf) not in made:
                layout, guarded = self._layout_of(leaf), earlier.pop(name, None)
                if not guarded or guarded.layout != layout or guarded in self._copies.values():
                    guarded = GuardedCopy(self.library, layout)
                made[id(leaf)] = guarded, guarded.fill(leaf)
            self._copies[name], array = made[id(leaf)]
            return array.requires_grad_() if getattr(leaf, "requires_grad", False) else array

        self._given = [map_leaves(copied, argument) for argument in self.originals]
        return self._given

    def widened(self, real: Any, complex_: Any) -> list[Any]:
        """Copies of the arguments in which the floating-point arrays have these types."""

        def widen(leaf: Any) -> Any:
            if not self._is_of_the_library(leaf):
                return _unguarded_copy(leaf)
            dtype = {"f": real, "c": complex_}.get(self.library.kind_of(leaf.dtype), leaf.dtype)
            wide = self.library.cast(leaf, dtype)
            wide = self.library.copy(wide) if dtype == leaf.dtype else wide
            return wide.requires_grad_() if getattr(leaf, "requires_grad", False) else wide

        return [map_leaves(widen, argument) for argument in self.originals]

    def float_types(self) -> list[Any]:
        types = (leaf.dtype for _, leaf in named_leaves(self.originals) if self._is_of_the_library(leaf))
        return [dtype for dtype in types if self.library.kind_of(dtype) in "fc"]

    def layouts(self) -> list[Layout]:
        return [guarded.layout for guarded in self._copies.values()]

    def hold(self, array: Array) -> bool:
        """Whether the array is a view of one of the copies."""
        return any(guarded.holds(array) for guarded in self._copies.values())

    def broken_rule(self, mutates: Collection[int]) -> str | None:
        """How the last call wrote where it must not, or None."""
        kept = {f"wrote outside the memory of {name}": each.has_intact_guards() for name, each in self._copies.items()}
        writable = {name for name, _ in named_leaves(self.originals, mutates)}
        aliased = [guarded for name, guarded in self._copies.items() if name in writable]
        given = dict(named_leaves(self._given))
        for name, original in named_leaves(self.originals):
            if name in writable or (own := self._copies.get(name)) in aliased:
                continue
            kept[f"changed an input, {name}. If it works in place, list that position in `mutates`"] = (
                own.equals(original) if own else not (is_numeric(original) and self._differ(original, given.get(name)))
            )
        return None if all_of(kept.values()) else next(fault for fault, is_kept in kept.items() if not is_kept)

    def release(self) -> None:
        self.originals, self._given, self._copies = [], [], {}

    def _call_inputs(self, seed: int) -> list[Any]:
        if not (self._inputs and self._keywords):
            return []
        keywords = self._keywords.values({"seed": seed, **self._params})
        if self._draws_on_gpu:
            # Drawing on the CPU and copying can take a thousand times as long as the call.
            with suppress(RuntimeError, TypeError, AssertionError), sys.modules["torch"].device("cuda"):
                return _as_arguments(self._inputs(**keywords))
            # It needs the CPU, as for `.numpy()` or a generator of its own.
            self._draws_on_gpu = False
            seed_generators(seed, self._on_gpu)
        with blaming("the inputs function"):
            return _as_arguments(self._inputs(**keywords))

    def _is_of_the_library(self, leaf: Any) -> bool:
        return self.library.is_own(leaf) or (self.library.is_array(leaf) and hasattr(leaf, "to"))

    def _layout_of(self, array: Array) -> Layout:
        misalignment = self.library.address(array) % _ALIGNMENT
        return Layout(tuple(array.shape), self.library.strides(array), array.dtype, misalignment)

    def _differ(self, one: Any, other: Any) -> bool:
        if one is other:
            return False
        if self.library.is_own(one) and self.library.is_own(other):
            return one.shape != other.shape or not self.library.are_equal(one.reshape(-1), other.reshape(-1))
        return not (is_numeric(one) or isinstance(one, str)) or bool(one != other)


def named_leaves(arguments: list[Any], positions: Collection[int] | None = None) -> Iterator[tuple[str, Any]]:
    """The leaves of all arguments, or of those at these positions."""
    for position, argument in enumerate(arguments):
        if positions is None or position in positions:
            yield from leaves(argument, f"argument {position}")


def _unguarded_copy(leaf: Any) -> Any:
    """A copy of a list or of another kind of array, such as a sparse one. Any other object is shared."""
    if hasattr(leaf, "clone") and hasattr(leaf, "requires_grad"):
        return leaf.detach().clone().requires_grad_(leaf.requires_grad)
    return leaf.copy() if isinstance(leaf, list) or (hasattr(leaf, "copy") and hasattr(leaf, "shape")) else leaf


def _as_arguments(returned: Any) -> list[Any]:
    if isinstance(returned, list | tuple):
        return [*returned]
    if hasattr(returned, "shape"):
        return [returned]
    raise CannotMeasure(f"the inputs function must return a tuple or a list, and not {type(returned).__name__}")
