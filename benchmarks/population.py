"""A synthetic hospital for timing: ten Observations a patient every hour, as in intensive care.

It says nothing about accuracy. The same values come as FHIR and as stored measurements.
"""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np

from sepsi.clinical.record.measurements import HOUR, Measurements, key_of
from sepsi.clinical.signals import SIGNALS
from sepsi.runtime.clock import to_iso
from sepsi.simulator import resources

NOW = 1_798_812_060  # 14:01 UTC, when a rolling window is of middling length
# Signal, unit, mean, standard deviation, and how far sickness moves it
HOURLY = [
    ("systolic_bp", "mm[Hg]", 124, 9, -35),
    ("diastolic_bp", "mm[Hg]", 70, 6, -22),
    ("heart_rate", "/min", 76, 7, 45),
    ("respiratory_rate", "/min", 16, 1.8, 12),
    ("spo2", "%", 97, 0.8, -5),
    ("temperature", "Cel", 36.8, 0.25, 2.2),
    ("mean_bp", "mm[Hg]", 88, 6, -26),
    ("gcs", "{score}", 15, 0, -3),
    ("urine_output", "mL", 70, 15, -25),
]
LABS = [  # two of them each hour
    ("creatinine", "mg/dL", 0.9, 0.08, 1.2),
    ("lactate", "mmol/L", 1.2, 0.2, 3),
    ("wbc", "10*9/L", 8, 1, 10),
    ("platelets", "10*9/L", 240, 20, -130),
    ("bilirubin", "mg/dL", 0.6, 0.1, 1),
    ("glucose", "mg/dL", 115, 15, 50),
    ("potassium", "mmol/L", 4.1, 0.2, 0.4),
    ("bun", "mg/dL", 16, 2, 20),
    ("hemoglobin", "g/dL", 12, 0.5, -1),
    ("hematocrit", "%", 36, 1.5, -3),
    ("chloride", "mmol/L", 103, 2, 0),
    ("bicarbonate", "mmol/L", 25, 1.5, -6),
    ("calcium", "mg/dL", 8.9, 0.3, -0.6),
    ("magnesium", "mg/dL", 2, 0.1, 0),
    ("ph", "[pH]", 7.4, 0.02, -0.1),
    ("paco2", "mm[Hg]", 40, 2, -7),
]
_KINDS = HOURLY + LABS
_SICK_HOURS, _EPISODE_EVERY = 12, 400  # so 3% are sick, and 0.25% fall sick in any hour


@dataclass(frozen=True)
class Population:
    stays: int
    age_hours: int  # of every stay, at NOW
    seed: int

    @property
    def admitted(self) -> int:
        return NOW - self.age_hours * HOUR

    def records(self) -> Iterator[dict]:
        for number in range(self.stays):
            yield resources.patient(f"p{number}", birth_date=f"{1935 + number % 60}-05-01")
        yield from self.encounters()

    def encounters(self) -> Iterator[dict]:
        for number in range(self.stays):
            ward = [(f"ward{number // 30}", self.admitted, None)]
            yield resources.encounter(f"e{number}", f"p{number}", self.admitted, locations=ward)

    def charted(self, hour: int, stays: range) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Times, kinds and values in the hour before NOW + hour; one row per stay."""
        random = np.random.default_rng([self.seed, hour + 10**6, stays.start])
        number = np.array(stays)[:, None]
        labs = len(HOURLY) + (2 * (hour + number) + np.arange(2)) % len(LABS)
        kind = np.hstack([np.broadcast_to(np.arange(len(HOURLY)), (len(stays), len(HOURLY))), labs])
        mean, spread, shift = np.array([entry[2:] for entry in _KINDS], float).T[:, kind]
        sick = (hour + number * 7 + self.seed) % _EPISODE_EVERY < _SICK_HOURS
        value = mean + spread * random.standard_normal(kind.shape).clip(-3, 3) + shift * sick
        time = NOW + hour * HOUR - random.integers(90, HOUR, kind.shape)
        time[:, 1] = time[:, 0]  # the two pressures are one panel
        return time, kind, value.round(2)

    def stored(self, stays: range) -> Measurements:
        """Everything charted up to NOW."""
        hours = [self.charted(hour, stays) for hour in range(1 - self.age_hours, 1)]
        time, kind, value = (np.hstack(column) for column in zip(*hours, strict=True))
        return Measurements.of(
            record=np.random.default_rng([self.seed, stays.start]).integers(1, 2**63, time.size),
            patient=np.repeat([key_of(f"p{number}") for number in stays], time.shape[1]),
            encounter=np.repeat([key_of(f"e{number}") for number in stays], time.shape[1]),
            time=time.ravel(),
            signal=np.array([SIGNALS[entry[0]].id for entry in _KINDS])[kind.ravel()],
            value=value.ravel(),
        )

    def observations(self, hour: int, suffix: str = "") -> Iterator[str]:
        """Ten for each stay, as JSON, with ids that end in `suffix`."""
        columns = (column.tolist() for column in self.charted(hour, range(self.stays)))
        updated = to_iso(NOW + hour * HOUR - 30)
        for number, (times, kinds, values) in enumerate(zip(*columns, strict=True)):
            for at in range(1, len(kinds)):
                fields = {"id": f"{number}-{hour}-{at}{suffix}", "stay": number, "updated": updated}
                fields |= {"time": to_iso(times[at]), "value": values[at], "first": values[0]}
                yield _TEMPLATES[kinds[at]] % fields

    def bundle(self) -> bytes:
        """Whole stays, with their Patients and Encounters."""
        charted = (
            each for hour in range(1 - self.age_hours, 1) for each in self.observations(hour)
        )
        return page([*map(json.dumps, self.records()), *charted])


def page(entries: list[str], following: str | None = None) -> bytes:
    link = f'"link":[{{"relation":"next","url":"{following}"}}],' if following else ""
    body = ",".join(f'{{"resource":{entry},"search":{{"mode":"match"}}}}' for entry in entries)
    return f'{{"resourceType":"Bundle","type":"searchset",{link}"entry":[{body}]}}'.encode()


def pages(entries: Iterator[str], name: str) -> Iterator[bytes]:
    """Of 1,000 entries, linked as `name`-1, `name`-2 and so on."""
    batch, number = list(islice(entries, 1000)), 0
    while batch:
        following, number = list(islice(entries, 1000)), number + 1
        yield page(batch, f"?page={name}-{number}" if following else None)
        batch = following


def _template(kind: int) -> str:
    name, unit = _KINDS[kind][:2]
    about = {"patient": "p%(stay)d", "encounter": "e%(stay)d", "id": "o%(id)s"}
    if name == "diastolic_bp":
        resource = resources.blood_pressure(-111, -222, 0, **about)
    else:
        category = "vital-signs" if kind < len(HOURLY) else "laboratory"
        code = SIGNALS[name].loinc[0]
        resource = resources.observation(code, -222, unit, 0, category=category, **about)
        resource["code"]["coding"][0]["display"] = SIGNALS[name].label
    resource["effectiveDateTime"] = "%(time)s"
    resource["meta"] = {"versionId": "1", "lastUpdated": "%(updated)s"}
    text = json.dumps(resource, separators=(",", ":")).replace('"%"', '"%%"')
    return text.replace("-111", "%(first)s").replace("-222", "%(value)s")


_TEMPLATES = [_template(kind) for kind in range(len(_KINDS))]
