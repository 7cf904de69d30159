"""One cell as its set-up sees it, and how it is checked or measured."""

import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

from kernelsweep.harness.python.arrays import Array, NumPy
from kernelsweep.harness.python.buffers import Buffer, Input, Output, RandomInput
from kernelsweep.harness.python.expected import Expected, Reference

if TYPE_CHECKING:
    from kernelsweep.formats.matrices import Matrix

Report = dict[str, Any]
Shape = int | Sequence[int]


class Unsupported(BaseException):
    """Not an Exception, so that a set-up's own `except` does not swallow it."""


class Cell:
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
        """1e6 in the config arrives as a float, and a file name's attribute as text."""
        value = self[name]
        number = value if isinstance(value, int) else float(value)
        if number != int(number):
            raise ValueError(f"'{name}' is {value!r}, which is not a whole number")
        return int(number)

    @property
    def path(self) -> Path:
        if not self._request.get("path"):
            raise LookupError("the cell has no dataset file")
        return Path(self._request["path"])

    def matrix(self) -> "Matrix":
        from kernelsweep.formats.matrices import read_matrix
        from kernelsweep.formats.text import plain_text

        return read_matrix(plain_text(self.path.read_bytes()))

    def input(self, values: Any) -> Array:
        """A guarded copy of the values, where the kernel runs."""
        values = self._arrays.adopt(values)
        if not self._arrays.is_contiguous(values):
            raise ValueError(
                "input() would change this array's strides. Give it a contiguous one, and take views of that"
            )
        copy = self._keep(Input(self._arrays, tuple(values.shape), values.dtype))
        copy[...] = values
        return copy

    def random_input(self, shape: Shape, dtype: Any) -> Array:
        """Seeded values in [-1, 1). The check draws them again, so the set-up may derive only views from them."""
        return self._keep(RandomInput(self._arrays, _as_tuple(shape), dtype, seed=len(self._buffers)))

    def output(
        self,
        shape: Shape,
        dtype: Any,
        reference: Reference,
        tolerance: float | None = None,
        magnitudes: Reference | None = None,
    ) -> Array:
        """An array that every launch must write in full. The reference runs in the check only."""
        expected = Expected(self._arrays, reference, tolerance, magnitudes)
        return self._keep(Output(self._arrays, _as_tuple(shape), dtype, expected))

    def unsupported(self, reason: str) -> NoReturn:
        raise Unsupported(reason)

    def measure(
        self,
        launch: Callable[[], Any],
        reference: Reference | None = None,
        tolerance: float | None = None,
        magnitudes: Reference | None = None,
    ) -> None:
        """Checks or measures the launch, whichever the stage asks for. `reference` is for an array that it returns."""
        if self.report:
            raise RuntimeError("measure() may be called only once for a cell")
        expected = None if reference is None else Expected(self._arrays, reference, tolerance, magnitudes)
        self.report = self._check(launch, expected) if self._request["stage"] == "check" else self._repeat(launch)

    def _keep(self, buffer: Buffer) -> Array:
        self._buffers.append(buffer)
        return buffer.array

    def _check(self, launch: Callable[[], Any], expected: Expected | None) -> Report:
        if not expected and not any(isinstance(buffer, Output) for buffer in self._buffers):
            raise RuntimeError("nothing to check: the set-up has no output(), and gives measure() no reference")
        # Inputs first, since the references read them.
        ordered = sorted(self._buffers, key=lambda buffer: isinstance(buffer, Output))
        # The second launch, on other inputs, exposes a kernel that remembers its result or leans on its tuning trials.
        for turn in range(2):
            for buffer in ordered:
                buffer.prepare(turn)
            if expected:
                expected.work_out()
            self._arrays.synchronize()
            result = launch()
            self._arrays.synchronize()
            fault = next(filter(None, (buffer.fault() for buffer in ordered)), None)
            if fault := fault or (self._fault_in(result, expected) if expected else None):
                return {"status": "wrong", "reason": fault + " (second launch, on new inputs)" * turn}
            del result
        return {"status": "ok"}

    def _fault_in(self, result: Any, expected: Expected) -> str | None:
        if not self._arrays.is_array(result):
            raise TypeError(
                f"measure() has a reference, so the launch must return one array, not {type(result).__name__}"
            )
        fault = expected.mismatch(result)
        # The next result may get the same memory from the allocator, and must not find the answer in it.
        if len(result.shape) and self._arrays.is_contiguous(result) and not any(b.holds(result) for b in self._buffers):
            self._arrays.poison(result)
        return fault

    def _repeat(self, launch: Callable[[], Any]) -> Report:
        arrays, is_warm = self._arrays, self.params.get("harness_warm_cache") in (True, "true")
        # ncu replays each launch itself, so one call is enough.
        calls = 1 if self._request["stage"] == "profile" else self._setting("harness_calls", 20)
        arrays.synchronize()
        for _ in range(self._setting("harness_warm_ups", 3)):
            launch()
        times = []
        for _ in range(calls):
            arrays.synchronize()
            if not is_warm:
                arrays.flush_l2()
            arrays.push_range(self._request["id"])
            start = time.perf_counter_ns()
            launch()
            times.append(time.perf_counter_ns() - start)
            arrays.pop_range()
        arrays.synchronize()
        report = {"status": "ok", "cache": "warm" if is_warm else "cold", "calls": calls}
        # On a GPU this is only the time to enqueue. CUPTI times the work.
        return report if arrays.on_gpu else report | {"time_ns": times}

    def _setting(self, name: str, default: int) -> int:
        return self.integer(name) if name in self else default


def _as_tuple(shape: Shape) -> tuple[int, ...]:
    return tuple(shape) if isinstance(shape, Sequence) else (shape,)
