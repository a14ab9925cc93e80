"""Python's garbage collector, which is slow beside work that makes millions of objects."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

_USUAL = gc.get_threshold()


@contextmanager
def rare_garbage_collection() -> Iterator[None]:
    """For short-lived objects, which need no collector. Threads may overlap in it."""
    gc.set_threshold(200_000, *_USUAL[1:])
    try:
        yield
    finally:
        gc.set_threshold(*_USUAL)
        gc.collect(1)
