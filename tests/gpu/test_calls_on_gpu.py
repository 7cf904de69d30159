"""`call` kernels on the GPU: all stages, the backward pass, autotuning and CuPy."""

import json
from importlib.util import find_spec

import pytest

from projects import Project

pytestmark = [
    pytest.mark.gpu,
    pytest.mark.xdist_group("gpu"),
    pytest.mark.skipif(not all(map(find_spec, ("torch", "triton", "cupy"))), reason="needs PyTorch, Triton and CuPy"),
]


def test_the_backward_pass_is_in_every_stage_and_the_harness_in_none(tmp_path):
    project = Project(tmp_path, with_gpu=True)
    project.write(
        "f.py",
        """
        import torch
        def inputs(): return [torch.randn(1 << 20)]
        def triple(x): return x * 3
        """,
    )
    project.configure("""
        defaults: {inputs: f.py:inputs, reference: f.py:triple, profile: {metrics: []}, timing: {repeats: 2}}
        kernels: {k: {call: f.py:triple}}
        experiments:
          e: {matrix: {kernel: k, passes: {both: {backward: true}, backward: {backward: only}}}}
    """)
    project.run()
    columns = ("reason", "timer", "ncu_launches", "trace_launches", "peak_memory_bytes")
    both, backward = project.table()
    assert [[row[name] for name in columns] for row in (both, backward)] == [
        [None, "cupti", 2, 2, 8 << 20],
        [None, "cupti", 1, 1, 8 << 20],
    ]
    assert 1.4 < both["time_ns"] / backward["time_ns"] < 2.6
    assert both["latency_ns"] > both["time_ns"]


def test_an_autotuner_runs_once_and_cupy_is_forked_too(tmp_path):
    project = Project(tmp_path, with_gpu=True)
    project.write(
        "tuned.py",
        """
        import json, os, torch, triton, triton.language as tl
        from triton.runtime import Autotuner

        def logged(self, *arguments, _bench=Autotuner._bench, **keywords):
            print(json.dumps(os.getpid()), file=open(os.environ["STARTS"], "a"))
            return _bench(self, *arguments, **keywords)

        Autotuner._bench = logged

        @triton.autotune([triton.Config({"BLOCK": block}) for block in (256, 1024)], key=["n"])
        @triton.jit
        def kernel(x, out, n, BLOCK: tl.constexpr):
            places = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
            tl.store(out + places, tl.load(x + places) * 2)

        def inputs(): return [torch.randn(1 << 20)]
        def twice(x): return x * 2
        def tuned(x):
            kernel[lambda meta: (len(x) // meta["BLOCK"],)](x, out := torch.empty_like(x), len(x))
            return out
        """,
    )
    project.write(
        "in_cupy.py",
        """
        import cupy, numpy
        def inputs(): return [numpy.random.rand(1 << 16)]
        def twice(x): return cupy.multiply(x, 2)
        """,
    )
    project.configure("""
        defaults: {timing: {repeats: 3}}
        kernels:
          tuned: {call: tuned.py:tuned, inputs: tuned.py:inputs, reference: tuned.py:twice}
          in_cupy: {call: in_cupy.py:twice, inputs: in_cupy.py:inputs, reference: in_cupy.py:twice}
        experiments:
          e: {matrix: {kernel: [tuned, in_cupy]}, stages: [check, timing, trace]}
    """)
    tunings = project.run()
    assert [(row["reason"], row["trace_launches"]) for row in project.table()] == [(None, 1), (None, 1)]
    assert [*tunings.values()] == [2]
    assert "cupy" in json.loads(project.row(kernel="in_cupy")["tools"])
