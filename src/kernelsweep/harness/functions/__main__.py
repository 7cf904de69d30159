"""The command line of the program that a `call` runs: it loads the functions, and reports on each cell."""

import argparse
import atexit
import fcntl
import os
import sys
import traceback
from contextlib import suppress
from pathlib import Path
from typing import Any

from kernelsweep.harness import FORK_SERVER_SOURCE
from kernelsweep.harness.functions.loading import CannotMeasure, load, require_the_preloaded_libraries
from kernelsweep.harness.functions.measurement import FunctionMeasurement
from kernelsweep.harness.functions.passes import Subject
from kernelsweep.harness.functions.turns import announce_the_exit, end_turn, is_in_a_wave, wait_for_turn
from kernelsweep.harness.python.cuda import finish_trace
from kernelsweep.harness.python.protocol import DEVICE_VARIABLE, print_report, read_requests
from kernelsweep.harness.python.timed_calls import Report

_FUNCTIONS = ("call", "inputs", "reference", "init")
_CACHE_VARIABLES = ("TRITON_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR", "TORCH_EXTENSIONS_DIR")
# Beyond this, a cell's modules are built again for its turn, so that a batch of large ones fits in memory.
_KEPT_WEIGHTS_BYTES = 1 << 30

# A cell that has been compiled, or what stopped that, or None if it is still to be set up.
Prepared = FunctionMeasurement | Exception | None


def main() -> None:
    options = _parser().parse_args()
    if options.cache:
        _compile_into(Path(options.cache))
    sys.dont_write_bytecode = True
    # A script may parse its own arguments as it is imported.
    del sys.argv[1:]
    functions: dict[str, Any] = {role: load(*names) for role in _FUNCTIONS if (names := getattr(options, role))}
    subject = Subject(**functions, **{name: getattr(options, name) for name in ("mutates", "backward", "rtol", "atol")})
    if _is_a_fork():
        require_the_preloaded_libraries()
    requests = read_requests(options.cells)
    prepared = _compile_all(subject, requests) if is_in_a_wave() else {}
    wait_for_turn()
    for request in requests:
        print_report(request, _report(subject, request, prepared.pop(request["id"], None)))
    end_turn()


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m kernelsweep.harness.functions")
    for role in _FUNCTIONS:
        parser.add_argument(f"--{role}", nargs=2, metavar=("FILE", "NAME"), required=role == "call")
    parser.add_argument("--mutates", type=int, action="append", default=[])
    parser.add_argument("--backward", choices=("both", "only"))
    parser.add_argument("--rtol", type=float)
    parser.add_argument("--atol", type=float)
    parser.add_argument("--cache")
    parser.add_argument("cells")
    return parser


def _compile_into(cache: Path) -> None:
    for name in _CACHE_VARIABLES:
        os.environ.setdefault(name, str(cache / name.lower()))
    # So that every process runs the configuration that the first one chose and that was checked.
    os.environ.setdefault("TRITON_CACHE_AUTOTUNING", "1")
    # A process that was killed while it built an extension leaves a lock, for which PyTorch would wait for ever.
    in_use = os.open(cache / "in-use", os.O_RDWR | os.O_CREAT)
    # On a file system without locks, nothing shows that no other process is building.
    with suppress(OSError):
        fcntl.flock(in_use, fcntl.LOCK_EX | fcntl.LOCK_NB)
        for lock in cache.glob("torch_extensions_dir/*/lock"):
            lock.unlink()
    with suppress(OSError):
        fcntl.flock(in_use, fcntl.LOCK_SH)


def _compile_all(subject: Subject, requests: list[dict[str, Any]]) -> dict[str, Prepared]:
    """Compiles the cells in advance. An exception is kept for its cell's turn, so that it is traced to that cell."""
    prepared, kept_bytes = dict[str, Prepared](), 0
    for request in requests:
        try:
            measurement = _compiled(subject, request)
        except Exception as error:
            prepared[request["id"]] = error
            if not isinstance(error, NotImplementedError):
                break
        else:
            if kept_bytes < _KEPT_WEIGHTS_BYTES or measurement.first_fault:
                prepared[request["id"]], kept_bytes = measurement, kept_bytes + measurement.callee.state_bytes
    return prepared


def _compiled(subject: Subject, request: dict[str, Any]) -> FunctionMeasurement:
    measurement = FunctionMeasurement(subject, request, on_gpu=os.environ.get(DEVICE_VARIABLE) != "cpu")
    measurement.compile()
    return measurement


def _report(subject: Subject, request: dict[str, Any], prepared: Prepared) -> Report:
    try:
        if isinstance(prepared, Exception):
            raise prepared
        return (prepared or _compiled(subject, request)).run()
    except NotImplementedError as error:
        return {"status": "unsupported", "reason": str(error) or "the function raised NotImplementedError"}


def _is_a_fork() -> bool:
    return any(word.endswith(FORK_SERVER_SOURCE.name) for word in sys.orig_argv[:2])


def _exit_quickly() -> None:
    """Ends the process without taking the libraries down, which takes longer than measuring."""
    atexit._run_exitfuncs()
    sys.stdout.flush()
    sys.stderr.flush()
    finish_trace()
    if os.environ.get(DEVICE_VARIABLE) != "cpu":
        announce_the_exit()
    os._exit(0)


if __name__ == "__main__":
    try:
        main()
    except CannotMeasure as problem:
        print(f"error: {problem}", file=sys.stderr)
        if problem.__cause__:
            traceback.print_exception(problem.__cause__)
        sys.exit(1)
    # ncu and the sanitizer need an ordinary exit, and never watch a fork.
    if _is_a_fork():
        _exit_quickly()
