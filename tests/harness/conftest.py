from functools import partial
from importlib import import_module

import pytest

import function_runs


class Library:
    def __init__(self, name, on_gpu):
        self.xp, self.is_torch, self.on_gpu = import_module(name), name == "torch", on_gpu
        self.report = partial(function_runs.report_of, on_gpu=on_gpu)
        self.reason = partial(function_runs.reason_of, on_gpu=on_gpu)

    def randn(self, *shape, dtype="float32"):
        return self.cast(self.xp.randn(*shape) if self.is_torch else self.xp.random.randn(*shape), dtype)

    def cast(self, array, dtype):
        dtype = getattr(self.xp, dtype) if isinstance(dtype, str) else dtype
        return array.to(dtype) if self.is_torch else array.astype(dtype)

    def vector(self):
        return (self.randn(4096),)

    def past_the_end(self, x):
        return x.as_strided((len(x) + 1,), (1,)) if self.is_torch else self.xp.lib.stride_tricks.as_strided(x, (4097,))


@pytest.fixture(
    params=[
        pytest.param(("numpy", False), id="numpy"),
        pytest.param(("torch", False), id="torch", marks=pytest.mark.torch),
        pytest.param(("torch", True), id="torch-cuda", marks=[pytest.mark.torch, pytest.mark.gpu]),
        pytest.param(("cupy", True), id="cupy", marks=pytest.mark.gpu),
    ]
)
def lib(request):
    return Library(*request.param)
