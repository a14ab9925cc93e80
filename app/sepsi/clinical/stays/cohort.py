"""Whole stays with their measurements, from a record that is complete."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace

from sepsi.clinical.record.directory import Directory
from sepsi.clinical.record.facts import Records
from sepsi.clinical.record.measurements import Measurements, key_of
from sepsi.clinical.site_rules import SiteRules
from sepsi.clinical.stays.building import resolve_stays
from sepsi.clinical.stays.stay import Stay, assign


@dataclass(frozen=True)
class Cohort:
    stays: list[Stay]
    measurements: Measurements
    rejected: Counter[str]
    records: Records


def build_cohort(
    records: Records, measurements: Measurements, rejected: Counter[str], site: SiteRules
) -> Cohort:
    """An undated contact starts with its first value."""
    directory, rejected = Directory(records), rejected.copy()
    measurements = directory.resolve(measurements)
    undated = [c for c in records.contacts.values() if c.start is None and c.state != "void"]
    if undated:
        order = np.argsort(-measurements.time)
        encounters, times = measurements.encounter[order], measurements.time[order]
        first = dict(zip(encounters.tolist(), times.tolist(), strict=True))
        for contact in undated:
            start = first.get(key_of(contact.id))
            records.add([replace(contact, start=start)])
            rejected["undated_encounter"] += start is None
    stays = resolve_stays(records, directory, site)
    rejected["no_stay"] = int(np.count_nonzero(assign(stays, measurements) < 0))
    return Cohort(stays, measurements, +rejected, records)
