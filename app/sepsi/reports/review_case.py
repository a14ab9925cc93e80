"""All that a reviewer is shown of a stay: what Sepsis-3 asks for, and no risk, alert or label."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sepsi.clinical.arrays import Floats, Ints
from sepsi.clinical.hours import Hours
from sepsi.clinical.infection.care import Antimicrobial, Care, CareReader
from sepsi.clinical.infection.suspicion import SAME_COURSE
from sepsi.clinical.record.measurements import HOUR
from sepsi.clinical.samples import Samples
from sepsi.clinical.scores.phoenix import PHOENIX
from sepsi.clinical.scores.rule import Rule, added
from sepsi.clinical.scores.sofa import SOFA
from sepsi.clinical.stays.stay import Stay
from sepsi.site import Site
from sepsi.store.database import Connection
from sepsi.store.history.kept_stays import KeptStay
from sepsi.store.history.reviews import Review
from sepsi.store.record.events import load_events
from sepsi.store.record.timelines import kept_timeline, samples_of


class OrganScore(NamedTuple):
    """A row for the end of each hour."""

    rule: Rule
    time: Ints
    points: Floats  # a column for each of the rule's organs; NaN where it was not measured

    @property
    def total(self) -> Floats:
        """NaN while no organ is measured."""
        return added(*self.points.T)

    def changes(self) -> "OrganScore":
        """The first hour, and each in which an organ's points differ from the hour before."""
        points = np.nan_to_num(self.points, nan=-1)
        rows = np.diff(points, axis=0, prepend=np.nan).any(axis=1)
        return OrganScore(self.rule, self.time[rows], self.points[rows])


class Course(NamedTuple):
    """The orders and doses of one drug, until it is left off for two days."""

    drug: str
    entries: list[Antimicrobial]

    def times(self, state: str) -> list[int]:
        return [each.time for each in self.entries if each.state == state]


@dataclass(frozen=True)
class Case:
    review: Review
    stay: Stay
    end: int
    archived: bool  # it has only each hour's last values
    samples: dict[str, Samples]
    care: Care
    organs: OrganScore | None  # None for a birth stay, to which neither score applies


def load_case(db: Connection, review: Review, kept: KeptStay, end: int, site: Site) -> Case:
    timeline, others = kept_timeline(db, kept, end)
    events = load_events(db, kept.source, kept.stay.patients)
    care = CareReader(site).by_stay([kept.stay, *others], events)[0]
    organs = _organ_score(Hours.since(timeline, timeline.first_hour))
    return Case(review, kept.stay, end, kept.archived, samples_of(timeline), care, organs)


def courses(antimicrobials: Sequence[Antimicrobial]) -> list[Course]:
    """In order of their start."""
    found: list[Course] = []
    latest: dict[str, Course] = {}
    covered: defaultdict[str, int] = defaultdict(int)
    for each in antimicrobials:
        drug = each.product.drug
        if drug not in latest or each.time - covered[drug] > SAME_COURSE:
            latest[drug] = Course(drug, [])
            found.append(latest[drug])
        latest[drug].entries.append(each)
        covered[drug] = max(covered[drug], each.end or each.time)
    return found


def _organ_score(hours: Hours) -> OrganScore | None:
    rule = PHOENIX if hours.child[0] else SOFA
    if rule.excludes and rule.excludes(hours).any():
        return None
    points = np.column_stack(list(rule.components(hours).values()))
    return OrganScore(rule, hours.hour * HOUR, points)
