"""Whole stays with their measurements, from a record that is complete."""

from collections import Counter
from dataclasses import dataclass, replace

import numpy as np

from sepsi.clinical.arrays import Bools
from sepsi.clinical.infection.care import NO_SOURCES, CareReader, Sources
from sepsi.clinical.infection.suspicion import suspicion_flags
from sepsi.clinical.record.directory import Directory
from sepsi.clinical.record.facts import Records
from sepsi.clinical.record.measurements import DAY, Measurements, key_of
from sepsi.clinical.site_rules import SiteRules
from sepsi.clinical.stays.building import resolve_stays
from sepsi.clinical.stays.dating import CLOCK_DRIFT, Dating, awaits_patient, lacks_end
from sepsi.clinical.stays.stay import Stay, assign
from sepsi.clinical.stays.unused import unused_facts
from sepsi.clinical.stays.weights import count_unweighed


@dataclass(frozen=True)
class Cohort:
    stays: list[Stay]
    measurements: Measurements
    rejected: Counter[str]
    records: Records
    notes: tuple[str, ...] = ()
    sources: Sources = NO_SOURCES  # what the whole history holds, of which this may be a part

    @property
    def counts(self) -> Counter[str]:
        """What was not used, and the stays that are scored as adults' for want of an age."""
        return self.rejected + Counter(unknown_age=sum(stay.age is None for stay in self.stays))


def build_cohort(
    records: Records,
    values: Measurements,
    rejected: Counter[str],
    site: SiteRules,
    now: float,
    for_scoring: bool = True,
) -> Cohort:
    """Every fact and value is part of a stay, or is counted in `rejected`.

    Only scoring needs to know when infection was suspected as seen at the time.
    """
    directory, rejected, ignored = Directory(records), rejected.copy(), site.encounters.ignored
    values = directory.resolve(values)
    if (future := _in_the_future(records, directory, values, now)).any():
        values, rejected["future_dated"] = values[~future], int(future.sum())
    doubtful = [
        contact
        for contact in records.contacts.values()
        if awaits_patient(contact)
        or (contact.state != "void" and (contact.start is None or lacks_end(contact, now)))
    ]
    if doubtful:
        dating = Dating(records, directory, values, ignored)
        records.add(dating.dated(contact, now) for contact in doubtful)
    events = records.events.values() if for_scoring else ()
    suspected = suspicion_flags(events, directory, CareReader(site))
    flagged = replace(records, diagnoses=records.diagnoses | {each.id: each for each in suspected})
    stays = resolve_stays(flagged, directory, site)
    owner = assign(stays, values)
    rejected["no_stay"] = int(np.count_nonzero(owner < 0))
    rejected["no_weight"] = count_unweighed(values, owner, values, owner)
    return Cohort(
        stays, values, rejected + unused_facts(records, directory, stays, ignored), records
    )


def _in_the_future(
    records: Records, directory: Directory, values: Measurements, now: float
) -> Bools:
    """Not of a patient whose contacts lie there too, as dates shifted for privacy do."""
    future = values.time > now + CLOCK_DRIFT
    if not future.any():
        return future
    present = set(np.unique(values.patient[~future]).tolist())
    shifted = [
        key_of(name)
        for contact in records.contacts.values()
        if contact.state != "void"
        for patient in [directory.survivor(contact.patient)]
        if max(contact.start or 0, 0 if lacks_end(contact, now) else contact.end or 0) > now + DAY
        or (contact.start is None and key_of(patient) not in present)
        for name in (patient, *directory.merged_into(patient))
    ]
    return future & ~np.isin(values.patient, shifted)
