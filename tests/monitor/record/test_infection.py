"""Suspected infection and the labels after discharge, in the live service."""

import pytest

from sepsi.clinical.record.measurements import DAY, HOUR
from sepsi.monitor.record.ingest import Ingest
from sepsi.monitor.record.roster import Roster
from sepsi.simulator import resources
from sepsi.site import Site
from sepsi.sources.batch import Batch
from sepsi.sources.fhir.reading.reader import Reader
from sepsi.store.history.labels import load_labels
from tests.support.care import infected
from tests.support.charts import bundle
from tests.support.deployment import START
from tests.support.ward import alert_of, paged


def receive(sepsi, *items, deleted=()):
    """As any source hands them over, whether or not it is asked for orders."""
    reader, now = Reader(Site()), int(sepsi.clock.now())
    reader.add_json(bundle(*items))
    batch = Batch(reader.batch().records, deleted=deleted)
    Ingest(sepsi.db, Roster.load(sepsi.db, "default", now - DAY, None), Site(), now).apply(batch)


def labels(sepsi, name):
    rows = sepsi.db.execute(
        "SELECT definition, septic FROM analytics_sepsis_labels WHERE encounter = %s", [name]
    )
    return dict(rows.fetchall())


def test_an_antibiotic_after_a_culture_turns_a_high_lactate_into_a_page(sepsi):
    sepsi.admit("e")
    sepsi.chart("e", 0.1)
    sepsi.observe("e", 0.1, "2524-7", 4.5, "mmol/L")
    culture, dose = infected("p-e", START + 600, "e")
    sepsi.cycle(0.25)
    sepsi.store.put(culture)
    sepsi.cycle(0.4)
    (before,) = sepsi.history("e")[-1:]
    assert (paged(sepsi), before["suspected_infection"]) == ([], None)

    sepsi.store.put(dose)
    sepsi.cycle(0.5)
    after = sepsi.history("e")[-1]
    assert (after["suspected_infection"], after["scores"]) == (True, before["scores"])
    assert "suspected infection" in alert_of(sepsi, "e")["reason"]

    lactate = resources.observation(
        "2524-7", 4.5, "mmol/L", START + 360, patient="p-e", encounter="e"
    )
    posted = [sepsi.store.get("Encounter", "e"), lactate, culture, dose]
    answer = sepsi.api.post("/v1/score", content=bundle(*posted)).json()
    hour = answer["stays"][0]["hours"][-1]
    assert (hour["suspected_infection"], hour["page"]) == (True, True)


@pytest.mark.parametrize("how", ["entered-in-error", "another drug", "deleted"])
def test_a_correction_takes_the_suspicion_back(sepsi, how):
    sepsi.admit("e")
    sepsi.chart("e", 0.1)
    sepsi.cycle(0.5)
    culture, dose = infected("p-e", START + 600, "e")
    receive(sepsi, culture, dose)
    sepsi.cycle(0.6)
    assert sepsi.history("e")[-1]["suspected_infection"]
    if how == "deleted":
        receive(sepsi, deleted=[f"MedicationAdministration/{dose['id']}"])
    elif how == "another drug":
        receive(sepsi, dose | {"medicationCodeableConcept": {"text": "Paracetamol"}})
    else:
        receive(sepsi, dose | {"status": how})
    sepsi.cycle(0.7)
    assert sepsi.history("e")[-1]["suspected_infection"] is None


def test_a_stay_is_labelled_after_discharge_and_again_when_more_arrives(sepsi):
    for name in ("ill", "well"):
        sepsi.admit(name)
        sepsi.chart(name, 0.5)
    sepsi.cycle(2)
    receive(sepsi, *infected("p-ill", START + HOUR, "ill"))
    sepsi.cycle(3)
    assert labels(sepsi, "ill") == {}

    for name in ("ill", "well"):
        sepsi.discharge(name, 5)
    sepsi.cycle(6)
    for name in ("ill", "well"):
        assert labels(sepsi, name) == {"sepsis3": False, "ase": False, "icd": None}

    sepsi.observe("ill", 4, "777-3", 60, "10*9/L")
    sepsi.cycle(7)
    assert labels(sepsi, "ill") == {"sepsis3": True, "ase": False, "icd": None}
    for name, code in (("ill", "A41.9"), ("well", "I10")):
        sepsi.store.put(resources.condition(code, None, patient=f"p-{name}", encounter=name))
    sepsi.cycle(14)
    assert (labels(sepsi, "ill")["icd"], labels(sepsi, "well")["icd"]) == (True, False)

    sepsi.cycle(40 * 24)
    (pk,) = sepsi.db.execute("SELECT pk FROM archived_stays WHERE id = 'ill'").fetchone()
    assert load_labels(sepsi.db, [pk], "sepsis3")[pk].onset == START + HOUR
    assert labels(sepsi, "ill")["sepsis3"]
    sepsi.cycle(800 * 24)
    assert sepsi.db.execute("SELECT count(*) FROM sepsis_labels").fetchone() == (0,)


def test_a_source_without_orders_leaves_the_verdict_open(sepsi):
    sepsi.admit("e")
    sepsi.chart("e", 0.5)
    sepsi.cycle(1)
    sepsi.discharge("e", 2)
    sepsi.cycle(3)
    assert labels(sepsi, "e") == dict.fromkeys(("sepsis3", "ase", "icd"))


def test_so_does_one_that_stops_showing_cultures(sepsi):
    for name in ("ill", "e"):
        sepsi.admit(name)
        sepsi.chart(name, 0.5)
    sepsi.store.put(*infected("p-ill", START + HOUR, "ill"))
    sepsi.cycle(2)
    for kind in ("Specimen", "ServiceRequest", "DiagnosticReport"):
        sepsi.server.faults.add("outage", resource_type=kind, status=403)
    sepsi.discharge("e", 3)

    sepsi.cycle(4, expect=None)

    assert labels(sepsi, "e")["sepsis3"] is None
