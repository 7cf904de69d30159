"""Reads sparse matrices from .smtx and Matrix Market files, detecting the format from the content."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import accumulate, pairwise

from kernelsweep.errors import UnusableOutput

# gzip, xz, zip, zstd and bzip2.
COMPRESSED_SIGNATURES = (b"\x1f\x8b", b"\xfd7zXZ", b"PK\3\4", b"\x28\xb5\x2f\xfd", b"BZh")

_BANNER = re.compile(r'\s*"?%+ *MatrixMarket', re.IGNORECASE)
_SMTX_START = re.compile(r'\s*("?[0-9]+"? *[,;\t ] *){2}"?[0-9]+[ ,;\t"]*(?:[\r\n]+[ "]*0\b|\s*\Z)')
_NUMBERS_IN_A_VALUE = {"pattern": 0, "integer": 1, "unsigned-integer": 1, "real": 1, "double": 1, "complex": 2}
_SYMMETRIES = ("general", "symmetric", "skew-symmetric", "hermitian")
_MOST_ROWS = 2**31 - 2


@dataclass
class Matrix:
    """A sparse matrix in compressed sparse row (CSR) form, with 0-based indices."""

    rows: int
    cols: int
    offsets: list[int]
    columns: list[int]
    # Empty where the file holds only a pattern.
    values: list[float | complex]
    stored_entries: int
    field: str = "pattern"
    symmetry: str = "general"

    @property
    def nnz(self) -> int:
        return len(self.columns)


def is_matrix(text: str) -> bool:
    return bool(_BANNER.match(text) or _SMTX_START.match(text))


def read_matrix(text: str) -> Matrix:
    return _matrix_market(text) if _BANNER.match(text) else _smtx(text)


def _smtx(text: str) -> Matrix:
    """Parses an .smtx file, which has three lines: "rows, cols, nnz", the row offsets, the column indices."""
    numbers = _whole_numbers(re.findall(r'[^\s,;"]+', text), "the .smtx file")
    if len(numbers) < 4:
        raise UnusableOutput("the .smtx file is cut off in its first lines")
    rows, cols, nnz = numbers[:3]
    offsets, columns = numbers[3 : rows + 4], numbers[rows + 4 :]
    if len(offsets) <= rows or len(columns) != nnz:
        problem = "has more numbers" if len(columns) > nnz else "is cut off: it has fewer numbers"
        raise UnusableOutput(f"the .smtx file {problem} than its {rows} rows and {nnz} entries need")
    if (offsets[0], offsets[-1]) != (0, nnz) or any(later < earlier for earlier, later in pairwise(offsets)):
        raise UnusableOutput(f"the .smtx file's row offsets do not rise from 0 to its {nnz} entries")
    if max(columns, default=-1) >= cols:
        raise UnusableOutput(f"the .smtx file has the column index {max(columns)}, but only {cols} columns")
    return Matrix(rows, cols, offsets, columns, [], nnz)


def _matrix_market(text: str) -> Matrix:
    banner, *lines = (line.strip(' \t"') for line in re.split(r"[\r\n]+", text.lstrip()))
    words = re.findall(r"[a-z-]+", banner.lower())[1:]
    what, layout, field, symmetry = words if len(words) == 4 else [""] * 4
    is_known = layout == "coordinate" or (layout == "array" and field != "pattern")
    if what != "matrix" or not is_known or field not in _NUMBERS_IN_A_VALUE or symmetry not in _SYMMETRIES:
        raise UnusableOutput(f"the Matrix Market banner names no kind of matrix that is known: {banner[:100]!r}")
    size, *entries = [found for line in lines if not line.startswith("%") and (found := _words(line))] or [[]]
    if len(size) != (3 if layout == "coordinate" else 2):
        raise UnusableOutput("the Matrix Market file is cut off, or has no line with its size")
    rows, cols, *declared = _whole_numbers(size, "the Matrix Market size")
    if rows > _MOST_ROWS or (symmetry != "general" and rows != cols):
        raise UnusableOutput(f"a {symmetry} matrix cannot have {rows} rows and {cols} columns")
    gap = int(symmetry == "skew-symmetric")
    expected = declared[0] if declared else rows * cols if symmetry == "general" else rows * (rows + 1 - 2 * gap) // 2
    if len(entries) != expected:
        problem = "has more" if len(entries) > expected else "is cut off: it has fewer"
        raise UnusableOutput(f"the Matrix Market file {problem} than the {expected} entries that it declares")
    if not declared:
        places = ((r, c) for c in range(cols) for r in range(0 if symmetry == "general" else c + gap, rows))
        entries = [[str(r + 1), str(c + 1), *value] for (r, c), value in zip(places, entries, strict=True)]
    matrix = Matrix(rows, cols, [], [], [], expected, field, symmetry)
    _compress(matrix, _by_place(matrix, entries))
    return matrix


def _by_place(matrix: Matrix, entries: Iterable[list[str]]) -> dict[tuple[int, int], float | complex]:
    """The values by row and column, mirrored if the matrix has a symmetry. Duplicate entries add up."""
    values: dict[tuple[int, int], float | complex] = {}
    for words in entries:
        where = f"the entry '{' '.join(words)[:60]}'"
        if len(words) > 2 + _NUMBERS_IN_A_VALUE[matrix.field]:
            raise UnusableOutput(f"{where} has more values than a {matrix.field} matrix takes. Correct the banner")
        if len(words) < 2 + _NUMBERS_IN_A_VALUE[matrix.field]:
            raise UnusableOutput(f"{where} is cut off, or is not that of a {matrix.field} matrix")
        row, column = (index - 1 for index in _whole_numbers(words[:2], where))
        if not (0 <= row < matrix.rows and 0 <= column < matrix.cols):
            raise UnusableOutput(f"{where} is outside the {matrix.rows} x {matrix.cols} matrix. Indices start at 1")
        try:
            parts = [float(word.replace(",", ".").lower().replace("d", "e")) for word in words[2:]]
        except ValueError:
            raise UnusableOutput(f"{where} has a value that is not a number") from None
        value = complex(*parts) if len(parts) == 2 else sum(parts)
        values[row, column] = values.get((row, column), 0.0) + value
        if matrix.symmetry != "general" and row != column:
            mirrored = {"symmetric": value, "skew-symmetric": -value, "hermitian": value.conjugate()}[matrix.symmetry]
            values[column, row] = values.get((column, row), 0.0) + mirrored
    return values


def _compress(matrix: Matrix, values: dict[tuple[int, int], float | complex]) -> None:
    counts, places = [0] * (matrix.rows + 1), sorted(values)
    for row, _ in places:
        counts[row + 1] += 1
    matrix.offsets, matrix.columns = [*accumulate(counts)], [column for _, column in places]
    matrix.values = [] if matrix.field == "pattern" else [values[place] for place in places]


def _words(line: str) -> list[str]:
    """Splits a line into fields. A comma is a decimal mark, unless nothing else divides the line."""
    words = [word for word in (each.strip(",") for each in re.findall(r'[^\s;"]+', line)) if word]
    return words[0].split(",") if len(words) == 1 and words[0].count(",") > 1 else words


def _whole_numbers(words: list[str], where: str) -> list[int]:
    if bad := next((word for word in words if not (word.isdecimal() and len(word) < 19)), None):
        raise UnusableOutput(f"{where} has {bad[:40]!r} where a whole number should be")
    return [*map(int, words)]
