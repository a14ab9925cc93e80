import json

from sepsi.clinical.infection.care import CareReader
from sepsi.simulator.hospital import Hospital
from sepsi.site import Site
from sepsi.sources.fhir.reading.reader import Reader

NOW, DAY = 1_717_243_200, 86_400
TYPES = ("MedicationAdministration", "MedicationRequest", "Specimen", "DiagnosticReport")


def test_septic_patients_get_orders_before_doses_and_only_they_get_boluses(store):
    hospital, reader = Hospital(store, beds=12), Reader(Site())
    hospital.advance(NOW)
    hospital.advance(NOW + 1.5 * DAY)
    reader.add_lines([json.dumps(each).encode() for type in TYPES for each in store.all(type)])
    events, cultured = reader.batch().records.events.values(), 0
    for stay in hospital.stays.values():
        care = CareReader(Site()).read(each for each in events if each.patient == stay.patient)
        assert bool(care.boluses(stay.weight)) == bool(stay.sepsis)
        if stay.sepsis:
            assert care.orders[0].known < care.doses[0].time
            cultured += any(each.taken and each.specimen == "blood" for each in care.cultures)
    assert cultured >= 4
