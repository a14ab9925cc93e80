"""The `.psv` files of the PhysioNet/Computing in Cardiology Challenge 2019."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from sepsi.clinical.arrays import Floats
from sepsi.clinical.record.facts import Records
from sepsi.clinical.record.measurements import DECIMALS, HOUR, Measurements, key_of
from sepsi.clinical.signals import SIGNALS
from sepsi.clinical.stays.cohort import Cohort
from sepsi.clinical.stays.stay import Stay
from sepsi.errors import InputError
from sepsi.sources.tables.delimited import read_numbers

# A value goes to the first of its column's signals for which it is plausible.
COLUMNS = {
    "HR": ["heart_rate"],
    "O2Sat": ["spo2"],
    "Temp": ["temperature"],
    "SBP": ["systolic_bp"],
    "MAP": ["mean_bp"],
    "DBP": ["diastolic_bp"],
    "Resp": ["respiratory_rate"],
    "EtCO2": ["etco2"],
    "BaseExcess": ["base_excess"],
    "HCO3": ["bicarbonate"],
    "FiO2": ["fio2"],
    "pH": ["ph"],
    "PaCO2": ["paco2"],
    "SaO2": ["sao2"],
    "AST": ["ast"],
    "BUN": ["bun"],
    "Alkalinephos": ["alkaline_phosphatase"],
    "Calcium": ["calcium", "ionised_calcium"],  # the data mix the two
    "Chloride": ["chloride"],
    "Creatinine": ["creatinine"],
    "Bilirubin_direct": ["direct_bilirubin"],
    "Glucose": ["glucose"],
    "Lactate": ["lactate"],
    "Magnesium": ["magnesium"],
    "Phosphate": ["phosphate"],
    "Potassium": ["potassium"],
    "Bilirubin_total": ["bilirubin"],
    "TroponinI": ["troponin_i"],
    "Hct": ["hematocrit"],
    "Hgb": ["hemoglobin"],
    "PTT": ["ptt"],
    "WBC": ["wbc"],
    "Fibrinogen": ["fibrinogen"],
    "Platelets": ["platelets"],
}
_WANTED = (*COLUMNS, "Age", "Gender", "ICULOS", "SepsisLabel")
_AGE, _GENDER, _CLOCK, _LABEL = range(len(COLUMNS), len(_WANTED))


@dataclass(frozen=True)
class PhysioNetCohort(Cohort):
    """With two more columns, one entry per input row, stay after stay."""

    label: Floats  # SepsisLabel, which turns 1 six hours before onset; NaN when absent
    clock: Floats  # ICULOS, for baselines only: no model may use it


def read_physionet(files: Iterable[tuple[str, str, str]]) -> PhysioNetCohort:
    """Read (stay id, name for messages, text) triples. Row n of a file is hour n."""
    stays, tables = [], [np.empty((0, len(_WANTED)))]
    for name, origin, text in files:
        try:
            table = read_numbers(text, _WANTED)
        except InputError as error:
            raise InputError(f"{origin}: {error}") from None
        age, gender = (np.fmax.reduce(table[:, column]) for column in (_AGE, _GENDER))
        stays.append(
            Stay(
                id=name,
                patient=name,
                start=0,
                end=(len(table) - 1) * HOUR,
                age=float(age) if 0 <= age < np.inf else None,
                sex="male" if gender == 1 else "female" if gender == 0 else None,
                dated=False,
            )
        )
        tables.append(table)
    lengths = [len(table) for table in tables[1:]]
    keys = np.repeat(np.array([key_of(stay.id) for stay in stays], np.int64), lengths)
    hour = np.concatenate([np.arange(len(table)) for table in tables])
    columns = np.concatenate(tables).T

    parts, rejected = [], Counter[str]()
    for column, names in zip(columns, COLUMNS.values(), strict=False):
        rows = np.flatnonzero(~np.isnan(column))
        for signal in map(SIGNALS.__getitem__, names):
            low, high = signal.plausible
            fits = (column[rows] >= low) & (column[rows] <= high)
            at, rows = rows[fits], rows[~fits]
            parts.append(
                Measurements.of(
                    patient=keys[at],
                    encounter=keys[at],
                    time=hour[at] * HOUR,
                    signal=signal.id,
                    value=np.round(column[at], DECIMALS),
                )
            )
        rejected["implausible"] += len(rows)
    label, clock = columns[_LABEL].copy(), columns[_CLOCK].copy()
    return PhysioNetCohort(stays, Measurements.join(parts), +rejected, Records(), label, clock)
