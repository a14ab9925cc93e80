"""Counts what a live source sent and no stay took, by reason."""

from collections import Counter

import numpy as np

from sepsi.clinical.arrays import Ints, integers
from sepsi.clinical.key_set import KeySet
from sepsi.clinical.record.measurements import Measurements
from sepsi.clinical.stays.dating import CLOCK_DRIFT
from sepsi.clinical.stays.unused import unused_facts
from sepsi.monitor.record.roster import Roster
from sepsi.site import Site
from sepsi.sources.batch import Batch


def unused_of_batch(batch: Batch, roster: Roster, site: Site) -> Counter[str]:
    """Its facts that are part of no monitored stay, and its values of other patients."""
    facts, unused = batch.records, Counter[str]()
    if facts.people or facts.contacts or facts.diagnoses or facts.events:
        stays = [each.stay for each in roster.live]
        unused = unused_facts(facts, roster.directory, stays, site.encounters.ignored)
        unused["unknown_age"] = sum(
            s.age is None and s.id in facts.contacts for s in stays if s.patient
        )
    if len(batch.measurements):
        patients = roster.directory.resolve(batch.measurements).patient
        ours = KeySet(integers(roster.keys.values())).holds(patients)
        unused["not_monitored"] = len(ours) - int(np.count_nonzero(ours))
    return +unused


def unused_of_stored(added: Measurements, owner: Ints, now: int) -> Counter[str]:
    """These are kept all the same, since their time or their stay may yet come."""
    future = added.time > now + CLOCK_DRIFT
    return +Counter(future_dated=int(future.sum()), no_stay=int((~future & (owner < 0)).sum()))
