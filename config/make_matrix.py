"""Writes a seeded square sparse matrix as .smtx: make_matrix.py SHAPE ROWS PER_ROW SEED OUT"""

import random
import sys
from itertools import accumulate
from pathlib import Path


def row_columns(shape: str, row: int, rows: int, per_row: int, draw: random.Random) -> list[int]:
    # Only random() is promised to give the same numbers in every version of Python.
    if shape == "banded":
        return sorted({(row + int((draw.random() - 0.5) * 4 * per_row)) % rows for _ in range(per_row)})
    if shape == "skewed":
        # Row lengths follow a power law with the same mean, as the degrees of a graph do.
        per_row = min(rows, round(per_row / 2 / (1 - draw.random()) ** 0.5))
    elif shape != "uniform":
        sys.exit(f"error: unknown shape '{shape}'. Use uniform, banded or skewed.")
    return sorted({int(draw.random() * rows) for _ in range(per_row)})


def main(shape: str, rows: int, per_row: int, seed: int, out: Path) -> None:
    draw = random.Random(seed)
    matrix = [row_columns(shape, row, rows, per_row, draw) for row in range(rows)]
    offsets = list(accumulate(map(len, matrix), initial=0))
    lines = [[f"{rows},", f"{rows},", offsets[-1]], offsets, [column for row in matrix for column in row]]
    out.write_text("".join(" ".join(map(str, line)) + "\n" for line in lines))


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]), int(sys.argv[4]), Path(sys.argv[5]))
