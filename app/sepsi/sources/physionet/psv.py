"""The `.psv` files of the PhysioNet/Computing in Cardiology Challenge 2019."""

import re
from collections import Counter
from collections.abc import Iterable
from typing import Literal

import numpy as np

from sepsi.clinical.arrays import Floats, Ints, ranges
from sepsi.clinical.intake.codes import Reading
from sepsi.clinical.record.facts import SEPSIS_LABEL, Contact, Diagnosis, Move, Person, Records
from sepsi.clinical.record.measurements import HOUR, Measurements, key_of
from sepsi.clinical.signals import SIGNALS
from sepsi.clinical.stays.building import OLDEST
from sepsi.errors import InputError
from sepsi.sources.batch import Batch, listed
from sepsi.sources.tables.delimited import read_numbers, spelling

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
_WANTED = (*COLUMNS, "Age", "Gender", "SepsisLabel", "ICULOS")
_UNNEEDED = ("Unit1", "Unit2", "HospAdmTime")
_IDENTIFIES = re.compile(
    r"(p|pat|patient|subject|person|stay|icustay|hadm|encounter|visit|record|case)?"
    r"_?(id|no|number)?|mrn|file(_?name)?"
)
_SEVERAL = (
    "{}: the rows are not one patient's hours in order, since {}. "
    "Save each patient's stay in a file of its own."
)
_AGE, _GENDER, _LABEL, _HOURS = range(len(COLUMNS), len(_WANTED))
_LABEL_LEADS = 6 * HOUR  # SepsisLabel turns 1 this long before onset
_SEXES: dict[float, Literal["female", "male"]] = {0: "female", 1: "male"}
_IN_INTENSIVE_CARE = (Move(setting="intensive_care"),)


def read_physionet(files: Iterable[tuple[str, str, str]]) -> Batch:
    """Read (stay id, name for messages, text) triples. Row n of a file is hour n."""
    names, origins, tables = [], [], []
    unknown = Counter[str]()
    for name, origin, text in files:
        try:
            table, others = read_numbers(text, _WANTED, _UNNEEDED)
        except InputError as error:
            raise InputError(f"{origin}: {error}") from None
        for title, cells in others:
            if title and _IDENTIFIES.fullmatch(spelling(title)) and _has_several(title, cells):
                raise InputError(_SEVERAL.format(origin, f"{title} changes"))
            unknown[title] += len(cells)
        names.append(name)
        origins.append(origin)
        tables.append(table)
    if not tables:
        return Batch()
    lengths = np.array([len(table) for table in tables])
    keys = np.repeat(np.array(list(map(key_of, names)), np.int64), lengths)
    time = ranges(np.zeros_like(lengths), lengths) * HOUR
    columns = np.concatenate(tables).T
    _refuse_mixed_files(origins, np.cumsum(lengths) - lengths, columns)

    parts, rejected = [], Counter(unknown_column=unknown.total())
    for column, signals in zip(columns, COLUMNS.values(), strict=False):
        rows = np.flatnonzero(~np.isnan(column))
        for signal in map(SIGNALS.__getitem__, signals):
            values = Reading.unconverted(signal).convert(column[rows])
            fits = ~np.isnan(values)
            at, rows = rows[fits], rows[~fits]
            own = keys[at]
            parts.append(
                Measurements.of(
                    patient=own, encounter=own, time=time[at], signal=signal.id, value=values[fits]
                )
            )
        rejected["implausible"] += len(rows)
    records = _records(names, lengths, time, columns)
    notes = [f"Columns that are not read: {listed(unknown)}."] if unknown else []
    return Batch(records, Measurements.join(parts), rejected=+rejected, notes=notes)


def _has_several(title: str, cells: list[str]) -> bool:
    """A bare `id` that differs in every row only numbers the rows."""
    distinct = len(set(cells))
    return distinct > 1 and (distinct < len(cells) or spelling(title) not in ("id", "no", "number"))


def _refuse_mixed_files(origins: list[str], starts: Ints, columns: Floats) -> None:
    def spread(column: Floats) -> Floats:
        return np.fmax.reduceat(column, starts) - np.fmin.reduceat(column, starts)

    goes_back = np.diff(columns[_HOURS], prepend=np.nan) <= 0
    goes_back[starts] = False
    with np.errstate(invalid="ignore"):
        signs = {
            "Age changes": spread(columns[_AGE]) > 1,  # one birthday may fall in a stay
            "Gender changes": spread(columns[_GENDER]) > 0,
            "ICULOS starts again": np.logical_or.reduceat(goes_back, starts),
        }
    for sign, files in signs.items():
        if files.any():
            raise InputError(_SEVERAL.format(origins[files.argmax()], sign))


def _records(names: list[str], lengths: Ints, time: Ints, columns: Floats) -> Records:
    starts, label = np.cumsum(lengths) - lengths, columns[_LABEL]
    facts = (
        (lengths - 1) * HOUR,
        np.fmax.reduceat(columns[_AGE], starts),
        np.fmax.reduceat(columns[_GENDER], starts),
        np.logical_and.reduceat(np.isin(label, (0, 1)), starts),
        np.minimum.reduceat(np.where(label == 1, time + _LABEL_LEADS, np.inf), starts),
    )
    records = Records()
    for name, end, age, gender, labelled, onset in zip(
        names, *(each.tolist() for each in facts), strict=True
    ):
        records.people[name] = Person(name, sex=_SEXES.get(gender))
        records.contacts[name] = Contact(
            name,
            name,
            "closed",
            start=0,
            end=end,
            moves=_IN_INTENSIVE_CARE,
            age=age if 0 <= age <= OLDEST else None,
            dated=False,
        )
        if labelled:
            septic = onset < np.inf
            records.diagnoses[name] = Diagnosis(
                name,
                name,
                encounter=name,
                onset=int(onset) if septic else None,
                flag=SEPSIS_LABEL,
                status="active" if septic else "absent",
            )
    return records
