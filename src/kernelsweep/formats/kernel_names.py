"""The bare function name in a demangled kernel name, which is what ncu matches a region against."""

from functools import cache


@cache
def function_name(demangled: str) -> str:
    """`void ns::gemm<float, (int)4>(float*)` gives `gemm`."""
    outside_brackets, depth = [], 0
    for character in demangled:
        if character in "<([{":
            depth += 1
        elif character in ">)]}":
            depth = max(0, depth - 1)
        elif depth == 0:
            outside_brackets.append(character)
    words = "".join(outside_brackets).replace("::", " ").split()
    return words[-1] if words else demangled
