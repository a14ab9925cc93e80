"""Passes a NumPy array of integers to PostgreSQL whole. psycopg writes a list item by item."""

import struct

import numpy as np
from psycopg import adapt, postgres, pq

from sepsi.clinical.arrays import Ints

_INT8 = postgres.types["int8"]
_ITEM = np.dtype([("size", ">i4"), ("value", ">i8")])


class IntegerArrayDumper(adapt.Dumper):
    format, oid = pq.Format.BINARY, _INT8.array_oid

    def dump(self, numbers: Ints) -> bytes:
        items = np.empty(len(numbers), _ITEM)
        items["size"] = _ITEM["value"].itemsize
        np.copyto(items["value"], numbers, casting="safe")
        # One dimension without NULLs, the items' type, their number and the first index
        return struct.pack(">iiIii", 1, 0, _INT8.oid, len(items), 1) + items.tobytes()
