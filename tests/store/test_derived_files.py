"""Derived files are tied to all the code that derives them."""

import shutil

import pytest

from kernelsweep.store.output_freshness import code_checksum
from projects import REPOSITORY


@pytest.mark.parametrize(
    ("edited", "counts"),
    [
        ("results/write_parquet_tables.py", True),
        ("backends/nvidia/ncu/call_metrics.py", True),
        ("harness/python/matrices.py", True),
        ("present/report/page.css", True),
        ("results/a/new/folder.py", True),
        ("results/__pycache__/stale.py", False),
    ],
)
def test_the_checksum_of_the_code_covers_every_sub_folder(tmp_path, edited, counts):
    copy = shutil.copytree(REPOSITORY / "src/kernelsweep", tmp_path / "package")
    (copy / edited).parent.mkdir(parents=True, exist_ok=True)
    with (copy / edited).open("a") as file:
        file.write("\n# edited\n")
    assert (code_checksum(copy) != code_checksum()) == counts
