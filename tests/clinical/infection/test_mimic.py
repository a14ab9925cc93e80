"""Against mimic-code's answers on the MIMIC-IV demo, with the figures that the manual gives."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from sepsi.clinical.hours import Hours
from sepsi.clinical.infection.definitions import label_cohort
from sepsi.clinical.scores.sofa import SOFA
from sepsi.site import load_site
from sepsi.sources.files import load

SITE = load_site("mimic")
MANUAL = (Path(__file__).parents[3] / "docs/explanation/mimic.md").read_text()
ORGANS = {"circulation": "cardiovascular", "nervous_system": "cns", "kidneys": "renal"}


@pytest.fixture(scope="module")
def cohort(test_data):
    return load([test_data / "mimic-demo-fhir", test_data / "mimic-demo-fhir-orders"], SITE)[0]


def test_sepsis3_finds_the_keys_stays_and_few_others(cohort, test_data):
    key = set(pd.read_csv(test_data / "mimic-demo-key/sepsis3.csv").encounter)
    orders = pd.read_csv(test_data / "mimic-demo-key/suspicion_of_infection.csv")
    suspected = set(orders[orders.suspected_infection == 1].encounter)
    labels = label_cohort(cohort, SITE, "sepsis3", SITE.zone)
    septic = {stay.id for stay, label in zip(cohort.stays, labels, strict=True) if label.septic}
    others = {stay.id for stay in cohort.stays} - suspected
    assert len(key) == 57
    assert len(septic & key) >= 0.8 * len(key)
    assert len(septic & others) <= 0.05 * len(others)
    assert f"calls {len(septic)} stays septic" in MANUAL
    assert f"include {len(septic & key)} of the reference's 57" in MANUAL
    assert f"and {len(septic & others)} of the {len(others)} in which" in MANUAL


def test_the_units_doses_alone_do_not_clear_a_ward_patient(test_data):
    (cohort,) = load([test_data / "mimic-demo-fhir"], SITE)
    orders = pd.read_csv(test_data / "mimic-demo-key/suspicion_of_infection.csv")
    treated = set(orders[orders.specimen == "BLOOD CULTURE"].encounter)
    labels = zip(cohort.stays, label_cohort(cohort, SITE, "sepsis3", SITE.zone), strict=True)
    on_wards = {
        label.septic
        for stay, label in labels
        if stay.id in treated and all(move.setting != "intensive_care" for move in stay.moves)
    }
    assert on_wards == {None}


def test_hourly_sofa_follows_the_key(cohort, test_data):
    key = pd.read_csv(test_data / "mimic-demo-key/sofa.csv.gz", parse_dates=["endtime"])
    ends = key.endtime.dt.tz_localize(SITE.zone, ambiguous=False, nonexistent="shift_forward")
    key["hour"] = ends.dt.as_unit("s").astype(int) // 3600
    hours = Hours.of(cohort.stays, cohort.measurements)
    ours = pd.DataFrame({name: np.nan_to_num(p) for name, p in SOFA.components(hours).items()})
    ours = ours.rename(columns=ORGANS).assign(sofa=ours.sum(axis=1)).add_prefix("our_")
    ours["encounter"] = np.array([stay.id for stay in cohort.stays])[hours.stay]
    ours["ventilated"] = hours.window("ventilated", 24).max == 1
    both = key.merge(ours.assign(hour=hours.hour), on=["encounter", "hour"])
    assert len(both) == len(key) == 12_255

    def measured(*columns):
        recent = both.groupby("stay_id")[list(columns)].ffill(limit=23)
        return recent.notna().any(axis=1) & (both.hr >= 24)

    # Where both see the same data: after a day in intensive care, with a result of that day.
    comparable = {
        "respiration": measured("pao2fio2ratio_novent", "pao2fio2ratio_vent"),
        "coagulation": measured("platelet_min"),
        "liver": measured("bilirubin_max"),
        "cardiovascular": measured("meanbp_min"),
        "cns": measured("gcs_min") & ~both.ventilated,
        "renal": measured("creatinine_max"),
    }
    for name in (*comparable, "sofa"):
        difference = both[f"our_{name}"] - both[f"{name}_24hours"]
        alike = difference[comparable.get(name, slice(None))]
        shares = (difference == 0, difference > 0, difference < 0, alike == 0)
        row = " | ".join(f"{each.mean():.0%}" for each in shares)
        assert name == "sofa" or f"| {row} |" in MANUAL
        assert (difference < 0).mean() < 0.1
        assert name == "sofa" or (alike.abs() <= 1).mean() > 0.9
