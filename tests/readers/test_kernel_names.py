"""Kernel names as the compiler, the tracer and ncu spell them."""

import pytest

from kernelsweep.readers.kernel_names import demangled, template_arguments


@pytest.mark.parametrize(
    ("symbol", "by_ncu", "arguments"),
    [
        ("_Z9transposeILb1EEvPKfPfi", "void transpose<1>(const float *, float *, int)", "1"),
        ("_Z4tileILj64ELi8EEvPf", "void tile<(unsigned int)64, (int)8>(float *)", "64,8"),
        ("_ZN2ns3sumINS_3BoxIfEEEEvPT_", "void sum<Box<float>>(T1 *)", "Box<float>"),
        ("_Z3addPf", "add(float *)", ""),
    ],
)
def test_both_spellings_have_the_same_template_arguments(symbol, by_ncu, arguments):
    assert template_arguments(demangled(symbol)) == template_arguments(by_ncu) == arguments


@pytest.mark.parametrize("name", ["f", "_Zbroken", "gemm(float*)"])
def test_what_is_no_cpp_symbol_stays_as_it_is(name):
    assert demangled(name) == name
