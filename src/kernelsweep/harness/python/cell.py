"""The API of a set-up function: a cell's parameters, its inputs and outputs, and `measure`."""

import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NoReturn

from kernelsweep.harness.python.arrays import Array, NumPy
from kernelsweep.harness.python.buffers import Buffer, CopiedInput, GeneratedInput, Input, Output, RandomInput
from kernelsweep.harness.python.matrices import COMPRESSED_SIGNATURES, Matrix, read_matrix
from kernelsweep.harness.python.measurement import Measurement
from kernelsweep.harness.python.output_check import Expected, Reference
from kernelsweep.harness.python.timed_calls import Report, whole_number

Shape = int | Sequence[int]


class Unsupported(BaseException):
    """Raised by `Cell.unsupported` to end a set-up whose kernel does not support the cell.

    It is not an Exception, so that a set-up's own `except` does not swallow it.
    """


class Cell:
    """One point of the sweep, as passed to a set-up function.

    The set-up reads its parameters, allocates inputs and outputs through it, and calls `measure` once.
    """

    def __init__(self, request: dict[str, Any], arrays: NumPy) -> None:
        self._request = request
        self._arrays = arrays
        self._buffers: list[Buffer] = []
        self.report: Report | None = None
        # The cell's free axes, variables and dataset attributes.
        self.params: dict[str, Any] = request.get("params") or {}

    def __getitem__(self, name: str) -> Any:
        if name not in self.params:
            raise LookupError(f"the cell has no axis, variable or attribute '{name}'. It has: {', '.join(self.params)}")
        return self.params[name]

    def __contains__(self, name: str) -> bool:
        return name in self.params

    def integer(self, name: str) -> int:
        """A parameter as an int, even if it was written as 1e6."""
        return whole_number(name, self[name])

    @property
    def path(self) -> Path:
        """The path of the dataset's file."""
        if not self._request.get("path"):
            raise LookupError("the cell has no dataset file")
        return Path(self._request["path"])

    def matrix(self) -> Matrix:
        """The dataset's file as a sparse matrix."""
        content = self.path.read_bytes()
        if content.startswith(COMPRESSED_SIGNATURES):
            raise ValueError("the matrix file is compressed. Unpack it first")
        return read_matrix(content.decode(json.detect_encoding(content), errors="replace"))

    def input(self, values: Any) -> Array:
        """An input that holds a copy of the values, on the kernel's device and between guard bands.

        `values` may be a function of a seed, which then makes new ones for every call.
        """
        if callable(values):
            return self._keep(GeneratedInput(self._arrays, values, seed=len(self._buffers)))
        return self._keep(CopiedInput(self._arrays, values))

    def random_input(self, shape: Shape, dtype: Any) -> Array:
        """An input of seeded random values in [-1, 1).

        Every call gets new ones, so the set-up may derive only views from them.
        """
        return self._keep(RandomInput(self._arrays, _as_tuple(shape), dtype, seed=len(self._buffers)))

    def output(
        self,
        shape: Shape,
        dtype: Any,
        reference: Reference,
        tolerance: float | None = None,
        magnitudes: Reference | None = None,
    ) -> Array:
        """An output array that every launch must write in full. The reference runs for each call that is compared."""
        expected = Expected(self._arrays, reference, tolerance, magnitudes, dtype)
        return self._keep(Output(self._arrays, _as_tuple(shape), dtype, expected))

    def unsupported(self, reason: str) -> NoReturn:
        """Ends the set-up, and reports the cell as unsupported for this reason."""
        raise Unsupported(reason)

    def measure(
        self,
        launch: Callable[[], Any],
        reference: Reference | None = None,
        tolerance: float | None = None,
        magnitudes: Reference | None = None,
        dtype: Any = None,
    ) -> None:
        """Checks or measures the launch, as the stage asks. The other arguments describe an array that it returns."""
        if self.report:
            raise RuntimeError("measure() may be called only once for a cell")
        types = [buffer.array.dtype for buffer in self._buffers if isinstance(buffer, Input)]
        returned = None if reference is None else Expected(self._arrays, reference, tolerance, magnitudes, dtype, types)
        self.report = Measurement(self._request, self._arrays, self._buffers, launch, returned).run()

    def _keep(self, buffer: Buffer) -> Array:
        self._buffers.append(buffer)
        return buffer.array


def _as_tuple(shape: Shape) -> tuple[int, ...]:
    return tuple(shape) if isinstance(shape, Sequence) else (shape,)
