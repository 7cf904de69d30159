"""How far a `call` may be from its reference, in each array library."""

from functools import partial


def test_the_tolerance_follows_from_the_references_own_error(lib):
    def inputs():
        return lib.randn(64, 300, dtype="float16"), lib.randn(64, dtype="float16")

    def eager(x, scale):
        total = x[:, :40] * 0
        for start in range(260):
            total = total + x[:, start : start + 40]
        return total * scale[:, None]

    def in_float32(x, scale):
        return lib.cast(eager(lib.cast(x, "float32"), lib.cast(scale, "float32")), "float16")

    assert lib.reason(eager, inputs, eager) is None
    assert lib.reason(in_float32, inputs, eager) is None
    # Against a reference that rounds once, the same errors are too large.
    assert lib.reason(eager, inputs, lambda x, s: lib.cast(in_float32(x, s), x.dtype))
    assert lib.reason(lambda x, scale: eager(x, scale) * 1.03, inputs, eager)
    assert lib.reason(in_float32, inputs, eager, rtol=1e-3, atol=0)
    assert lib.reason(lambda x, scale: eager(x, scale) * 1.03, inputs, eager, rtol=0.04, atol=1e-3) is None


def test_a_sum_in_another_order_is_right_even_where_it_cancels(lib):
    for seed in range(20):
        settings = {"stage": "timing", "params": {"harness_seed": seed}}
        assert lib.reason(lambda x: float(x.cumsum(0)[-1]), lib.vector, lambda x: x.sum(), **settings) is None
    assert lib.reason(lambda x: x[1:].sum(), lib.vector, lambda x: x.sum())
    assert lib.reason(lambda x: float(lib.cast(x, "float16").sum()), lib.vector, lambda x: float(x.sum()))


def test_a_mask_of_huge_values_does_not_loosen_the_tolerance(lib):
    def masked(x, factor=1.0):
        return lib.xp.where(x < 1, -1e9, x * factor)

    assert lib.reason(partial(masked, factor=1.001), lib.vector, masked)


def test_a_reference_in_float64_does_not_set_the_type(lib):
    def exact(x):
        return lib.cast(x, "float64") / 3

    assert lib.reason(lambda x: x / 3, lib.vector, exact) is None
    assert "float16" in lib.reason(lambda x: lib.cast(x / 3, "float16"), lib.vector, exact)


def test_float64_and_integers_are_judged_strictly(lib):
    def doubles():
        return (lib.cast(lib.randn(4096), "float64") / 3,)

    assert lib.reason(lambda x: x * (1 / 3), doubles, lambda x: x / 3) is None
    assert lib.reason(lambda x: lib.cast(lib.cast(x / 3, "float32"), "float64"), doubles, lambda x: x / 3)

    def large(x, more=0):
        return lib.cast(x > 0, "int64") + (2**60 + more)

    assert lib.reason(large, lib.vector, large) is None
    assert "4096 of 4096 values wrong" in lib.reason(partial(large, more=1), lib.vector, large)


def test_a_result_that_is_exactly_zero_may_be_rounding_noise(lib):
    def centred_mean(x, error=0):
        return (x - x.mean(1)[:, None]).mean(1) + error

    def of(call):
        return lib.reason(call, lambda: [lib.randn(2000, 48)], centred_mean)

    assert of(lambda x: x.mean(1) - x.sum(1) * (1 / 48)) is None
    assert of(partial(centred_mean, error=1e-4))


def test_an_update_that_is_too_small_to_check_is_flagged(lib):
    def step(weights, rate):
        weights *= 1 - rate

    flags = [lib.report(step, lib.vector, step, mutates=[0], params={"rate": r}).get("weak_check") for r in (0.1, 1e-6)]
    assert flags == [None, True]
