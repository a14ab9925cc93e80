"""Invented histories as tables in the Common Longitudinal ICU Format (CLIF), drawn from a seed.

They say nothing about accuracy. A folder holds Parquet files, and the layout that Sepsi reads
them by.
"""

import shutil
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd

from sepsi.sources.tables.database import database
from sepsi.sources.tables.staging import Staging
from tests.clinical.infection.ase_cases import START, cases, clif_tables

Tables = dict[str, pd.DataFrame]

_LAYOUT = Path(__file__).with_name("clif.sql")
# Category: hours between values, mean, standard deviation, and how far sickness moves it
_VITALS = {
    "heart_rate": (1, 78, 7, 42),
    "respiratory_rate": (1, 16, 2, 11),
    "sbp": (1, 124, 9, -34),
    "dbp": (1, 70, 6, -21),
    "map": (1, 88, 6, -25),
    "spo2": (1, 97, 0.8, -5),
    "temp_c": (1, 36.8, 0.25, 2.1),
    "weight_kg": (24, 80, 1, 0),
}
_LABS = {
    "creatinine": (8, 0.9, 0.1, 1.4),
    "bilirubin_total": (12, 0.6, 0.1, 1.7),
    "platelet_count": (8, 240, 20, -150),
    "po2_arterial": (6, 100, 5, -25),
    "lactate": (6, 1.2, 0.2, 3),
    "wbc": (8, 8, 1, 10),
    "bun": (8, 16, 2, 20),
    "glucose_serum": (4, 115, 15, 50),
    "potassium": (6, 4.1, 0.2, 0.4),
    "hemoglobin": (8, 12, 0.5, -1),
    "chloride": (8, 103, 2, 0),
    "bicarbonate": (8, 25, 1.5, -6),
}
_OF_SOFA = {"map", "spo2", "weight_kg"}
_OF_SOFA |= {"creatinine", "bilirubin_total", "platelet_count", "po2_arterial"}


def intensive_care(rows: int, seed: int, only_sofa: bool = False) -> Tables:
    """Stays of two to six days, charted hourly. One in five turns septic, and is treated."""
    random = np.random.default_rng(seed)
    stays = rows // (385 if only_sofa else 985)
    names, lengths = np.arange(stays).astype(str), random.integers(48, 145, stays)
    admitted = START + pd.to_timedelta(random.integers(0, 365 * 24, stays), "h")
    discharged = admitted + pd.to_timedelta(lengths, "h")
    stay = np.repeat(np.arange(stays), lengths)
    hour = np.concatenate([np.arange(length) for length in lengths])
    onset = np.where(random.random(stays) < 0.2, random.integers(6, lengths - 6), 10**6)
    since = hour - onset[stay]
    sick = (since >= 0) & (since < 36)
    # What is charted in one hour shares a minute, as in a flowsheet's column.
    time = admitted[stay] + pd.to_timedelta(60 * hour + random.integers(1, 60, len(hour)), "min")

    def charted(when: np.ndarray, stamp: str, **columns: object) -> pd.DataFrame:
        return pd.DataFrame({"hospitalization_id": names[stay], stamp: time, **columns})[when]

    def measured(kinds: dict, stamp: str, category: str, value: str) -> pd.DataFrame:
        each = []
        for name, (every, mean, spread, shift) in kinds.items():
            if name in _OF_SOFA or not only_sofa:
                noise = random.standard_normal(len(hour)).clip(-3, 3)
                values = (mean + spread * noise + shift * sick).round(1)
                each.append(charted(hour % every == 0, stamp, **{category: name, value: values}))
        return pd.concat(each).sort_values(stamp)

    labs = measured(_LABS, "lab_result_dttm", "lab_category", "lab_value_numeric")
    ids = {"patient_id": names, "hospitalization_id": names}
    return {
        "patient": pd.DataFrame(ids | {"death_dttm": discharged.where(random.random(stays) < 0.1)}),
        "hospitalization": pd.DataFrame(
            ids | {"admission_dttm": admitted, "discharge_dttm": discharged}
        ).assign(discharge_category="Other"),
        "adt": pd.DataFrame(
            ids | {"in_dttm": admitted, "out_dttm": discharged, "location_category": "icu"}
        ),
        "hospital_diagnosis": pd.DataFrame(ids | {"diagnosis_code": "J18.9"}),
        "vitals": measured(_VITALS, "recorded_dttm", "vital_category", "vital_value"),
        "labs": labs.assign(lab_value=labs.lab_value_numeric.astype(str)),
        "patient_assessments": charted(
            hour >= 0,
            "recorded_dttm",
            assessment_category="gcs_total",
            numerical_value=15.0 - 3 * sick,
            categorical_value="",
        ),
        "respiratory_support": charted(
            hour % 3 == 0,
            "recorded_dttm",
            device_category=np.where(sick, "IMV", "Room Air"),
            mode_category=np.where(sick, "Pressure Control", "Other"),
            fio2_set=np.where(sick, 0.5, 0.21),
            **dict.fromkeys(("lpm_set", "tidal_volume_set", "resp_rate_set"), np.nan),
        ),
        "medication_admin_continuous": charted(
            (since >= 3) & (since <= 24),
            "admin_dttm",
            med_category="norepinephrine",
            med_dose=np.where(since < 24, random.integers(2, 20, len(hour)) / 100, 0),
            med_dose_unit="mcg/kg/min",
        ),
        "medication_admin_intermittent": charted(
            (since >= 2) & (since % 8 == 2),
            "admin_dttm",
            med_category="meropenem",
            med_route_category="iv",
        ),
        "microbiology_culture": charted(since == 1, "collect_dttm", fluid_category="blood_buffy"),
    }


def infections(stays: int, seed: int) -> Tables:
    """The cases on which the tests compare Adult Sepsis Events, but others of them."""
    tables = clif_tables(cases(stays, first=seed * 10**6))
    tables["medication_admin_continuous"]["med_dose_unit"] = "mcg/kg/min"
    tables["respiratory_support"]["fio2_set"] = np.nan
    return tables


def write(tables: Tables, folder: Path) -> int:
    """Returns the number of rows."""
    folder.mkdir()
    shutil.copy(_LAYOUT, folder / "layout.sql")
    for name, frame in tables.items():
        duckdb.from_df(frame).write_parquet(str(folder / f"clif_{name}.parquet"))
    return sum(map(len, tables.values()))


def write_plain(folder: Path, path: Path) -> None:
    """The results in a folder as the plain table, in order of time."""
    with database([folder, path.parent]) as db:
        Staging(db, [folder], iter).sql.execute(
            f"""COPY (
                SELECT encounter, time::TIMESTAMP AS time, code, value::DOUBLE AS value, unit
                FROM sepsi.results ORDER BY time
            ) TO '{path}'"""
        )
