"""The harness's reader of .smtx and Matrix Market files."""

import bz2
import gzip
import lzma
import subprocess

import numpy
import pytest

from kernelsweep.harness import INCLUDE_FOLDER
from kernelsweep.harness.python.arrays import NumPy
from kernelsweep.harness.python.cell import Cell
from projects import PROGRAMS

pytestmark = pytest.mark.xdist_group("matrix_files")

MARKET = "%%MatrixMarket matrix coordinate"


@pytest.fixture(scope="module")
def load(tmp_path_factory):
    folder = tmp_path_factory.mktemp("matrices")
    options = ["-std=c++17", "-Wall", "-Werror", f"-I{INCLUDE_FOLDER}"]
    subprocess.run(["c++", *options, PROGRAMS / "print_matrix.cpp", "-o", folder / "print"], check=True)

    def load(text):
        (folder / "matrix").write_bytes(text.encode() if isinstance(text, str) else text)
        return subprocess.run(["./print", "matrix"], cwd=folder, capture_output=True, text=True)

    return load


@pytest.mark.parametrize(
    ("text", "loaded"),
    [
        ("3, 4, 3\n0 2 2 3 \n0 3 1 \n", "3x4 | 0 2 2 3 | 0 3 1 |"),
        ("2, 2, 0\n0 0 0 \n\n", "2x2 | 0 0 0 | |"),
        (f"{MARKET} real general\n% note\n\n2 3 3\n2 1 .5\n1 3 -1e1\n2 1 1", "2x3 | 0 1 2 | 2 0 | -10 1.5"),
        (f"{MARKET} pattern symmetric\n2 2 2\n1 1\n2 1\n", "2x2 | 0 2 3 | 0 1 0 |"),
        (f"{MARKET} INTEGER skew-symmetric\n2 2 1\n2 1 4\n", "2x2 | 0 1 2 | 1 0 | -4 4"),
    ],
)
def test_a_file_becomes_compressed_rows(load, text, loaded):
    assert load(text).stdout == loaded
    assert load("\ufeff" + text.replace("\n", "\r\n")).stdout == loaded


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "a row count"),
        ("2, 2, 2\n0 1 2\n0", "nothing on line 3"),
        ("2, 2, 2\n0 1 2\n0 2", "'2' on line 3 where a column index"),
        ("2, 2, 2\n0 2 1\n0 1", "a rising row offset"),
        ("1, 2, 1\n0 1\n0 1", "more entries"),
        (f"{MARKET} real general\n1 1 1\n0 1 1", "a row index"),
        (f"{MARKET} real general\n1 1 1\n1 1 1,5", "'1,5' on line 3 where a value"),
        (f"{MARKET} real general\n2 2 2\n1 1\n2 2 1", "a value"),
        (f"{MARKET} complex general\n1 1 1\n1 1 1 1", "not a real, integer or pattern"),
        (f"{MARKET} pattern general\n2 2 2\n1 1 2\n2 2 1", "has values, though its banner says pattern"),
        *(
            pytest.param(pack(b"1, 1, 0\n0 0\n"), f"is compressed. Unpack it first, with {tool}", id=tool)
            for pack, tool in ((gzip.compress, "gunzip"), (bz2.compress, "bunzip2"), (lzma.compress, "unxz"))
        ),
    ],
)
def test_a_bad_file_is_refused_with_the_cause(load, text, words):
    finished = load(text)
    assert (finished.returncode, finished.stdout) == (1, "")
    assert words in finished.stderr


def test_the_python_harness_refuses_a_compressed_file_too(tmp_path):
    (path := tmp_path / "matrix.smtx").write_bytes(gzip.compress(b"1, 1, 0\n0 0\n"))
    with pytest.raises(ValueError, match="Unpack it first"):
        Cell({"path": str(path)}, NumPy(numpy, on_gpu=False)).matrix()
