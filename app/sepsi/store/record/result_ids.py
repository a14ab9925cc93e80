"""The ids of recent results, by which their source can be asked whether they still exist.

Each pull appends a row for each patient. A row goes once no re-read reaches back to it.
"""

from collections.abc import Iterable, Sequence

import msgspec
import numpy as np
from sqlalchemy import BigInteger, any_, bindparam, delete, select

from sepsi.clinical.arrays import Bools, Ints, run_starts
from sepsi.clinical.record.measurements import Measurements, keys_of
from sepsi.store.database import Connection
from sepsi.store.query import Query, array
from sepsi.store.tables import result_ids

_encode, _decode = msgspec.json.Encoder().encode, msgspec.json.Decoder(list[str]).decode

_OF_SOURCE = result_ids.c.source == bindparam("source")
_LOAD = Query(
    select(result_ids.c.ids).where(
        _OF_SOURCE, result_ids.c.patient == any_(array("patients", BigInteger))
    )
)
_EXPIRE = Query(delete(result_ids).where(_OF_SOURCE, result_ids.c.until < bindparam("before")))
_COPY = f"COPY {result_ids.name} (source, patient, until, ids) FROM STDIN (FORMAT BINARY)"

IdRow = tuple[int, int, bytes]  # a patient's key, the latest clinical time, and the ids


class Ids:
    """Ids that can be looked up by their keys."""

    def __init__(self, ids: Sequence[str]) -> None:
        self._keys, first = np.unique(keys_of(ids), return_index=True)
        self._ids = np.array(ids, dtype=object)[first]

    def holds(self, keys: Ints) -> Bools:
        if not len(self._keys):
            return np.zeros(len(keys), bool)
        held: Bools = self._keys.take(np.searchsorted(self._keys, keys), mode="clip") == keys
        return held

    def by_patient(self, values: Measurements) -> dict[int, list[str]]:
        """Each id once, leaving out the values whose id is not here."""
        records, first = np.unique(values.record, return_index=True)
        held = self.holds(records)
        patients = values.patient[first[held]]
        order = np.argsort(patients, kind="stable")
        ids = self._ids[np.searchsorted(self._keys, records[held])[order]].tolist()
        starts = run_starts(patients[order]).tolist()
        spans = zip(patients[order][starts].tolist(), starts, [*starts[1:], len(ids)], strict=False)
        return {patient: ids[start:end] for patient, start, end in spans}

    def rows(self, values: Measurements) -> list[IdRow]:
        """What `save_ids` takes, for these values."""
        patients, owner = np.unique(values.patient, return_inverse=True)
        ends = np.zeros(len(patients), np.int64)
        np.maximum.at(ends, owner, values.end)
        until = dict(zip(patients.tolist(), ends.tolist(), strict=True))
        return [(key, until[key], _encode(own)) for key, own in self.by_patient(values).items()]


def save_ids(connection: Connection, source: str, rows: list[IdRow]) -> None:
    if not rows:
        return
    with connection.cursor() as cursor, cursor.copy(_COPY) as copy:
        copy.set_types(["text", "int8", "int8", "bytea"])
        for each in rows:
            copy.write_row((source, *each))


def load_ids(connection: Connection, source: str, patients: Iterable[int]) -> Ids:
    rows = _LOAD.column(connection, source=source, patients=list(patients))
    return Ids([name for row in rows for name in _decode(row)])


def expire_ids(connection: Connection, source: str, before: int) -> None:
    _EXPIRE.run(connection, source=source, before=before)
