"""What the data hold, as counts. Nothing here names a patient or gives a value."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import compress

import numpy as np

from sepsi.check.findings import Finding
from sepsi.check.suggestions import Suggestion, suggest
from sepsi.check.survey import Code, Surveyed, Unmapped
from sepsi.check.text import plain
from sepsi.clinical.intake.zones import SET_THE_ZONE
from sepsi.clinical.record.measurements import DAY
from sepsi.clinical.signals import SIGNALS, VITAL_SIGNS
from sepsi.clinical.stays.stay import assign
from sepsi.runtime.words import counted

_LOW_COVERAGE = 0.5


@dataclass(frozen=True)
class Summary:
    stays: int
    encounters: Counter[tuple[str, str, bool]]  # by class, status and whether it is in a stay
    overnight_classes: set[str]  # ignored, although their Encounters mostly last over a day
    coverage: Counter[str]  # stays with each signal
    values: Counter[str]
    units: dict[str, Counter[str]]
    unknown_units: Counter[tuple[str, str]]  # by signal and spelling
    rejected: Counter[str]
    unmapped: list[tuple[Code, Unmapped]]  # the most frequent first
    suggestions: dict[Code, Suggestion]
    lacks_zone: bool
    unplaced_wards: Counter[str]  # stays in each ward whose care setting is unknown

    def findings(self) -> Iterator[Finding]:
        fix = "Map the local codes in a site file; the starter file has suggestions."
        if not self.stays:
            yield Finding(
                "failed",
                "stays",
                "No stay was found. Check the Encounter classes and statuses, and "
                "encounters.ignored_classes in the site file.",
            )
        elif not any(self.coverage[name] for name in VITAL_SIGNS):
            yield Finding("failed", "vital signs", f"No stay has any, so none is scored. {fix}")
        elif rare := [n for n in VITAL_SIGNS if self.coverage[n] < _LOW_COVERAGE * self.stays]:
            yield Finding("warning", "vital signs", f"Most stays lack {', '.join(rare)}. {fix}")
        if self.overnight_classes:
            yield Finding(
                "warning",
                "classes",
                "Encounters of an ignored class mostly last over a day. If these are inpatients, "
                "take the class out of encounters.ignored_classes.",
            )
        if self.unplaced_wards:
            names = ", ".join(plain(name) for name, _ in self.unplaced_wards.most_common())
            yield Finding(
                "warning",
                "wards",
                f"These count as general wards, since nothing gives their care setting: {names}. "
                "Name it under [wards] in the site file.",
            )
        if self.unknown_units:
            yield Finding(
                "warning",
                "units",
                f"The unit of {counted(self.unknown_units.total(), 'value')} is unknown. Give its "
                "factor under [units] in the site file.",
            )
        if self.lacks_zone:
            yield Finding(
                "failed",
                "time zone",
                f"Some times have no offset, so the service cannot use them. {SET_THE_ZONE}",
            )


def summarise(survey: Surveyed, sample: Collection[str] | None = None) -> Summary:
    """With a sample of patients, coverage is that of their open stays."""
    cohort = survey.cohort()
    in_sample = [
        sample is None or (stay.end is None and any(name in sample for name in stay.patients))
        for stay in cohort.stays
    ]
    is_counted = np.array([*in_sample, False])  # the last stands for "no stay"
    owner = assign(cohort.stays, cohort.measurements)
    owner, signal = owner[is_counted[owner]], cohort.measurements.signal[is_counted[owner]]
    units: dict[str, Counter[str]] = defaultdict(Counter)
    unknown_units = Counter[tuple[str, str]]()
    for (_, ucum, printed), reading, reason, count in survey.outcomes():
        if reading.signal and reason == "unknown_unit":
            unknown_units[reading.signal.name, ucum or printed or ""] += count
        elif reading.signal and not reason:
            units[reading.signal.name][ucum or printed or ""] += count

    rejected = cohort.counts
    if sample is not None:  # only the sample's Patients were read, and its records more than once
        sampled = compress(cohort.stays, in_sample)
        rejected["unknown_age"] = sum(stay.age is None for stay in sampled)
        del rejected["repeated_resource"]

    watched = {name for stay in cohort.stays for name in (stay.id, *stay.parts)}
    contacts = survey.records.contacts.values()
    ignored = survey.site.encounters.ignored
    balance = Counter[str]()
    for contact in contacts:
        if contact.kind in ignored and contact.start is not None and contact.end is not None:
            balance[contact.kind] += 1 if contact.end - contact.start > DAY else -1
    return Summary(
        stays=int(is_counted.sum()),
        encounters=Counter(
            (v.kind, survey.statuses.get(v.id, ""), v.id in watched) for v in contacts
        ),
        overnight_classes=set(+balance),
        coverage=Counter({n: len(np.unique(owner[signal == s.id])) for n, s in SIGNALS.items()}),
        values=Counter({n: int((signal == s.id).sum()) for n, s in SIGNALS.items()}),
        units=units,
        unknown_units=unknown_units,
        rejected=+rejected,
        unmapped=sorted(survey.unmapped.items(), key=lambda item: (-item[1].count, item[0])),
        suggestions=suggest(survey),
        lacks_zone=survey.lacks_zone,
        unplaced_wards=Counter(
            ward
            for stay in cohort.stays
            if sample is None or stay.end is None  # of a server, only their Locations were read
            for ward in sorted({move.ward for move in stay.moves if move.setting == "unknown"})
            if ward
        ),
    )
