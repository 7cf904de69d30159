"""Registers, shared memory and spills are those of the kernels that ran."""

import pytest

from kernelsweep.backends.nvidia.nvcc import RESOURCES
from kernelsweep.readers.kernel_names import kernel_digest
from kernelsweep.results.cell_results import CellResults
from kernelsweep.results.kernel_resources import resource_columns
from kernelsweep.results.latest_results import Provenance, Result


def compiled(symbol, registers, spills=0, arch="sm_90"):
    resources = dict.fromkeys(RESOURCES, 0) | {"registers": registers, "spill_store_bytes": spills}
    return {"function": symbol, "arch": arch, **resources}


BUILD = [
    compiled("_Z4fillPf", 16),
    compiled("_Z4gemmILi8EEvPf", 64),
    compiled("_Z4gemmILi16EEvPf", 64, spills=400),
    compiled("_Z4gemmILi8EEvPf", 200, spills=8, arch="sm_80"),
]


def resources(region_kernel=None, **stages):
    on_h100 = Provenance(origin={"gpu_arch": "sm_90"})
    results = {stage: Result("ok", metrics=metrics, provenance=on_h100) for stage, metrics in stages.items()}
    cell = CellResults(
        {"region_kernel": region_kernel}, {"build": Result("ok", metrics={"compiled": BUILD}), **results}
    )
    found = resource_columns(cell)
    return found.get("registers"), found.get("spill_store_bytes")


def profile(*launched):
    return {"launched": [(name, {"registers": registers}) for name, registers in launched]}


def traced(*names):
    return {"kernels": [*map(kernel_digest, names)]}


@pytest.mark.parametrize(
    ("stages", "expected"),
    [
        ({"profile": profile(("void gemm<8>(float *)", 64))}, (64, 0)),
        ({"profile": profile(("void gemm<(int)16>(float *)", 64), ("fill(float *)", 16))}, (64, 400)),
        ({"profile": profile(("sm90_xmma_gemm", 254))}, (254, None)),
        ({"profile": profile(("fill(float *)", 16), ("sm90_xmma_gemm", 254))}, (254, None)),
        ({"profile": profile(("void gemm<T1>(float *)", 64))}, (64, None)),
        ({"profile": profile(("void gemm<T1>(float *)", 64)), "trace": traced("void gemm<16>(float*)")}, (64, 400)),
        ({"timing": traced("fill(float*)")}, (16, 0)),
        ({"timing": traced("void gemm<8>(float*)")}, (64, 0)),
        ({"timing": traced("sm90_xmma_gemm")}, (None, None)),
        ({"timing": traced()}, (None, None)),
        ({"timing": {}}, (None, None)),
        ({"timing": {}, "region_kernel": "gemm"}, (64, None)),
        ({"region_kernel": "^fill"}, (16, 0)),
        ({}, (200, 400)),
    ],
)
def test_a_resource_is_of_the_kernels_that_ran_or_unknown(stages, expected):
    assert resources(**stages) == expected
