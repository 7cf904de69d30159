"""Kernel names: the bare function name, which ncu matches a region against, and one form for every tool's spelling."""

import ctypes
import re
import zlib
from functools import cache

# Where ncu shortens a name, it drops the opening bracket of `<unnamed>`.
_UNNAMED = re.compile(r"\(anonymous namespace\)::|(?<!\w)<unnamed>::|\bunnamed>::")
_CAST = re.compile(r"\([\w: ]+\)(?=-?[0-9])")
_LITERALS = {"true": "1", "false": "0"}


@cache
def demangled(symbol: str) -> str:
    """The C++ name of a symbol, as the tracer writes it. Any other text is returned as it is."""
    library = ctypes.CDLL("libstdc++.so.6")
    demangle = library["__cxa_demangle"]
    demangle.restype = ctypes.c_char_p
    name: bytes | None = demangle(symbol.encode(errors="replace"), None, None, None) if symbol[:2] == "_Z" else None
    return name.decode(errors="replace") if name else symbol


@cache
def kernel_digest(name: str) -> str:
    """A short digest of a kernel's full name, as the tracer writes it."""
    return f"{zlib.crc32(name.encode(errors='replace')):08x}"


@cache
def template_arguments(name: str) -> str:
    """A kernel's template arguments, spelled the same whether ncu or the tracer wrote its name."""
    name = _CAST.sub("", _UNNAMED.sub("", name))
    start, depth = name.find(f"{function_name(name)}<"), 0
    for end in range(start, len(name)) if start >= 0 else ():
        depth += {"<": 1, ">": -1}.get(name[end], 0)
        if name[end] == ">" and not depth:
            arguments = re.sub(r"\w+::|(?<=[0-9])[uUlL]+\b", "", name[name.index("<", start) + 1 : end])
            return re.sub(r"\btrue\b|\bfalse\b|\s", lambda word: _LITERALS.get(word[0], ""), arguments)
    return ""


@cache
def function_name(demangled: str) -> str:
    """The name without return type, namespaces and arguments: `void ns::gemm<float, (int)4>(float*)` gives `gemm`."""
    if demangled.startswith("_Z") and (name := _name_in_mangled(demangled)):
        return name
    outside_brackets, depth = [], 0
    for character in _UNNAMED.sub("", demangled):
        if character in "<([{":
            depth += 1
        elif character in ">)]}":
            depth = max(0, depth - 1)
        elif depth == 0:
            outside_brackets.append(character)
    words = "".join(outside_brackets).replace("::", " ").split()
    return words[-1] if words else demangled


def _name_in_mangled(symbol: str) -> str:
    """The function name in a mangled symbol, as a program's own log may have it.

    Each part follows its length, and `N` opens a list of namespaces.
    """
    is_nested, name = symbol.startswith("_ZN"), ""
    rest = symbol[2 + is_nested :]
    while (is_nested or not name) and (length := re.match(r"L?([0-9]{1,4})", rest)):
        end = length.end() + int(length[1])
        name, rest = rest[length.end() : end], rest[end:]
    return name
