"""Python's collector of cycles, which an import gives a million objects to search and none to free."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def without_collecting() -> Iterator[None]:
    """Of two threads within it, the first to leave switches the collector on again."""
    gc.disable()
    try:
        yield
    finally:
        gc.enable()
