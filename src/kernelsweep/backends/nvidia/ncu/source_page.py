"""Reads a report's pages for each launch's machine code, and the stall samples of its source lines."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from typing import NamedTuple

from kernelsweep.backends.nvidia.ncu.cause_counters import ENTRY_ADDRESSES, STALL_SAMPLES, counts_stalls
from kernelsweep.errors import UnusableOutput
from kernelsweep.readers.kernel_names import function_name

# Not a CSV reader, since a line of source may hold any quotes.
_SOURCE_LINE = re.compile(r'"([0-9]+)","(.*?)","-","-"(,"[^"]*")*')
_ADDRESS = re.compile(r"0x[0-9a-f]{9,}")
_TOOLKIT_HEADER = re.compile(r"/(cuda[^/]*|nvidia|targets)/(.*/)?include/|^/usr/include/")
_SAMPLES_AT = re.compile(r"(0x[0-9a-f]+): ([1-9][0-9,]*)")


class Place(NamedTuple):
    """A line of source code."""

    file: str
    line: int
    source: str


class KernelCode(NamedTuple):
    """One launch's machine code, and where in the source its warps were sampled."""

    # Without addresses and padding, so that equal code is equal text in any process.
    listing: str
    samples: int
    # By stall reason. Empty without -lineinfo.
    lines: dict[Place, Counter[str]]


Places = Mapping[tuple[str, str], Place]
# Each with its address.
Instructions = tuple[tuple[str, str], ...]


class Sampled(NamedTuple):
    """Where one launch's functions start, and its stall samples by address and reason."""

    entries: set[int]
    stalls: Mapping[str, Counter[str]]


class Function(NamedTuple):
    """A kernel or a device function on the page."""

    name: str
    instructions: Instructions


def read_places(page: Iterable[str]) -> Places:
    """The source line of each instruction, by function and address, from the view `cuda,sass`."""
    places: dict[tuple[str, str], Place] = {}
    file, function, place = "", "", None
    for text in map(str.rstrip, page):
        if text.startswith('"","","0x') and place:
            key = function, text[7 : text.index('"', 7)]
            # An inlined intrinsic is listed in its header too, which tells a user nothing.
            if key not in places or _TOOLKIT_HEADER.search(places[key].file):
                places[key] = place
        elif text.startswith('"File Path",'):
            file, place = _value_of(text), None
        elif text.startswith('"Function Name",'):
            function = function_name(_value_of(text))
        elif found := _SOURCE_LINE.fullmatch(text):
            place = Place(file, int(found[1]), found[2].strip())
    return places


def read_samples(page: Iterable[str]) -> list[Sampled]:
    """The stall samples of each launch, from the raw page with its metrics' instances."""
    # Not a CSV reader, since one field of a large kernel is past its limit.
    rows = [text.rstrip()[1:-1].split('","') for text in page if text.startswith('"')]
    launches = []
    for row in (row for row in rows if row[0].isdecimal()):
        # From the end, since the name of a range may hold any quotes.
        fields, stalls = dict(zip(rows[0][::-1], row[::-1], strict=False)), defaultdict[str, Counter[str]](Counter)
        for name in filter(counts_stalls, fields):
            for address, count in _SAMPLES_AT.findall(fields[name]):
                stalls[address][name.removeprefix(STALL_SAMPLES)] = int(count.replace(",", ""))
        entries = re.findall(r": ([0-9]+)", fields.get(ENTRY_ADDRESSES, "").replace(",", ""))
        launches.append(Sampled({*map(int, entries)}, dict(stalls)))
    return launches


def read_code(
    page: Iterable[str], kernels: Sequence[str], sampled: Sequence[Sampled], places: Places
) -> list[KernelCode]:
    """The code of each launch, from the view `sass`. `kernels` has the launches' names, in order."""
    names, listing, found = [*map(function_name, kernels)], cache(_listing), list[KernelCode]()
    listed = _kernels_with_their_callees(page, names)
    sampled = sampled if len(sampled) == len(names) else [Sampled(set(), {})] * len(names)
    for kernel, (entries, stalls) in zip(names, sampled, strict=True):
        # Not by position, since ncu prints some launches twice.
        fitting = [
            functions
            for functions in listed
            if functions[0].name == kernel and (not entries or int(functions[0].instructions[0][0], 16) in entries)
        ]
        if len(fitting) != 1:
            raise UnusableOutput(f"ncu lists {'several kernels named' if fitting else 'no machine code for'} {kernel}")
        lines = defaultdict[Place, Counter[str]](Counter)
        for name, instructions in fitting[0]:
            for address, _ in instructions:
                if address in stalls and (place := places.get((name, address))):
                    lines[place].update(stalls[address])
        text = "\n".join(listing(instructions) for _, instructions in fitting[0])
        found.append(KernelCode(text, sum(counts.total() for counts in stalls.values()), dict(lines)))
    return found


def _kernels_with_their_callees(page: Iterable[str], kernels: Sequence[str]) -> list[list[Function]]:
    """Each distinct kernel on the page, followed by the device functions that it calls."""
    listed: dict[Function, list[Function]] = {}
    functions: list[Function] = []
    for function in (function for function in _functions(page) if function.instructions):
        if function.name in kernels:
            functions = listed.setdefault(function, [function])
        elif function not in functions:
            functions.append(function)
    return [*listed.values()]


def _functions(page: Iterable[str]) -> Iterator[Function]:
    """Each function on the page, with its instructions."""
    function, columns, instructions = None, 0, list[tuple[str, str]]()
    for text in map(str.rstrip, page):
        if text.startswith('"0x'):
            if len(row := text[1:-1].split('","')) != columns:
                raise UnusableOutput("ncu's source page is cut off")
            instructions.append((row[0], row[1]))
        elif text.startswith('"Address",'):
            columns = text.count('","') + 1
        elif text.startswith(('"Kernel Name",', '"Function Name",')):
            if function is not None:
                yield Function(function, tuple(instructions))
            function, instructions = function_name(_value_of(text)), []
    if function is not None:
        yield Function(function, tuple(instructions))


def _value_of(text: str) -> str:
    return text.partition(",")[2].removesuffix(",")[1:-1]


def _listing(instructions: Instructions) -> str:
    first, last = int(instructions[0][0], 16), int(instructions[-1][0], 16)

    def relative(address: re.Match[str]) -> str:
        return hex(value - first) if first <= (value := int(address[0], 16)) <= last else "<address>"

    kept = [(address, " ".join(text.split())) for address, text in instructions]
    # The code ends with a branch to itself, and padding.
    while kept and kept[-1][1] in ("NOP", f"BRA {kept[-1][0]}"):
        kept.pop()
    return _ADDRESS.sub(relative, "\n".join(text for _, text in kept))
