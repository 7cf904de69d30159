"""What measuring a function needs from NumPy, CuPy and PyTorch, beyond the harness's array operations."""

import random
import sys
import tracemalloc
from collections.abc import Callable, Iterable
from contextlib import suppress
from importlib import import_module
from typing import Any

from kernelsweep.harness.functions.loading import CannotMeasure
from kernelsweep.harness.python.arrays import Array, CuPy, NumPy, Torch
from kernelsweep.harness.python.buffers import POISON

# Freeing less is not worth the time that it takes to allocate it again.
_WORTH_FREEING_BYTES = 1 << 30


class NumPyLibrary(NumPy):
    """The operations for NumPy, and the base class of those for the other libraries."""

    def is_own(self, value: object) -> bool:
        """Whether the value is an array that can be copied between guard bands."""
        return type(value) is self.module.ndarray and not value.dtype.hasobject  # type: ignore[attr-defined]

    def to_device(self, value: Any) -> Any:
        """An argument as the function is to get it."""
        if self.is_own(value) and any(stride < 0 or stride % value.itemsize for stride in value.strides):
            return value.copy()
        return value

    def strides(self, array: Array) -> tuple[int, ...]:
        """The array's strides, in elements."""
        return tuple(stride // array.itemsize for stride in array.strides)

    def strided(self, array: Array, shape: tuple[int, ...], strides: tuple[int, ...]) -> Array:
        """A view of the memory that starts where the array does."""
        return self.module.lib.stride_tricks.as_strided(array, shape, [stride * array.itemsize for stride in strides])

    def new_view(self, array: Array) -> Array:
        return array.view()

    def assign(self, array: Array, values: Array) -> None:
        array[...] = values

    def cast(self, array: Array, dtype: Any) -> Array:
        return array.astype(dtype)

    def from_numbers(self, numbers: Any) -> Array:
        return self.module.asarray(numbers)

    def poison_free_memory(self, sizes: Iterable[int]) -> None:
        """Leaves NaN in the memory that arrays of these sizes are likely to get next."""
        blocks = [self._filled(size) for size in sizes]
        blocks.clear()

    def _filled(self, size: int) -> Array:
        return self.module.full(size, POISON[0], self.module.uint8)

    def peak_bytes(self, call: Callable[[], Any]) -> tuple[Any, int | None]:
        """Makes a call, and returns its result and the most memory that it had allocated at once."""
        tracemalloc.start()
        try:
            return call(), tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    def free_cached_memory(self) -> None:
        """Gives the allocator's unused memory back to the device, for the other processes."""


class CuPyLibrary(NumPyLibrary, CuPy):
    """The operations for CuPy."""

    def to_device(self, value: Any) -> Any:
        is_on_host = type(value) is sys.modules["numpy"].ndarray
        return super().to_device(self.module.asarray(value) if is_on_host else value)

    def peak_bytes(self, call: Callable[[], Any]) -> tuple[Any, int | None]:
        totals = [0]

        class Counter(self.module.cuda.MemoryHook):  # type: ignore[name-defined,misc]
            def malloc_postprocess(self, mem_size: int, **_: object) -> None:
                totals.append(totals[-1] + mem_size)

            def free_postprocess(self, mem_size: int, **_: object) -> None:
                totals.append(totals[-1] - mem_size)

        with Counter():
            return call(), max(totals)

    def free_cached_memory(self) -> None:
        if (pool := self.module.get_default_memory_pool()).free_bytes() > _WORTH_FREEING_BYTES:
            pool.free_all_blocks()


class TorchLibrary(Torch, NumPyLibrary):
    """The operations for PyTorch, on the GPU or the CPU."""

    def is_own(self, value: Any) -> bool:
        torch = self.module
        is_plain = type(value) in (torch.Tensor, torch.nn.Parameter)
        return is_plain and value.layout == torch.strided and not (value.is_quantized or value.is_nested)

    def to_device(self, value: Any) -> Any:
        if not isinstance(value, self.module.Tensor):
            return value
        return value.resolve_conj() if value.is_cuda == self.on_gpu else value.to(self._device)

    def strides(self, array: Array) -> tuple[int, ...]:
        return tuple(array.stride())

    def strided(self, array: Array, shape: tuple[int, ...], strides: tuple[int, ...]) -> Array:
        return array.as_strided(shape, strides).detach()

    def new_view(self, array: Array) -> Array:
        return array.detach()

    def assign(self, array: Array, values: Array) -> None:
        array.copy_(values.detach() if values.requires_grad else values)

    def cast(self, array: Array, dtype: Any) -> Array:
        return array.detach().to(dtype)

    def plain(self, array: Array) -> Array:
        array = super().plain(array)
        return array if array.layout == self.module.strided else array.to_dense()

    def from_numbers(self, numbers: Any) -> Array:
        guessed = self.adopt(numbers).dtype
        # It would round Python's floats to float32.
        wide = {"f": self.module.float64, "c": self.module.complex128}.get(self.kind_of(guessed), guessed)
        return self.module.tensor(numbers, dtype=wide, device=self._device)

    def _filled(self, size: int) -> Array:
        return self.module.full((size,), POISON[0], dtype=self.module.uint8, device=self._device)

    def peak_bytes(self, call: Callable[[], Any]) -> tuple[Any, int | None]:
        if not self.on_gpu:
            return call(), None
        self.module.cuda.reset_peak_memory_stats()
        before, result = self._memory("allocated_bytes", "current"), call()
        return result, self._memory("allocated_bytes", "peak") - before

    def free_cached_memory(self) -> None:
        if self.on_gpu and self._memory("reserved_bytes", "current") > _WORTH_FREEING_BYTES:
            self.module.cuda.empty_cache()

    def _memory(self, kind: str, statistic: str) -> int:
        # `memory_allocated` and its like flatten and sort every statistic, which takes longer than most calls.
        return int(self.module.cuda.memory_stats_as_nested_dict()[kind]["all"][statistic])


_LIBRARIES = {"torch": TorchLibrary, "cupy": CuPyLibrary, "numpy": NumPyLibrary}
_in_use: dict[tuple[str, bool], NumPyLibrary] = {}


def library_for(values: Iterable[Any], on_gpu: bool) -> NumPyLibrary:
    """The library of these arguments' arrays, or if there are none, the one that has been imported."""
    used = {kind.__module__.partition(".")[0] for value in values for kind in type(value).__mro__} & _LIBRARIES.keys()
    able = ["torch", "cupy"] if on_gpu else ["torch", "numpy"]
    imported = [name for name in (["cupy"] if used and on_gpu else able) if name in sys.modules]
    if name := next((name for name in (*filter(used.__contains__, able), *imported)), None):
        return _library(name, on_gpu)
    if on_gpu:
        raise CannotMeasure(
            "the functions use neither PyTorch nor CuPy, and so have no arrays on a GPU. Use device cpu"
        )
    with suppress(ImportError):
        return _library("numpy", on_gpu)
    raise CannotMeasure(f"{sys.executable} has neither NumPy nor PyTorch. Install one, or name another `python`")


def _library(name: str, on_gpu: bool) -> NumPyLibrary:
    if (name, on_gpu) not in _in_use:
        _in_use[name, on_gpu] = _LIBRARIES[name](import_module(name), on_gpu)
    return _in_use[name, on_gpu]


def free_cached_memory() -> None:
    for library in _in_use.values():
        library.free_cached_memory()


def seed_generators(seed: int, on_gpu: bool, library: NumPyLibrary | None = None) -> None:
    """Seeds the global random generators of Python and of the libraries that are imported."""
    random.seed(seed)
    if numpy := sys.modules.get("numpy"):
        numpy.random.seed(seed % 2**32)
    if torch := sys.modules.get("torch"):
        # torch.manual_seed also walks the stack for each kind of accelerator that is not in use.
        torch.default_generator.manual_seed(seed)
        if on_gpu and not isinstance(library, CuPyLibrary) and torch.version.cuda:
            torch.cuda.manual_seed(seed)
    if on_gpu and not isinstance(library, TorchLibrary) and (cupy := sys.modules.get("cupy")):
        cupy.random.seed(seed)
