"""A `call` that is a class or has a backward pass, in PyTorch."""

import time
from functools import partial
from importlib import import_module
from statistics import median

import pytest

import function_runs
from kernelsweep.harness.functions.loading import CannotMeasure

pytestmark = pytest.mark.torch


@pytest.fixture
def torch():
    return import_module("torch")


@pytest.fixture(params=[pytest.param(False, id="cpu"), pytest.param(True, id="cuda", marks=pytest.mark.gpu)])
def reason(request):
    return partial(function_runs.reason_of, on_gpu=request.param)


def with_gradient(torch, gradient, pause=0.0):
    """x squared, with the backward pass given."""

    class Square(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            time.sleep(pause)
            ctx.save_for_backward(x)
            return x * x

        @staticmethod
        def backward(ctx, upstream):
            return gradient(*ctx.saved_tensors, upstream)

    return Square.apply


@pytest.mark.parametrize("backward", ["both", "only"])
def test_gradients_are_checked(torch, reason, backward):
    def of(call, stage="check"):
        return reason(call, lambda: [torch.randn(50, 60)], torch.square, backward=backward, stage=stage)

    assert of(with_gradient(torch, lambda x, upstream: 2 * x * upstream), "timing") is None
    # Fused kernels often write into the gradient that they are given.
    assert of(with_gradient(torch, lambda x, upstream: upstream.mul_(2 * x)), "timing") is None
    assert of(with_gradient(torch, lambda x, upstream: 2 * x)).startswith("gradient of argument 0 has")
    assert of(lambda x: x.detach() ** 2).startswith("gradient of argument 0 is missing")


def test_only_leaves_the_forward_pass_out_of_the_time(torch):
    call = with_gradient(torch, lambda x, upstream: 2 * x * upstream, pause=0.03)
    both, only = (
        function_runs.report_of(call, lambda: [torch.randn(9)], None, "timing", backward=passes)["time_ns"]
        for passes in ("both", "only")
    )
    assert median(only) < 30e6 <= min(both)


def test_only_marked_inputs_get_gradients_if_any_is_marked(torch, reason):
    def inputs(marks):
        return torch.randn(99, requires_grad=marks), torch.randn(99), torch.arange(99)

    settings = {"inputs": inputs, "reference": lambda x, y, i: x[i] * y, "backward": "both"}
    assert reason(lambda x, y, i: x * y.detach(), params={"marks": True}, **settings) is None
    assert "argument 1" in reason(lambda x, y, i: x * y.detach(), params={"marks": False}, **settings)


def test_a_backward_pass_through_an_argument_that_is_written(torch, reason):
    settings = {"inputs": lambda: [torch.randn(99)], "mutates": [0], "backward": "both"}
    assert reason(lambda x: x.add_(x), reference=lambda x: x.mul_(2), **settings) is None


def test_classes_are_built_under_one_seed_and_their_weights_gradients_are_checked(torch, reason):
    class Reference(torch.nn.Module):
        def __init__(self, width, slope):
            super().__init__()
            self.layer, self.norm, self.slope = torch.nn.Linear(width, 48, False), torch.nn.BatchNorm1d(48), slope

        def forward(self, x):
            return self.norm(self.layer(x)) * self.slope + self.norm.running_mean

    class Renamed(Reference):
        def __init__(self, width, slope):
            super().__init__(width, slope)
            self.first, self.second = self._modules.pop("layer"), self._modules.pop("norm")

        def forward(self, x):
            return self.second(x @ self.first.weight.T) * self.slope + self.second.running_mean

    class Frozen(Reference):
        def forward(self, x):
            hidden = x @ self.layer.weight.detach().T + 0 * self.layer.weight.sum()
            return self.norm(hidden) * self.slope + self.norm.running_mean

    settings = {"init": lambda width: [width], "params": {"width": 32, "slope": 0.5}, "backward": "both"}
    of = partial(reason, inputs=lambda width: [torch.randn(64, width)], reference=Reference, **settings)
    assert of(Renamed, stage="timing") is None
    assert of(Frozen).startswith("gradient of layer.weight has")


def test_bfloat16_is_right_against_itself_and_against_float32_but_not_where_float16_is_due(torch, reason):
    def eager(x):
        return torch.softmax(x * torch.rsqrt(x.square().mean(-1, keepdim=True)), -1) * x

    def of(call, dtype):
        return reason(call, lambda: [torch.randn(64, 256).to(dtype)], eager, backward="both", stage="timing")

    assert of(eager, torch.bfloat16) is None
    assert of(lambda x: eager(x.float()).to(x.dtype), torch.bfloat16) is None
    assert of(lambda x: eager(x.bfloat16()).to(x.dtype), torch.float16)
    assert of(lambda x: eager(x.to(torch.float8_e4m3fn).to(x.dtype)), torch.bfloat16)


@pytest.mark.parametrize("dtype", ["bfloat16", "float16", "float32"])
def test_fused_attention_is_right_against_a_reference_that_rounds_only_once(torch, reason, dtype):
    def reference(q, k, v):
        scores = q.float() @ k.float().mT / 8
        masked = scores.masked_fill(torch.ones_like(scores).triu(1) > 0, -torch.inf)
        return (masked.softmax(-1) @ v.float()).to(q.dtype)

    def of(seed, **options):
        call = partial(torch.nn.functional.scaled_dot_product_attention, is_causal=True, **options)
        settings = {"backward": "both", "params": {"harness_seed": seed}}
        return reason(call, lambda: [*torch.randn(3, 2, 2, 128, 64).to(getattr(torch, dtype))], reference, **settings)

    assert [of(seed) for seed in range(5)] == [None] * 5
    assert of(0, scale=0.13)


def test_a_pass_under_a_tolerance_that_flipped_gates_have_widened_is_flagged(torch):
    def layer(x, w, b):
        return (x @ w + b).relu()

    def scaled_gradient(x, w, b):
        return layer(x, w.detach() + (w - w.detach()) * 1.1, b)

    def inputs():
        return [torch.randn(shape).bfloat16() for shape in ((1024, 64), (64, 64), 64)]

    assert function_runs.report_of(layer, inputs, layer, backward="both") == {"status": "ok"}
    assert function_runs.report_of(scaled_gradient, inputs, layer, backward="both") != {"status": "ok"}


def test_functions_and_modules_both_run_without_autograd_and_sparse_arguments_are_copied(torch, reason):
    def doubling(matrix, x):
        assert not torch.is_grad_enabled()
        matrix._values().mul_(2)
        return matrix @ x

    assert reason(doubling, lambda: [torch.randn(9, 9).to_sparse(), torch.randn(9, 4)], lambda a, x: a @ x)


def test_a_result_that_computes_when_it_is_read_is_wrong(torch, reason):
    def lazy(x):
        class Lazy(torch.Tensor):
            @classmethod
            def __torch_function__(cls, function, _types, args=(), kwargs=None):
                return function(*(x * 2 if isinstance(each, Lazy) else each for each in args), **(kwargs or {}))

        return torch.zeros_like(x).as_subclass(Lazy)

    assert reason(lazy, lambda: [torch.randn(99)], lambda x: x * 2)


def test_inputs_that_need_the_cpu_are_moved_to_the_device(torch, reason):
    def inputs(seed):
        return [torch.from_numpy(torch.randn(99, generator=torch.Generator().manual_seed(seed)).numpy())]

    def call(x):
        assert x.is_cuda == reason.keywords["on_gpu"]
        return x + x

    assert reason(call, inputs, lambda x: x * 2) is None


def test_a_backward_pass_needs_something_to_differentiate(torch):
    with pytest.raises(CannotMeasure, match="there is no backward pass"):
        function_runs.report_of(torch.neg, lambda: [torch.arange(9)], torch.neg, backward="both")
