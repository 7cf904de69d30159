"""The difference in machine code between two arms: instruction counts by kind, and a diff of their listings."""

import difflib
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import zip_longest
from typing import NamedTuple

from kernelsweep.readers.kernel_names import function_name

# The first that matches an opcode decides.
_KINDS = {
    "Tensor core": r"\w*MMA|WARPGROUP\w*|UTC\w+|LDTM|STTM",
    "Atomic": r"ATOM[GS]?|RED(G|AS)?|SUATOM|SURED",
    "Asynchronous copy": r"LDGSTS|LDGDEPBAR|UTMA\w+|UBLK\w+|STAS",
    "Global load": r"LDG?|TEX\w*|TLD4?|SULD",
    "Global store": r"STG?|SUST",
    "Shared load": r"LDSM?",
    "Shared store": r"STSM?",
    "Local load or store": r"LDL|STL",
    "Constant load": r"U?LDCU?",
    "Conversion": r"U?[FI]2[FI](P|2)?|FRND",
    "Special function": r"MUFU",
    "Barrier or fence": r"BAR|MEMBAR|FENCE|ERRBAR|DEPBAR|SYNCS|UCGABAR\w*|ARRIVES|CCTL\w*",
    "Shuffle or vote": r"SHFL|VOTEU?|MATCH|C?REDUX|ELECT",
    "Control flow": r"BRA|BRXU?|JM[PX]U?|CALL|RET|EXIT|BSSY|BSYNC|BREAK|BMOV|WARPSYNC|YIELD|NANOSLEEP|BPT",
    "FP64": r"D(ADD|MUL|FMA|SETP)",
    "FP16": r"H(ADD|MUL|FMA|SETP?|MNMX)2\w*",
    "FP32": r"F(ADD|MUL|FMA|SETP?|SEL|MNMX|CHK|SWZADD)\w*",
    "Move": r"U?MOV\w*|C?S2U?R|R2UR|U?P2U?R|U?R2U?P|U?SEL|U?PRMT",
    "Integer or logic": r"U?(V?I[A-Z]\w*|LEA|P?LOP\w*|SH[FLR]|POPC|FLO|BREV|BMSK|SGXT)|VABSDIFF4?",
}
_OPCODE = re.compile(r"(?:@\S+ )?(\w*)")
_OTHER = "Other"
# difflib is quadratic on text as repetitive as unrolled code.
_MAX_DIFFED_LINES = 4000


class KernelListing(NamedTuple):
    """One kernel of an arm. `listing` is None for all but an arm's longest kernels."""

    name: str
    digest: str
    listing: str | None


@dataclass
class CodeDifference:
    """The kernels of an arm and of the one that it is compared with, each with the longest first."""

    own: Sequence[KernelListing]
    other: Sequence[KernelListing]

    @property
    def is_identical(self) -> bool:
        return {kernel.digest for kernel in self.own} == {kernel.digest for kernel in self.other}

    @property
    def is_partial(self) -> bool:
        """Whether the counts and the listing leave out some short kernels."""
        return any(kernel.listing is None for kernel in (*self.own, *self.other))

    @cached_property
    def counts(self) -> list[tuple[str, int, int]]:
        """For each kind of instruction, how many the two arms' listings have. The largest difference comes first."""
        own, other = _count(self.own), _count(self.other)
        kinds = [kind for kind in (*_KINDS, _OTHER) if own[kind] or other[kind]]
        return sorted(((kind, own[kind], other[kind]) for kind in kinds), key=lambda row: -abs(row[1] - row[2]))

    @cached_property
    def listing(self) -> list[str]:
        """A unified diff from the other arm's code to this arm's."""
        lines: list[str] = []
        for own, other in self._pairs():
            new, old = ((kernel.listing or "").splitlines() if kernel else [] for kernel in (own, other))
            before, after = (function_name(kernel.name) if kernel else "(no kernel)" for kernel in (other, own))
            lines += difflib.unified_diff(old[:_MAX_DIFFED_LINES], new[:_MAX_DIFFED_LINES], before, after, lineterm="")
            if max(len(old), len(new)) > _MAX_DIFFED_LINES:
                lines.append(f"@@ only the first {_MAX_DIFFED_LINES:,} instructions are compared @@")
        return lines

    def _pairs(self) -> Iterator[tuple[KernelListing | None, KernelListing | None]]:
        """The kernels that differ, paired by name and otherwise by their rank in time."""
        shared = {kernel.digest for kernel in self.own} & {kernel.digest for kernel in self.other}
        own, other = ([k for k in side if k.listing and k.digest not in shared] for side in (self.own, self.other))
        for kernel in [*own]:
            if namesake := next((k for k in other if function_name(k.name) == function_name(kernel.name)), None):
                own.remove(kernel)
                other.remove(namesake)
                yield kernel, namesake
        yield from zip_longest(own, other)


def _count(kernels: Sequence[KernelListing]) -> Counter[str]:
    listings = {kernel.digest: kernel.listing or "" for kernel in kernels}.values()
    opcodes = Counter(found[1] for text in listings for line in text.splitlines() if (found := _OPCODE.match(line)))
    kinds = Counter[str]()
    for opcode, count in opcodes.items():
        kinds[next((kind for kind, pattern in _KINDS.items() if re.fullmatch(pattern, opcode)), _OTHER)] += count
    return kinds
