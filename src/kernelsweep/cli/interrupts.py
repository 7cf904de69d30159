"""Ends a command at Ctrl-C with one line and no traceback, whatever it is doing."""

import os
import signal
import sys
from collections.abc import Callable
from contextlib import suppress
from types import FrameType, TracebackType

_EXIT_CODE = 128 + signal.SIGINT


def install_ctrl_c_handler(needs_cleanup: Callable[[], bool] = lambda: True) -> None:
    """Makes Ctrl-C end the process: at once, or through KeyboardInterrupt while `needs_cleanup()` is true."""

    def handle(_number: int, frame: FrameType | None) -> None:
        # A library may turn an exception during its import into another one, or swallow it.
        if _is_importing(frame) or not needs_cleanup():
            exit_interrupted()
        _print_interrupted()
        raise KeyboardInterrupt

    def exit_if_interrupt(kind: type[BaseException]) -> None:
        if issubclass(kind, KeyboardInterrupt):
            os._exit(_EXIT_CODE)

    def on_uncaught(kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
        exit_if_interrupt(kind)
        sys.__excepthook__(kind, error, trace)

    def on_unraisable(raised: "sys.UnraisableHookArgs") -> None:
        exit_if_interrupt(raised.exc_type)
        sys.__unraisablehook__(raised)

    sys.excepthook, sys.unraisablehook = on_uncaught, on_unraisable
    # A shell starts background jobs with SIGINT ignored, and it must stay so.
    if signal.getsignal(signal.SIGINT) != signal.SIG_IGN:
        signal.signal(signal.SIGINT, handle)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGINT])


def block_ctrl_c() -> None:
    """Blocks SIGINT until `install_ctrl_c_handler` is called again, even across an exec."""
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])


def exit_interrupted() -> None:
    _print_interrupted()
    os._exit(_EXIT_CODE)


def _print_interrupted() -> None:
    # Bypasses sys.stderr, which may be in the middle of a write.
    with suppress(OSError):
        # On a terminal, the progress display may have left the cursor at the end of its line.
        os.write(2, b"\n" * os.isatty(2) + b"kernelsweep: interrupted.\n")


def _is_importing(frame: FrameType | None) -> bool:
    while frame and not frame.f_code.co_filename.startswith("<frozen importlib"):
        frame = frame.f_back
    return frame is not None
