"""Wards and care settings through a stay."""

import pytest

from sepsi.clinical.record.facts import Contact, Move
from sepsi.clinical.stays.moves import with_earlier_moves
from sepsi.simulator.resources import location
from sepsi.site import Site
from tests.support.charts import at, changed, hours_of, read, stay

E, W, ICU = "emergency", "ward", "intensive_care"


def settings(*items, site=None):
    return hours_of(read(*items, site=site)).setting.tolist()


@pytest.mark.parametrize(
    ("name", "role", "setting"),
    [
        ("Seahorse", "ICU", ICU),
        ("Seahorse", "ER", E),
        ("Seahorse", None, "unknown"),
        ("Medical Intensive Care Unit (MICU)", None, ICU),
        ("PACU", None, ICU),
        ("Theatre 4", None, ICU),
        ("ICU step-down", None, W),
        ("Post-ICU ward", None, W),
        ("Stroke recovery ward", None, W),
        ("Ventricular assist clinic", None, "unknown"),
        ("Emergency Department", None, E),
        ("Emergency surgery ward", None, W),
    ],
)
def test_a_bed_has_the_setting_of_its_ward(name, role, setting):
    places = location("w", name, role=role), location("b", "Bed 1", kind="bd", part_of="w")
    (only,) = read(*places, stay(0, 1, locations=[("b", at(0), None)])).stays
    assert only.moves == (Move(at(0), at(1), name, "Bed 1", setting),)


def test_the_site_file_outranks_the_wording():
    items = location("w", "Old ICU"), stay(0, 1, locations=[("w", at(0), None)])
    assert settings(*items, site=Site(wards={"old icu": "ward"})) == [W, W]


def test_each_hour_has_the_setting_in_which_it_ends():
    items = [
        location("w", "Medical A"),
        location("u", "ICU"),
        stay(0, 1.5, id="arrival", class_code="EMER", part_of="e"),
        stay(1.5, 6.5, locations=[("w", at(1.5), None)]),
        stay(2.1, 4.5, id="unit", part_of="e", locations=[("u", at(2.1), at(4.5))]),
        stay(0, 1, id="other", patient="q"),
    ]
    assert settings(*items) == [E, E, W, ICU, ICU, W, W, W, W, W]


def test_the_last_hour_keeps_the_setting_of_the_discharge():
    items = location("u", "ICU"), stay(0, 1.5, locations=[("u", at(0), at(1.5))])
    assert settings(*items) == [ICU] * 3


def test_a_ward_and_a_bed_that_are_listed_side_by_side_are_one_move():
    places = location("u", "ICU"), location("b", "Bed 1", kind="bd")
    (only,) = read(*places, stay(0, 1, locations=[("u", at(0), None), ("b", at(0), None)])).stays
    assert only.moves == (Move(at(0), at(1), "ICU", "Bed 1", ICU),)


def test_a_fault_in_what_only_describes_an_encounter_does_not_lose_it():
    assert len(read(changed(stay(), type="x", hospitalization=[], serviceType=3)).stays) == 1


def test_a_move_without_a_time_is_dated_when_it_is_noticed():
    def lying_in(place):
        return Contact("e", "p", "open", start=1, moves=(Move(place=place),))

    moved = with_earlier_moves(lying_in("u"), lying_in("w"), now=50)
    assert moved.moves == (Move(end=50, place="w"), Move(start=50, place="u"))
    assert with_earlier_moves(lying_in("u"), moved, now=90) == moved
