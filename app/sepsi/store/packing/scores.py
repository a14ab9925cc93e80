"""A scored hour as bytes. All numbers are little-endian.

Format 1: the legend's numbers as float32s; then a byte for each input's flags, one for the status,
and one that adds 1 for a child and 2 for suspected infection.

Format 2: the same as 16-bit words, two for each float32 and one for each of those bytes, less the
words that a blank hour has too. In a blank hour each float32 is NaN (0x7FC00000) and the rest is 0.
First comes a bit for each word, lowest bit first and padded to whole bytes, which is 1 if the word
is kept; then the kept words. A missing input so takes five bits, and whole points two bytes.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from sepsi.risk.scored_hours import Legend, ScoredHours
from sepsi.runtime.parallel import batches
from sepsi.store.packing import require_known, split

FORMAT = 2

_ROWS_AT_A_TIME = 1000  # since reading one takes several times its size
_WORD = np.dtype("<u2")
Words = NDArray[np.uint16]  # a row for each hour


def pack(scored: ScoredHours) -> list[bytes]:
    numbers = scored.numbers.astype("<f4", copy=False).view(_WORD)
    patient = scored.child + scored.suspected_infection * np.uint8(2)
    parts = (numbers, scored.flags, scored.status.astype(_WORD), patient)
    words = np.column_stack(parts).astype(_WORD, copy=False)
    kept = words != _blank(scored.legend)
    bits = np.packbits(kept, axis=1, bitorder="little")
    counts = np.bitwise_count(bits).sum(axis=1, dtype=np.int64)
    heads = split(bits.ravel(), np.arange(len(bits)) * bits.shape[1])
    tails = split(np.compress(kept.ravel(), words), counts.cumsum() - counts)
    return [head + tail for head, tail in zip(heads, tails, strict=True)]


def unpack(
    legend: Legend, hours: Sequence[int], formats: Sequence[int], rows: Sequence[bytes]
) -> ScoredHours:
    require_known("scores", formats, _READERS)
    numbers = np.empty((len(rows), legend.width), np.float32)
    small = np.empty((len(rows), len(legend.inputs) + 2), np.uint8)
    for format in set(formats):
        of_format = (index for index, each in enumerate(formats) if each == format)
        for at in batches(of_format, _ROWS_AT_A_TIME):
            words = _READERS[format](legend, [rows[index] for index in at])
            numbers[at], small[at] = (
                words[:, : 2 * legend.width].view("<f4"),
                words[:, 2 * legend.width :],
            )
    patient = (small[:, -1] & bit != 0 for bit in (1, 2))
    return ScoredHours(
        legend, np.array(hours, np.int64), numbers, small[:, :-2], small[:, -2], *patient
    )


def _blank(legend: Legend) -> Words:
    words = np.zeros(2 * legend.width + len(legend.inputs) + 2, _WORD)
    words[1 : 2 * legend.width : 2] = 0x7FC0
    return words


def _read_whole(legend: Legend, rows: list[bytes]) -> Words:
    kind = np.dtype([("numbers", _WORD, 2 * legend.width), ("small", "u1", len(legend.inputs) + 2)])
    table = np.frombuffer(b"".join(rows), kind)
    return np.hstack([table["numbers"], table["small"]])


def _read_sparse(legend: Legend, rows: list[bytes]) -> Words:
    words = np.tile(_blank(legend), (len(rows), 1))
    size = -(-words.shape[1] // 8)
    bits = np.frombuffer(b"".join([row[:size] for row in rows]), np.uint8).reshape(-1, size)
    kept = np.unpackbits(bits, axis=1, count=words.shape[1], bitorder="little").view(bool)
    words.ravel()[np.flatnonzero(kept)] = np.frombuffer(b"".join([r[size:] for r in rows]), _WORD)
    return words


_READERS = {1: _read_whole, 2: _read_sparse}
