"""Pauses Python's cyclic garbage collector.

It walks every live object again and again, which doubles the time of a large plan.
"""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def gc_paused() -> Iterator[None]:
    """Disables the collector during work that makes many long-lived objects, then exempts them from it."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.freeze()
            gc.enable()
