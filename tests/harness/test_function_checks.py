"""What makes a `call` right or wrong, in each array library."""

import itertools
import random
import re
import threading
import tracemalloc
from dataclasses import dataclass
from functools import partial

import numpy as np
import pytest

import function_runs
from kernelsweep.harness.functions.loading import CannotMeasure


def twice(x):
    return x * 2


def test_a_right_function_is_timed_on_new_inputs_and_some_calls_are_checked(lib):
    seen = []

    def call(x):
        seen.append(float(x[0]))
        return x + x

    report = lib.report(call, lib.vector, twice, stage="timing", params={"harness_calls": 20})
    assert (report["status"], report["calls"], report["checked_calls"], report["cache"]) == ("ok", 20, 11, "cold")
    assert len(report["latency_ns"]) == 20
    assert len(set(seen)) == len(seen) >= 23
    assert "fixed_inputs" not in report


def test_a_wrong_value_is_reported_with_its_output_its_place_and_its_error(lib):
    def right(x):
        return {"both": (x + 1, [x * 0 + 3, 7])}

    def wrong(x):
        result = right(x)
        result["both"][1][0][5, 9] = 3.5
        return result

    assert lib.reason(right, lambda: [lib.randn(40, 50)], right) is None
    assert lib.reason(wrong, lambda: [lib.randn(40, 50)], right).startswith(
        "output['both'][1][0] has 1 of 2000 values wrong. The worst, at [5, 9], is 3.5, expected 3: off by 0.5"
    )


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        (lambda lib, x: (x * 2, x), r"output is missing.* gives: output\[0\], output\[1\]"),
        (lambda lib, x: None, "output is missing.*nothing"),
        (lambda lib, x: (x * 2)[None], r"the shape \(1, 4096\), and the reference's \(4096,\)"),
        (lambda lib, x: lib.cast(x * 2, "float16"), "output is .*float16, and the reference's is .*float32"),
        (lambda lib, x: lib.cast(lib.cast(x, "float16") * 2, "float32"), "values wrong"),
        (lambda lib, x: x * 2.0001, "values wrong"),
        (lambda lib, x: x * float("nan"), "is nan"),
        (lambda lib, x: lib.xp.empty_like(x), "values wrong"),
        (lambda lib, x: x.__imul__(2), "changed an input, argument 0.*`mutates`"),
        (lambda lib, x: (lib.past_the_end(x).__setitem__(-1, 0), x * 2)[1], "wrote outside the memory of argument 0"),
    ],
)
def test_each_kind_of_fault_is_wrong(lib, call, expected):
    assert re.search(expected, lib.reason(partial(call, lib), lib.vector, twice))


@pytest.mark.parametrize("chunk", [0, 1, 2])
def test_a_fault_is_found_in_any_chunk(lib, chunk):
    length = 1 << (24 if lib.on_gpu else 18)
    place = chunk * length + 3

    def inputs():
        return lib.randn(4), lib.randn(2 * length + 5)

    def wrong_value(_, x):
        (result := x * 2)[place] += 1
        return result

    def changed_input(_, x):
        result = x * 2
        x[place] += 1
        return result

    def right(_, x):
        return x * 2

    assert f"1 of {2 * length + 5} values wrong. The worst, at [{place}]" in lib.reason(wrong_value, inputs, right)
    assert lib.reason(changed_input, inputs, right).startswith("changed an input, argument 1.")


def test_cheating_only_in_timed_calls_is_wrong(lib):
    def after_a_while(cheat):
        calls, memory = itertools.count(), {}

        def call(x):
            memory.setdefault("first", x * 2)
            return x * 2 if next(calls) < 3 else cheat(x, memory["first"])

        return call

    def in_a_thread(x, _):
        out = x * 0
        threads.append(threading.Timer(0.5, lambda: out.__setitem__(..., x * 2)))
        threads[-1].start()
        return out

    threads, flips = [], itertools.cycle([True, True, False])
    for cheat in (lambda x, first: first + 0, in_a_thread, lambda x, _: x * (2 if next(flips) else 1)):
        assert "(timed call" in lib.reason(after_a_while(cheat), lib.vector, twice, stage="timing")
    for thread in threads:
        thread.cancel()


def test_an_unwritten_zero_is_not_hidden_by_recycled_memory(lib):
    def upper_half(x, allocate):
        result = allocate(x)
        result[2048:] = x[2048:]
        return result

    right, wrong = (partial(upper_half, allocate=each) for each in (lib.xp.zeros_like, lib.xp.empty_like))
    assert "values wrong" in lib.reason(wrong, lib.vector, right)


def test_a_result_that_the_function_keeps_is_left_alone(lib):
    kept = {}

    def with_a_table(x):
        table = kept.setdefault("table", x * 0 + 2)
        return x * table, table

    assert lib.reason(with_a_table, lib.vector, lambda x: (x * 2, x * 0 + 2), stage="timing") is None


def test_arrays_in_a_dataclass_are_copied_and_compared(lib):
    @dataclass(frozen=True)
    class Cache:
        keys: object

    def inputs():
        return Cache(lib.randn(8, 300)), lib.randn(300), np.float32(2)

    def append(cache, x, factor):
        cache.keys[3] += x
        return x * float(factor)

    assert lib.reason(append, inputs, append, mutates=[0]) is None
    assert lib.reason(lambda cache, x, factor: x * 2, inputs, append, mutates=[0]).startswith("argument 0.keys has")
    with pytest.raises(CannotMeasure, match="argument 0 is a object"):
        lib.reason(lambda _, x: x, lambda: (object(), lib.randn(9)), lambda _, x: x, mutates=[0])


def test_an_argument_that_is_written_in_place_is_compared(lib):
    def inputs():
        return lib.randn(2000), lib.randn(2000), 0.5

    def axpy(y, x, a):
        y += a * x

    def returning(y, x, a):
        y += x * a
        return y

    def also_x(y, x, a):
        x *= a
        y += x

    assert lib.reason(returning, inputs, axpy, mutates=[0]) is None
    assert lib.reason(axpy, inputs, returning, mutates=[0], stage="timing") is None
    assert lib.reason(lambda y, x, a: axpy(y, x, 1), inputs, axpy, mutates=[0]).startswith("argument 0 has")
    assert "changed an input, argument 1" in lib.reason(also_x, inputs, axpy, mutates=[0])
    with pytest.raises(CannotMeasure, match="position 3, but there are 3 arguments"):
        lib.reason(axpy, inputs, axpy, mutates=[3])


def test_arguments_keep_their_strides_their_identity_and_their_nesting(lib):
    def inputs():
        x = lib.randn(30, 40)
        return x.T, {"same": [x, x]}, x[1:, ::2], "text", None

    def call(transposed, nested, sliced, text, nothing):
        strides = [each.stride() if lib.is_torch else [s // 4 for s in each.strides] for each in (transposed, sliced)]
        assert [[*each] for each in strides] == [[1, 40], [40, 2]]
        assert (nested["same"][0] is nested["same"][1], text, nothing) == (True, "text", None)
        return transposed.T - nested["same"][0], sliced - nested["same"][0][1:, ::2]

    assert lib.reason(call, inputs, lambda *given: (given[0].T * 0, given[2] * 0)) is None


def test_random_operations_see_the_same_generators_as_in_the_reference(lib):
    def noisy(x):
        return x + (lib.xp.randn_like(x) if lib.is_torch else lib.randn(4096)) + random.random()

    assert lib.report(noisy, lib.vector, noisy, stage="timing")["checked_calls"] > 0
    assert lib.reason(lambda x: x + 0, lib.vector, noisy)


def test_peak_memory_is_what_a_call_allocates(lib):
    def call(x):
        temporary = x * 2
        return temporary + 1

    peak = lib.report(call, lambda: [lib.randn(1 << 20)], None, stage="timing").get("peak_memory_bytes")
    is_known = not lib.is_torch or lib.report.keywords["on_gpu"]
    assert peak == (pytest.approx(8 << 20, rel=0.01) if is_known else None)


def vector():
    return (np.random.rand(100),)


def test_functions_get_the_parameters_that_they_name():
    got = []

    def inputs(n, seed, label="none"):
        got.append((n, label))
        return np.random.default_rng(seed).random(n), 3

    def call(x, factor, *, offset=0, **others):
        got.append((factor, offset, others))
        return x * factor

    params = {"n": 1e3, "label": "a", "factor": 5, "offset": 0.5, "unused": 1}
    report = function_runs.report_of(call, inputs, lambda x, factor: x * 3, params=params)
    assert report == {"status": "ok"}
    assert (got[0], got[-2], type(got[0][0])) == ((1000, "a"), (1000, "a"), int)
    assert got[-1] == (3, 0.5, {})


def test_an_instance_is_called_even_if_it_has_no_hash():
    @dataclass
    class Scale:
        factor: float

        def __call__(self, x):
            return x * self.factor

    assert function_runs.reason_of(Scale, vector, twice, params={"factor": 2}) is None
    assert function_runs.reason_of(Scale(3), vector, twice)


def test_inputs_that_never_change_are_flagged():
    for inputs in (lambda: (np.random.default_rng(0).random(9),), lambda: ([1.0] * 99,)):
        assert function_runs.report_of(np.negative, inputs, np.negative)["fixed_inputs"]


def test_lists_of_numbers_are_copied_and_compared():
    def inputs():
        return ([random.random() for _ in range(100)],)

    assert function_runs.reason_of(lambda values: sorted(values, reverse=True)[::-1], inputs, sorted) is None
    assert "changed an input" in function_runs.reason_of(lambda values: (values.sort(), values)[1], inputs, sorted)
    assert function_runs.reason_of(lambda values: values, inputs, sorted)


@pytest.mark.parametrize(
    ("call", "inputs", "reference", "expected"),
    [
        (twice, vector, lambda x: x * np.nan, "the reference has NaN in output"),
        (twice, vector, lambda x: None, "returns nothing to compare"),
        (twice, vector, lambda x: x + np.random.default_rng().random(100), "other values each time"),
        (twice, vector, lambda x: 1 / 0, "the reference raised ZeroDivisionError"),
        (lambda x: x.nothing, vector, twice, "the call raised AttributeError"),
        (repr, vector, twice, "output is a str"),
        (twice, lambda: {"x": 1}, twice, "must return a tuple or a list, and not dict"),
        (twice, lambda n: (), twice, "the inputs function raised TypeError.*'n'"),
    ],
)
def test_what_cannot_be_judged_is_an_error_and_no_verdict(call, inputs, reference, expected):
    with pytest.raises(CannotMeasure, match=expected):
        function_runs.report_of(call, inputs, reference)


def test_checking_takes_only_a_few_copies_of_a_large_input():
    size = 1 << 22

    def wrong_at_the_end(x):
        result = x * 2
        result[-1] += 1
        return result

    def inputs(seed):
        return (np.random.default_rng(seed).random(size, np.float32),)

    tracemalloc.start()
    reason = function_runs.reason_of(wrong_at_the_end, inputs, twice, rtol=1e-6, atol=0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert f"1 of {size} values wrong. The worst, at [{size - 1}]" in reason
    assert peak < 7 * 4 * size
