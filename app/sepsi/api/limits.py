"""Limits on what a caller may send."""

import numpy as np

from sepsi.errors import TooLargeError

DEEPEST_JSON = 64
SMALL_BODY = 1 << 20  # the most that any route takes, unless it takes FHIR resources
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'"[]{}'))


def check_nesting(json: bytes) -> None:
    """Counts brackets outside strings, before any parser recurses into them."""
    if b"\\" in json:
        json = json.replace(b"\\\\", b"").replace(b'\\"', b"")
    marks = np.frombuffer(json.translate(None, _NOT_STRUCTURE), np.uint8)
    quotes = marks == ord('"')
    brackets = marks[~(quotes | np.logical_xor.accumulate(quotes))]
    steps = np.where((brackets == ord("[")) | (brackets == ord("{")), np.int8(1), np.int8(-1))
    if steps.cumsum(dtype=np.int32).max(initial=0) > DEEPEST_JSON:
        raise TooLargeError(f"The JSON is nested more than {DEEPEST_JSON} levels deep.")
