"""Keeping Python's collector of cycles out of work that makes many objects and no cycles."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def collector_paused() -> Iterator[None]:
    """Walking the objects of a large run again and again would take as long as the work itself.

    Of threads that overlap, the first ends the pause, so a busy service still collects.
    """
    is_first = gc.isenabled()
    if is_first:
        gc.disable()
    try:
        yield
    finally:
        if is_first:
            gc.enable()
