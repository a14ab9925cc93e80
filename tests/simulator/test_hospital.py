from fhir.resources.R4B import get_fhir_model_class

from sepsi.runtime.clock import to_iso
from sepsi.simulator.hospital import Hospital
from sepsi.simulator.store import ResourceStore

NOW, HOUR, DAY = 1_717_243_200, 3600, 86_400


def contents(store):
    return {
        (type, resource["id"]): resource | {"meta": None}
        for type in store.types()
        for resource in store.all(type)
    }


def test_the_spacing_of_calls_changes_nothing(store):
    stepped, other_seed = ResourceStore(store.clock), ResourceStore(store.clock)
    for target, seed, hours in (
        (store, 0, (0, 150)),
        (stepped, 0, range(151)),
        (other_seed, 1, (0, 150)),
    ):
        hospital = Hospital(target, beds=8, seed=seed)
        for hour in hours:
            hospital.advance(NOW + hour * HOUR)
    assert contents(store) == contents(stepped) != contents(other_seed)


def test_three_adults_are_septic_at_once_and_nothing_is_from_the_future(store):
    Hospital(store).advance(NOW)
    latest = {}
    for observation in store.all("Observation"):
        assert observation.get("issued", observation["effectiveDateTime"]) <= to_iso(NOW)
        for part in observation.get("component", [observation]):
            key = observation["subject"]["reference"], part["code"]["coding"][0]["code"]
            latest[key] = part["valueQuantity"]["value"]
    adults = [f"Patient/{p['id']}" for p in store.all("Patient") if p["birthDate"] < "2006"]
    # The qSOFA cut-offs for breathing and pressure, and the SIRS one for heart rate.
    septic = [
        adult
        for adult in adults
        if latest[adult, "9279-1"] >= 22
        and latest[adult, "8480-6"] <= 100
        and latest[adult, "8867-4"] > 90
    ]
    assert 3 <= len(septic) <= 6
    assert len(store.get("Group", "inpatients")["member"]) == 60
    assert "in-progress" in {dose["status"] for dose in store.all("MedicationAdministration")}


def test_resources_are_valid_and_no_bed_is_shared(store):
    hospital = Hospital(store, beds=30)
    shapes = {}
    for now in (NOW, NOW + DAY):
        hospital.advance(now)
        for (type, id), resource in contents(store).items():
            # Observations of one code and unit differ only in their numbers.
            shape = str((resource.get("code"), resource.get("valueQuantity", {}).get("unit")))
            shapes[type, shape if type == "Observation" else (id, now)] = resource
    for (type, _), resource in shapes.items():
        get_fhir_model_class(type).model_validate(resource)
    stays = [store.get("Encounter", id) for id in hospital.stays]
    beds = {stay["location"][-1]["location"]["reference"].partition("/")[2] for stay in stays}
    assert len(beds) == len(stays)
    assert all("partOf" in store.get("Location", bed) for bed in beds)


def test_a_long_run_forgets_the_discharged(store):
    hospital = Hospital(store, beds=6)
    hospital.advance(NOW)
    hospital.advance(NOW + 40 * DAY)
    patients = {f"Patient/{patient['id']}" for patient in store.all("Patient")}
    assert 6 <= len(patients) <= 20
    assert "Patient/demo-0001" not in patients
    assert {o["subject"]["reference"] for o in store.all("Observation")} == patients
