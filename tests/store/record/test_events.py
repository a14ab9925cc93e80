import pytest
from msgspec.structs import replace

from sepsi.clinical.record.facts import Event, Term
from sepsi.store.database import connect
from sepsi.store.record.events import load_events, save_events, withdraw_events

DRUG = Term((("rxnorm", "2193"),), ("Ceftriaxone",))
DOSE = Event("dose", "p", "dose", DRUG, start=200, amount=2, unit="g", route=Term(words=("IV",)))
ORDER = Event("order", "p", "medication_order", DRUG, recorded=100, amount=0.5)


@pytest.fixture
def db(new_database):
    with connect(new_database()) as connection:
        save_events(connection, "north", [DOSE, ORDER, Event("other", "q", "culture")])
        save_events(connection, "south", [DOSE])
        yield connection


def test_a_patients_events_come_back_whole_and_in_order(db):
    assert load_events(db, "north", ["p"]) == [ORDER, DOSE]
    assert load_events(db, "north", []) == []


def test_the_last_version_of_an_id_stands(db):
    moved = replace(DOSE, patient="q", amount=1.0)
    save_events(db, "north", [replace(DOSE, amount=3.0), moved])

    assert load_events(db, "north", ["p"]) == [ORDER]
    assert load_events(db, "north", ["q"])[0] == moved


def test_a_withdrawn_event_goes_from_its_own_source_alone(db):
    withdraw_events(db, "north", ["dose", "unknown"])
    save_events(db, "north", [replace(ORDER, status="withdrawn")])

    assert (load_events(db, "north", ["p"]), load_events(db, "south", ["p"])) == ([], [DOSE])


def test_text_that_postgresql_cannot_hold_does_not_cost_the_event(db):
    odd = Event("odd", "r", "dose", Term(words=("Saline\0",)), unit="m\0L")
    save_events(db, "north", [odd])

    assert load_events(db, "north", ["r"]) == [odd]
