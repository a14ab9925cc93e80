"""Mends text that would make a JSON parser, or PostgreSQL, refuse all that comes with it."""

import re
from codecs import BOM_UTF8

REPLACEMENT = "\ufffd"
_MARK = REPLACEMENT.encode()
# Line breaks and tabs become spaces, and other control characters a byte that is never UTF-8.
_CONTROLS = bytes.maketrans(
    bytes(range(32)), bytes(0x20 if code in b"\t\n\r" else 0xFF for code in range(32))
)
# A sound escape, or else as group 1: half an emoji, a NUL, or a backslash that escapes nothing.
_ESCAPE = re.compile(
    rb"""\\(?:
        ["\\/bfnrt] | u(?i:d[89ab][0-9a-f]{2})\\u(?i:d[c-f][0-9a-f]{2})
        | u(?i:(?!0000|d[89a-f])[0-9a-f]{4}) | (u[0-9a-fA-F]{4}|)
    )""",
    re.VERBOSE,
)


def mended(data: bytes) -> bytes:
    """One JSON document, with U+FFFD for each character that is not sound."""
    data = data.removeprefix(BOM_UTF8).translate(_CONTROLS)
    if not data.lstrip().startswith((b"{", b"[", b'"')):
        return data  # not JSON at all
    if not data.isascii():
        data = data.decode(errors="replace").encode()
    sound, done = bytearray(), 0
    for found in _ESCAPE.finditer(data):
        if found[1] is not None:
            sound += data[done : found.start()] + _MARK
            done = found.end()
    return bytes(sound) + data[done:]


def has_nul(data: bytes) -> bool:
    """An escaped NUL is sound JSON, so no parser points it out."""
    return b"\\" in data and b"\\u0000" in data
