"""The few things that the harness needs of PyTorch, CuPy or NumPy, behind one interface. It imports none of them."""

import os
from functools import cached_property
from types import ModuleType
from typing import Any

Array = Any

# glibc's _SC_LEVEL2_CACHE_SIZE, for which Python has no name.
_HOST_L2 = 191


class NumPy:
    def __init__(self, module: ModuleType, on_gpu: bool) -> None:
        self.module: Any = module
        self.on_gpu = on_gpu

    def raw(self, size: int) -> Array:
        return self.module.zeros(size, dtype=self.module.uint8)

    def copy(self, array: Array) -> Array:
        return array.copy()

    def adopt(self, array: Any) -> Array:
        return self.module.asarray(array)

    def is_array(self, value: object) -> bool:
        return hasattr(value, "shape") and hasattr(value, "dtype")

    def is_contiguous(self, array: Array) -> bool:
        return bool(array.flags.c_contiguous)

    def as_double(self, array: Array) -> Array:
        return self.adopt(array).astype(self.module.float64)

    def size_of(self, dtype: Any) -> int:
        return int(self.module.dtype(dtype).itemsize)

    def kind_of(self, dtype: Any) -> str:
        """`f` for floating point and `c` for complex."""
        return str(self.module.dtype(dtype).kind)

    def draw(self, array: Array, seed: int) -> None:
        array[...] = self.module.random.default_rng(seed).random(array.shape) * 2 - 1

    def poison(self, array: Array) -> None:
        array[...] = float("nan") if self.kind_of(array.dtype) == "f" else array == 0

    def address(self, array: Array) -> int:
        return int(array.__array_interface__["data"][0])

    def flush_l2(self) -> None:
        """Reads twice the cache's size. Writing would leave dirty lines for the measured kernel to write back."""
        self._lines.max()
        self.synchronize()

    def synchronize(self) -> None:
        """The whole device, so that work on a side stream is waited for too."""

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
    @property
    def _device(self) -> str:
        return "cuda" if self.on_gpu else "cpu"

    def raw(self, size: int) -> Array:
        return self.module.zeros(size, dtype=self.module.uint8, device=self._device)

    def copy(self, array: Array) -> Array:
        return array.clone()

    def adopt(self, array: Any) -> Array:
        return self.module.as_tensor(array, device=self._device).detach()

    def is_contiguous(self, array: Array) -> bool:
        return bool(array.is_contiguous())

    def as_double(self, array: Array) -> Array:
        return self.adopt(array).double()

    def size_of(self, dtype: Any) -> int:
        return int(dtype.itemsize)

    def kind_of(self, dtype: Any) -> str:
        return "f" if dtype.is_floating_point else "c" if dtype.is_complex else "i"

    def draw(self, array: Array, seed: int) -> None:
        generator = self.module.Generator(self._device).manual_seed(seed)
        array.detach().copy_(self.module.rand(array.shape, generator=generator, device=self._device) * 2 - 1)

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


def arrays_of(module: ModuleType, device: str | None) -> NumPy:
    """`device` is the kernel's, if kernelsweep started the program."""
    name = getattr(module, "__name__", None)
    if name not in ("torch", "cupy", "numpy"):
        raise TypeError("pass the module whose arrays the kernel takes: harness.run(set_up, torch), cupy or numpy")
    if (name, device) in (("numpy", "cuda"), ("cupy", "cpu")):
        raise ValueError(f"{name} has no arrays on the device {device}. Change the kernel's `device`")
    return {"torch": Torch, "cupy": CuPy, "numpy": NumPy}[name](module, name != "numpy" and device != "cpu")
