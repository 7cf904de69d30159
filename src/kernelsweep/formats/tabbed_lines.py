"""Reads one field of many tab-separated lines at a time."""

from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np

from kernelsweep.formats.activity_columns import Array

_TAB, _LINE_FEED, _RETURN, _ZERO = b"\t\n\r0"
# Any 19 digits fit in 64 bits without a sign.
_MOST_DIGITS = 19


class TabbedLines:
    """`lines` are always numbers of lines, which must have the field that is asked for."""

    def __init__(self, text: bytes) -> None:
        self._text = text
        self._bytes = np.frombuffer(text if text.endswith(b"\n") else text + b"\n", np.uint8)
        self._ends = np.flatnonzero((self._bytes == _TAB) | (self._bytes == _LINE_FEED))
        self._starts = np.append(0, self._ends + 1)
        last = np.flatnonzero(self._bytes[self._ends] == _LINE_FEED)
        self._first = np.append(0, last + 1)
        self.field_counts = np.diff(self._first)
        while len(last := last[self._bytes[self._ends[last] - 1] == _RETURN]):
            self._ends[last] -= 1

    def line(self, number: int) -> str:
        start, end = self._starts[self._first[number : number + 2]]
        return self._text[start:end].decode(errors="replace")

    def first_words(self, words: Sequence[str]) -> Array:
        """For each line, which of the words its first field is, or -1."""
        starts, ends = self._bounds(np.arange(len(self.field_counts)), 0)
        found, widths = np.full(len(starts), -1, np.int8), ends - starts
        for number, word in enumerate(words):
            lines = np.flatnonzero(widths == len(word))
            for place, letter in enumerate(word.encode()):
                lines = lines[self._bytes[starts[lines] + place] == letter]
            found[lines] = number
        return found

    def numbers(self, lines: Array, field: int) -> Array:
        """Negative where the field is not the digits of a number below 2**63."""
        starts, ends = self._bounds(lines, field)
        widths = ends - starts
        values, highest = np.zeros(len(lines), np.uint64), np.zeros(len(lines), np.uint8)
        for place in range(min(widths.max(initial=0), _MOST_DIGITS), 0, -1):
            digits = self._bytes.take(ends - place) - np.uint8(_ZERO)
            digits *= widths >= place
            np.maximum(highest, digits, out=highest)
            values *= np.uint64(10)
            values += digits
        return np.where((highest <= 9) & (widths > 0) & (widths <= _MOST_DIGITS), values.view(np.int64), -1)

    def texts(self, lines: Array, field: int, number_of: Callable[[str], int]) -> Array:
        starts, ends = self._bounds(lines, field)
        texts = [self._text[start:end] for start, end in zip(starts.tolist(), ends.tolist(), strict=True)]
        numbers = {text: number_of(text.decode(errors="replace")) for text in dict.fromkeys(texts)}
        return np.fromiter(map(numbers.__getitem__, texts), np.int32, len(texts))

    def _bounds(self, lines: Array, field: int) -> tuple[Array, Array]:
        fields = self._first[lines] + field
        return self._starts[fields], self._ends[fields]


def whole_lines(chunks: Iterable[bytes]) -> Iterator[TabbedLines]:
    """A chunk may end anywhere."""
    unfinished: list[bytes] = []
    for chunk in chunks:
        if end := chunk.rfind(b"\n") + 1:
            yield TabbedLines(b"".join([*unfinished, chunk[:end]]))
            unfinished = []
        unfinished.append(chunk[end:])
    if any(unfinished):
        yield TabbedLines(b"".join(unfinished))
