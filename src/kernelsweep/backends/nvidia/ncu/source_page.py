"""Reads ncu's source page: each launch's machine code, and the stall samples of its source lines."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from kernelsweep.backends.nvidia.ncu.cause_counters import STALL_HEADINGS
from kernelsweep.errors import UnusableOutput
from kernelsweep.readers.kernel_names import function_name

# Not a CSV reader, since a line of source may hold any quotes.
_SOURCE_LINE = re.compile(r'"([0-9]+)","(.*?)","-","-"(,"[^"]*")*')
_ADDRESS = re.compile(r"0x[0-9a-f]{9,}")
_TOOLKIT_HEADER = re.compile(r"/(cuda[^/]*|nvidia|targets)/(.*/)?include/|^/usr/include/")
_STALL_OF_HEADING = {f"stall_{heading}": name for name, heading in STALL_HEADINGS.items()}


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


def read_code(page: Iterable[str], kernels: Sequence[str], places: Places) -> list[KernelCode]:
    """The code of each launch, from the view `sass`. `kernels` has the launches' names, in order."""
    launches: list[KernelCode] = []
    listings: dict[tuple[tuple[str, str], ...], str] = {}
    for function, headings, rows in _functions(page):
        instructions = tuple((row[0], row[1]) for row in rows)
        if instructions not in listings:
            listings[instructions] = _listing(instructions)
        code = KernelCode(listings[instructions], *_samples(function, headings, rows, places))
        if len(launches) < len(kernels) and function == function_name(kernels[len(launches)]):
            launches.append(code)
        elif launches:
            # A device function that the kernel calls.
            caller = launches.pop()
            lines = {place: caller.lines.get(place, Counter()) + own for place, own in code.lines.items()}
            launches.append(
                KernelCode(f"{caller.listing}\n{code.listing}", caller.samples + code.samples, caller.lines | lines)
            )
    listed = next((number for number, code in enumerate(launches) if not code.listing), len(launches))
    if listed < len(kernels):
        raise UnusableOutput(f"ncu lists no machine code for {function_name(kernels[listed])}")
    return launches


def _functions(page: Iterable[str]) -> Iterator[tuple[str, list[str], list[list[str]]]]:
    """Each function on the page, with its table's headings and rows."""
    function, headings, rows = None, list[str](), list[list[str]]()
    for text in map(str.rstrip, page):
        if text.startswith('"0x'):
            rows.append(text[1:-1].split('","'))
        elif text.startswith('"Address",'):
            headings = text[1:-1].split('","')
        elif text.startswith(('"Kernel Name",', '"Function Name",')):
            if function is not None:
                yield function, headings, rows
            function, rows = function_name(_value_of(text)), []
    if function is not None:
        yield function, headings, rows


def _value_of(text: str) -> str:
    return text.partition(",")[2].removesuffix(",")[1:-1]


def _listing(instructions: Sequence[tuple[str, str]]) -> str:
    if not instructions:
        return ""
    first, last = int(instructions[0][0], 16), int(instructions[-1][0], 16)

    def relative(address: re.Match[str]) -> str:
        return hex(value - first) if first <= (value := int(address[0], 16)) <= last else "<address>"

    kept = [(address, " ".join(text.split())) for address, text in instructions]
    # The code ends with a branch to itself, and padding.
    while kept and kept[-1][1] in ("NOP", f"BRA {kept[-1][0]}"):
        kept.pop()
    return _ADDRESS.sub(relative, "\n".join(text for _, text in kept))


def _samples(
    function: str, headings: Sequence[str], rows: Sequence[Sequence[str]], places: Places
) -> tuple[int, dict[Place, Counter[str]]]:
    columns = [(at, _STALL_OF_HEADING[name]) for at, name in enumerate(headings) if name in _STALL_OF_HEADING]
    total, lines = 0, defaultdict[Place, Counter[str]](Counter)
    for row in rows:
        if len(row) != len(headings):
            raise UnusableOutput("ncu's source page is cut off")
        if stalls := {stall: int(row[at]) for at, stall in columns if row[at] != "0" and row[at].isdecimal()}:
            total += sum(stalls.values())
            if place := places.get((function, row[0])):
                lines[place].update(stalls)
    return total, dict(lines)
