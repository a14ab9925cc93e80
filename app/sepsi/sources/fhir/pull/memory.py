"""Bounds the memory that the pages of searches take while they wait to be read."""

import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from sepsi.errors import FhirError


def too_large(resource_type: str) -> FhirError:
    return FhirError(
        f"The pages of the {resource_type} search are over the size limit. Check that the server "
        "applies the search's filters, and that its next links end.",
        kind="too_large",
    )


class HeldPages:
    """One limit for all threads. Past it, a search that holds over its share fails."""

    def __init__(self, limit: int, threads: int) -> None:
        self._limit, self._share = limit, limit // threads
        self._held, self._lock = 0, threading.Lock()

    @contextmanager
    def all_of(self, pages: Iterable[bytes], resource_type: str) -> Iterator[list[bytes]]:
        kept: list[bytes] = []
        size = 0
        try:
            for page in pages:
                kept.append(page)
                size += len(page)
                if self._change(len(page)) > self._limit and size > self._share:
                    raise too_large(resource_type)
            yield kept
        finally:
            kept.clear()
            self._change(-size)

    def _change(self, size: int) -> int:
        with self._lock:
            self._held += size
            return self._held
