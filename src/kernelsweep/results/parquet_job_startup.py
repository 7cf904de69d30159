"""Shortens the start-up of the jobs that write Parquet."""

import sys


class _NoPandas:
    def find_spec(self, name: str, path: object, target: object = None) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name)


def hide_pandas() -> None:
    """Makes importing pandas fail in this process.

    pyarrow imports it only to see whether a list is a Series, which takes a quarter of a small job's time.
    """
    sys.meta_path.insert(0, _NoPandas())
