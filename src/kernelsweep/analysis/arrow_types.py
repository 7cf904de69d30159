"""The kinds of value that the Parquet files hold."""

import pyarrow as pa

TEXT, WHOLE, REAL, FLAG = pa.string(), pa.int64(), pa.float64(), pa.bool_()


def storable(text: str | None) -> str | None:
    """A file name that is not UTF-8 arrives with surrogates, which Parquet refuses."""
    return text and text.encode(errors="replace").decode()
