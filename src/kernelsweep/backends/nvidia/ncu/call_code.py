"""The machine code and the hottest source lines of one call, in the form that a profile's record stores."""

import base64
import hashlib
import zlib
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from kernelsweep.backends.nvidia.ncu.launches import Launch
from kernelsweep.backends.nvidia.ncu.source_page import Place

_MAX_LISTINGS, _MAX_LINES, _MAX_SOURCE_LENGTH = 8, 16, 200


def code_evidence(launches: Sequence[Launch], weights: Sequence[float], project: str) -> dict[str, Any]:
    """The record's fields for these launches, each of which counts `weights` times. Empty if one has no code."""
    if not all(launch.code for launch in launches):
        return {}
    kernels, lines = defaultdict[tuple[str, str], float](float), defaultdict[tuple[str, Place], Counter[str]](Counter)
    times = [(launch.duration_ns or 0) * weight for launch, weight in zip(launches, weights, strict=True)]
    total = sum(times)
    for launch, time in zip(launches, times, strict=True):
        assert launch.code
        kernels[launch.kernel, launch.code.listing] += time
        for place, stalls in launch.code.lines.items():
            # ncu chooses a sampling interval for each launch, so counts of two launches cannot be added.
            scale = 100 * time / total / launch.code.samples
            lines[launch.kernel, place].update({stall: count * scale for stall, count in stalls.items()})
    longest = sorted(kernels, key=kernels.__getitem__, reverse=True)
    hottest = sorted(lines.items(), key=lambda item: -item[1].total())[:_MAX_LINES]
    return {
        "code": [
            [name, _digest(listing), _packed(listing) if rank < _MAX_LISTINGS else None]
            for rank, (name, listing) in enumerate(longest)
        ],
        "source_lines": [
            [
                *(name, place.file.rpartition(f"{project}/")[2], place.line, place.source[:_MAX_SOURCE_LENGTH]),
                {stall: round(share, 3) for stall, share in stalls.most_common()},
            ]
            for (name, place), stalls in hottest
        ],
    }


def digest_of_call(code: Sequence[Sequence[str]]) -> str | None:
    """One digest for the machine code of all of a call's kernels, whatever they are named."""
    return _digest(" ".join(sorted({digest for _, digest, _ in code}))) if code else None


def unpacked(listing: str) -> str:
    return zlib.decompress(base64.b64decode(listing)).decode()


@lru_cache(maxsize=64)
def _packed(listing: str) -> str:
    return base64.b64encode(zlib.compress(listing.encode())).decode()


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:12]
