"""The bytes here are built by hand from the format's description."""

from struct import pack

import numpy as np
import pytest

from sepsi.clinical.record.measurements import DAY, Measurements
from sepsi.clinical.signals import SIGNALS
from sepsi.errors import DatabaseError
from sepsi.store.database import connect
from sepsi.store.record.measurements import (
    ALL_TIME,
    insert_measurements,
    load_measurements,
    load_windows,
    revise,
    save_carried,
    save_revision,
)

PULSE, DRUG = SIGNALS["heart_rate"].id, SIGNALS["norepinephrine"].id
VALUES = Measurements.of(
    record=[11, 2**62],
    patient=7,
    encounter=8,
    time=[10 * DAY + 60, 11 * DAY - 600],
    span=[0, 600],
    signal=[PULSE, DRUG],
    flags=[1, 0],
    value=[72, 0.1],
)
# An infusion is filed by its end, and midnight belongs to the day that it ends.
DATA = pack("<diiBB", 72, 60, 0, PULSE, 1) + pack("<diiBB", 0.1, DAY, 600, DRUG, 0)
RECORDS = pack("<2q", 11, 2**62)


@pytest.fixture
def db(new_database):
    with connect(new_database()) as connection:
        yield connection


def columns(measurements):
    return [column.tolist() for column in measurements.columns()]


def test_a_day_and_a_window_are_written_in_format_1(db):
    insert_measurements(db, "a", VALUES)
    save_carried(db, {0: 5}, np.array([10]), np.array([0, 0]), VALUES)
    days = db.execute("SELECT patient, day, encounter, format, data, records FROM measurements")
    assert days.fetchall() == [(7, 10, 8, 1, DATA, RECORDS)]
    windows = db.execute("SELECT stay, day, format, carried FROM windows")
    assert windows.fetchall() == [(5, 10, 1, DATA)]


def test_format_1_is_read(db):
    db.execute("INSERT INTO measurements VALUES ('a', 7, 10, 8, %s, %s)", [DATA, RECORDS])
    db.execute("INSERT INTO windows VALUES (5, 10, %s)", [DATA])
    assert columns(load_measurements(db, "a", {7: ALL_TIME})) == columns(VALUES)
    assert columns(load_measurements(db, "a", {7: 11 * DAY})) == columns(VALUES)
    assert not len(load_measurements(db, "a", {7: 11 * DAY + 1}))
    carried = load_windows(db, "a", {7: 11 * DAY + 1}, [(5, 7, 8)])()
    assert columns(carried)[1:] == columns(VALUES)[1:]


def test_an_update_rewrites_only_the_rows_that_it_touches(db):
    def pulses(*days):
        time = [day * DAY + 60 for day in days]
        return Measurements.of(patient=7, encounter=8, time=time, signal=PULSE, value=days)

    for source in "ab":
        insert_measurements(db, source, pulses(1, 2, 3))
    version = "SELECT xmin::text FROM measurements WHERE source = 'a' AND day = 1"
    before = db.execute(version).fetchall()
    loaded, kept = load_measurements(db, "a", {7: ALL_TIME}), np.array([True, False, True])
    save_revision(db, "a", revise(loaded, kept, pulses(4, 3), pulses(3, 2, 4, 3)))
    assert load_measurements(db, "a", {7: ALL_TIME}).value.tolist() == [1, 3, 3, 4]
    assert load_measurements(db, "b", {7: ALL_TIME}).value.tolist() == [1, 2, 3]
    assert db.execute(version).fetchall() == before


def test_a_later_format_is_refused(db):
    db.execute("INSERT INTO measurements VALUES ('a', 7, 10, 8, %s, %s, 2)", [DATA, RECORDS])
    db.execute("INSERT INTO windows VALUES (5, 10, %s, 3)", [DATA])
    with pytest.raises(DatabaseError, match="measurements in format 2, which a later release"):
        load_measurements(db, "a", {7: ALL_TIME})
    with pytest.raises(DatabaseError, match="format 2"):
        load_windows(db, "a", {7: ALL_TIME}, [])
    with pytest.raises(DatabaseError, match="format 3"):
        load_windows(db, "a", {7: 12 * DAY}, [(5, 7, 8)])
