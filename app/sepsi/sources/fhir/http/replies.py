"""Reads a reply within limits of time and size, however slowly or densely it is sent."""

import threading
import time
import zlib
from collections.abc import Callable, Iterator
from itertools import chain
from typing import Any

import httpx

from sepsi.sources.unpacking import GZIP_MAGIC, blocks, unpacked


class ReadDeadline(threading.local):
    """When this thread's reply must have arrived, headers included.

    httpx times each read from the socket by itself, so a reply that drips would never time out.
    """

    at = 0.0

    def trace(self, event: str, details: dict[str, Any]) -> None:
        """For httpx's `trace` extension, which shows each new connection."""
        if event.endswith((".connect_tcp.complete", ".start_tls.complete")):
            stream = details["return_value"]
            stream.read = self._limited(stream.read)

    def _limited(self, read: Callable[[int, float], bytes]) -> Callable[..., bytes]:
        def limited(max_bytes: int, timeout: float | None = None) -> bytes:
            if (left := self.at - time.monotonic()) <= 0:
                raise httpx.ReadTimeout("The reply took too long.")
            return read(max_bytes, left)

        return limited


def content(raw: Iterator[bytes]) -> Iterator[bytes]:
    """Unpacked if it is gzip. File stores send that without saying so, and no JSON looks like it.

    httpx would unpack each chunk whole, whatever it grows to.
    """
    start = b""
    while len(start) < len(GZIP_MAGIC) and (chunk := next(raw, None)) is not None:
        start += chunk
    chunks = chain([start], raw)
    try:
        yield from blocks(unpacked(chunks)) if start.startswith(GZIP_MAGIC) else chunks
    except (OSError, EOFError, zlib.error):
        raise httpx.DecodingError("The gzip is damaged.") from None
