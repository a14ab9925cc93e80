"""Unpacks gzip a little at a time, within limits that real data stay well below."""

import gzip
import io
from collections.abc import Iterable, Iterator
from typing import Any

from sepsi.errors import TooLargeError

GZIP_MAGIC = b"\x1f\x8b"
ANY_RATIO_BYTES = 64 * 2**20
LARGEST_RATIO = 200  # FHIR packs to between a tenth and a hundredth; gzip's most is 1,030
LARGEST_PIECE = 2**30  # of a line, or of a file that is read whole
_BLOCK = 2**18


def unpacked(packed: Iterable[bytes]) -> io.BufferedReader:
    """Damaged input raises what `gzip` does: `OSError`, `EOFError` or `zlib.error`."""
    return io.BufferedReader(_Unpacked(packed), _BLOCK)


def blocks(stream: io.BufferedIOBase) -> Iterator[bytes]:
    return iter(lambda: stream.read(_BLOCK), b"")


class _Packed(io.RawIOBase):
    def __init__(self, chunks: Iterable[bytes]) -> None:
        self._chunks, self._rest = filter(None, chunks), memoryview(b"")
        self.size = 0

    def readinto(self, buffer: Any) -> int:
        rest = self._rest or memoryview(next(self._chunks, b""))
        count = min(len(buffer), len(rest))
        buffer[:count], self._rest = rest[:count], rest[count:]
        self.size += count
        return count


class _Unpacked(io.RawIOBase):
    def __init__(self, chunks: Iterable[bytes]) -> None:
        self._packed = _Packed(chunks)
        self._gzip = gzip.GzipFile(fileobj=self._packed, mode="rb")
        self._size = self._line_start = 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._gzip.read1(min(len(buffer), _BLOCK))
        buffer[: len(data)] = data
        if (newline := data.rfind(b"\n")) >= 0:
            self._line_start = self._size + newline
        self._size += len(data)
        if self._size > ANY_RATIO_BYTES + LARGEST_RATIO * self._packed.size:
            raise TooLargeError(f"it unpacks to over {LARGEST_RATIO} times its size")
        _check_piece(self._size - self._line_start)
        return len(data)

    def readall(self) -> bytes:
        whole = io.BytesIO()
        while data := self.read(_BLOCK):
            whole.write(data)
            _check_piece(whole.tell())
        return whole.getvalue()


def _check_piece(size: int) -> None:
    if size > LARGEST_PIECE:
        raise TooLargeError(
            f"it unpacks to over {LARGEST_PIECE / 2**30:g} GB in one piece. Split it, or unpack it"
        )
