"""One interface to the array operations that the harness needs from PyTorch, CuPy or NumPy.

It imports none of them: the user passes in the module.
"""

import os
from collections.abc import Iterable, Iterator
from functools import cached_property, reduce
from operator import and_
from types import ModuleType
from typing import Any

from kernelsweep.harness.python.cuda import reset_persisting_l2

Array = Any
# A bool, or a boolean scalar that is still on the device. Reading the latter waits for the device.
Flag = Any

# glibc's _SC_LEVEL2_CACHE_SIZE, for which Python has no name.
_HOST_L2 = 191
# No random value is nearer to 0, by which a reference might divide. float16 can hold it.
_SMALLEST = 2**-24
# SplitMix64 of the index. CuPy's own generators take longer to seed than most kernels run.
_DRAW_IN_CUDA = f"""
    unsigned long long bits = seed + (i + 1) * 0x9e3779b97f4a7c15ull;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9ull;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111ebull;
    const double drawn = ((bits ^ bits >> 31) >> 11) / 4503599627370496.0 - 1;
    value = T(fabs(drawn) < {_SMALLEST} ? {_SMALLEST} : drawn);
"""


def all_of(flags: Iterable[Flag]) -> Flag:
    """Like `all`, but without waiting for the device, which takes milliseconds while other processes use it."""
    return reduce(and_, [*flags] or [True])


class NumPy:
    """The array operations for NumPy, and the base class of those for the other libraries."""

    def __init__(self, module: ModuleType, on_gpu: bool) -> None:
        self.module: Any = module
        self.on_gpu = on_gpu

    def raw(self, size: int) -> Array:
        """A new array of `size` zero bytes."""
        return self.module.zeros(size, dtype=self.module.uint8)

    def alias(self, array: Array, is_tracked: bool) -> Array:
        """The array to write through. A library that counts an array's changes sees these only if `is_tracked`."""
        return array

    def copy(self, array: Array) -> Array:
        return array.copy()

    def adopt(self, array: Any) -> Array:
        """The values as an array of this library, on the kernel's device."""
        return self.module.asarray(array)

    def is_array(self, value: object) -> bool:
        return isinstance(value, self.module.ndarray) or _is_of_numpy(value)

    def plain(self, array: Array) -> Array:
        """The array as the library's base class, since a subclass could put off its work until it is read."""
        array = self.adopt(array)
        # CuPy's asarray keeps a subclass.
        return (
            array if type(array) is self.module.ndarray else self.module.ndarray.view(array, type=self.module.ndarray)
        )

    def is_contiguous(self, array: Array) -> bool:
        return bool(array.flags.c_contiguous)

    def as_double(self, array: Array) -> Array:
        return self.adopt(array).astype(self.module.float64)

    def chunks(self, length: int) -> Iterator[slice]:
        """Slices that cover a flat array, each short enough that a few copies of it in float64 cost little memory."""
        step = 1 << (24 if self.on_gpu else 18)
        return (slice(start, start + step) for start in range(0, length, step))

    def are_equal(self, one: Array, other: Array) -> Flag:
        """Whether two flat arrays of one length have the same values."""
        return all_of((one[part] == other[part]).all() for part in self.chunks(len(one)))

    def size_of(self, dtype: Any) -> int:
        return int(self.module.dtype(dtype).itemsize)

    def kind_of(self, dtype: Any) -> str:
        """The kind of a dtype: `f` for floating point, `c` for complex, and another letter otherwise."""
        return str(self.module.dtype(dtype).kind)

    def draw(self, array: Array, seed: int) -> None:
        """Fills a contiguous array with seeded random values in [-1, 1).

        The check's values must not change between releases, or a kernel near its tolerance could stop passing.
        """
        values, flat = self._uniform(array.shape, seed).reshape(-1), array.reshape(-1)
        for part in self.chunks(len(flat)):
            scaled = values[part] * 2 - 1
            flat[part] = self.module.where(abs(scaled) < _SMALLEST, _SMALLEST, scaled)

    def draw_quickly(self, array: Array, seed: int) -> None:
        """Fills the array like `draw`, but may use a faster generator, for the many calls of a measurement."""
        self.draw(array, seed)

    def _uniform(self, shape: tuple[int, ...], seed: int) -> Array:
        return self.module.random.default_rng(seed).random(shape)

    def poison(self, array: Array) -> None:
        """Overwrites a result with NaN, or for other types than floats with values that differ from it."""
        array[...] = float("nan") if self.kind_of(array.dtype) == "f" else array == 0

    def address(self, array: Array) -> int:
        return int(array.__array_interface__["data"][0])

    def flush_l2(self) -> None:
        """Flushes the L2 cache by reading twice its size.

        Writing would leave dirty lines for the measured kernel to write back.
        """
        if self.on_gpu:
            reset_persisting_l2()
        self._lines.max()
        self.synchronize()

    def synchronize(self) -> None:
        """Waits for the whole device, including work on side streams."""

    def push_range(self, name: str) -> None:
        pass

    def pop_range(self) -> None:
        pass

    def _l2_bytes(self) -> int:
        return max(0, os.sysconf(_HOST_L2)) or 2 << 20

    @cached_property
    def _lines(self) -> Array:
        # Written once, since untouched host pages are all one page.
        return self.raw(2 * self._l2_bytes()).view(self.module.int32) + 1


class CuPy(NumPy):
    """The array operations for CuPy."""

    def draw_quickly(self, array: Array, seed: int) -> None:
        self._draw(seed, array)

    @cached_property
    def _draw(self) -> Any:
        return self.module.ElementwiseKernel("uint64 seed", "T value", _DRAW_IN_CUDA, "kernelsweep_draw")

    def address(self, array: Array) -> int:
        return int(array.data.ptr)

    def synchronize(self) -> None:
        self.module.cuda.runtime.deviceSynchronize()

    def push_range(self, name: str) -> None:
        self.module.cuda.nvtx.RangePush(name)

    def pop_range(self) -> None:
        self.module.cuda.nvtx.RangePop()

    def _l2_bytes(self) -> int:
        return int(self.module.cuda.Device().attributes["L2CacheSize"])


class Torch(NumPy):
    """The array operations for PyTorch, on the GPU or the CPU."""

    @property
    def _device(self) -> str:
        return "cuda" if self.on_gpu else "cpu"

    def raw(self, size: int) -> Array:
        return self.module.zeros(size, dtype=self.module.uint8, device=self._device)

    def alias(self, array: Array, is_tracked: bool) -> Array:
        return array.detach() if is_tracked else array.data

    def copy(self, array: Array) -> Array:
        return array.clone()

    def adopt(self, array: Any) -> Array:
        return self.module.as_tensor(array, device=self._device).detach()

    def is_array(self, value: object) -> bool:
        return isinstance(value, self.module.Tensor) or _is_of_numpy(value)

    def plain(self, array: Array) -> Array:
        tensor = self.module.Tensor
        is_of_a_subclass = isinstance(array, tensor) and type(array) is not tensor
        return self.adopt(tensor.as_subclass(array, tensor) if is_of_a_subclass else array)

    def is_contiguous(self, array: Array) -> bool:
        return bool(array.is_contiguous())

    def as_double(self, array: Array) -> Array:
        return self.adopt(array).double()

    def size_of(self, dtype: Any) -> int:
        return int(dtype.itemsize)

    def kind_of(self, dtype: Any) -> str:
        return "f" if dtype.is_floating_point else "c" if dtype.is_complex else "i"

    def _uniform(self, shape: tuple[int, ...], seed: int) -> Array:
        generator = self.module.Generator(self._device).manual_seed(seed)
        return self.module.rand(shape, generator=generator, device=self._device)

    def poison(self, array: Array) -> None:
        with self.module.inference_mode():
            super().poison(array.detach())

    def address(self, array: Array) -> int:
        return int(array.data_ptr())

    def synchronize(self) -> None:
        if self.on_gpu:
            self.module.cuda.synchronize()

    def push_range(self, name: str) -> None:
        if self.on_gpu:
            self.module.cuda.nvtx.range_push(name)

    def pop_range(self) -> None:
        if self.on_gpu:
            self.module.cuda.nvtx.range_pop()

    def _l2_bytes(self) -> int:
        if not self.on_gpu:
            return super()._l2_bytes()
        return int(self.module.cuda.get_device_properties(self.module.cuda.current_device()).L2_cache_size)


def _is_of_numpy(value: object) -> bool:
    return type(value).__module__ == "numpy" and hasattr(value, "shape")


def arrays_of(module: ModuleType, device: str | None) -> NumPy:
    """The array operations for this module. `device` is the kernel's, if kernelsweep started the program."""
    name = getattr(module, "__name__", None)
    if name not in ("torch", "cupy", "numpy"):
        raise TypeError("pass the module whose arrays the kernel takes: harness.run(set_up, torch), cupy or numpy")
    if (name, device) in (("numpy", "cuda"), ("cupy", "cpu")):
        raise ValueError(f"{name} has no arrays on the device {device}. Change the kernel's `device`")
    return {"torch": Torch, "cupy": CuPy, "numpy": NumPy}[name](module, name != "numpy" and device != "cpu")
