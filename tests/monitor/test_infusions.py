"""Vasopressors in the service, whose window rolls and whose Medications have to be fetched."""

from sepsi.simulator import resources
from tests.support.deployment import HOUR, START


def norepinephrine(sepsi):
    return sepsi.history("a")[-1]["inputs"].get("norepinephrine", {}).get("value")


def test_a_drug_within_a_mixture_is_fetched(sepsi):
    sepsi.admit("a")
    sepsi.chart("a", 0.5)
    drip = resources.infusion(0.2, "ug/kg/min", START, patient="p-a")
    ampoule = {"code": drip.pop("medicationCodeableConcept")}
    syringe = {"ingredient": [{"itemReference": {"reference": "Medication/ampoule"}}]}
    sepsi.store.put(
        {"resourceType": "Medication", "id": "ampoule"} | ampoule,
        {"resourceType": "Medication", "id": "syringe"} | syringe,
        drip | {"medicationReference": {"reference": "Medication/syringe"}},
    )

    sepsi.cycle(2)

    assert norepinephrine(sepsi) == 0.2


def test_a_stop_still_holds_once_it_has_left_the_window(sepsi):
    sepsi.admit("a")
    stop = resources.infusion(0, "ug/kg/min", START + 3 * HOUR, START + 3 * HOUR, patient="p-a")
    sepsi.store.put(resources.infusion(0.2, "ug/kg/min", START, patient="p-a"), stop)

    for hour in range(24, 24 * 8, 24):
        sepsi.chart("a", hour)
        sepsi.cycle(hour)
        assert norepinephrine(sepsi) is None
