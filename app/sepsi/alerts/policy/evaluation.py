"""Applies the policy's triggers to scored hours."""

import hashlib
from math import isfinite, isnan

import msgspec
import numpy as np

from sepsi.alerts.assessment import Assessment, Finding, Signs
from sepsi.alerts.policy.expressions import Evaluation
from sepsi.alerts.policy.notation import Notation
from sepsi.alerts.policy.reasons import reason
from sepsi.alerts.policy.table import SETTINGS, read_table
from sepsi.alerts.policy.terms import age, settings, terms
from sepsi.alerts.priority import Severity
from sepsi.clinical.arrays import Bools, Ints
from sepsi.clinical.moments import Moments
from sepsi.clinical.record.measurements import HOUR
from sepsi.clinical.status import vital_signs_age
from sepsi.risk.scorer import Scores
from sepsi.site import Site

_SEVERITY = {
    "off": Severity.NONE,
    "review": Severity.REVIEW,
    "high": Severity.HIGH,
    "shock": Severity.SHOCK,
}


class Policy:
    """A trigger holds in an hour if it held at any moment of it."""

    def __init__(self, site: Site) -> None:
        self.table = table = read_table(site.policy)
        notation = Notation(table, terms(site))
        for name, text in table.conditions.items():
            notation.condition(text, f"conditions.{name}")
        conditions = {
            name: notation.condition(trigger.when, f"triggers.{name}")
            for name, trigger in table.triggers.items()
        }
        self._conditions = {
            name: conditions[name]
            for name, trigger in table.triggers.items()
            if set(map(trigger.level, SETTINGS)) != {"off"}
        }
        self._recovery = notation.condition("not unresolved", "conditions")
        self._infection = notation.condition("sign_of_infection", "conditions")
        self._hypotension = notation.condition("hypotension", "conditions")
        for section in ("limits", "conditions"):
            notation.refuse_unused(section, site.policy.get(section, {}))
        self._signals = sorted(notation.signals)
        self.labels = {name: table.triggers[name].label for name in self._conditions}
        self.version = hashlib.sha256(msgspec.json.encode(table, order="sorted")).hexdigest()[:12]

    def assess(self, scores: Scores) -> Assessment:
        hours = scores.hours
        moments = Moments.of(hours, self._signals, self.table.lasts)
        on = Evaluation(scores, moments)
        cleared = np.zeros(len(hours), bool)
        by_moment = {name: self._severity(name, on) for name in self._conditions}
        for name, severity in by_moment.items():
            if self.table.triggers[name].cleared_within_minutes:
                listed = np.flatnonzero(severity == Severity.REVIEW)  # a page cannot be taken back
                severity[self._soon_normal(name, on, listed)] = Severity.NONE
                cleared[moments.row[self._clears_last_hour(name, on)]] = True
        ends = np.flatnonzero(moments.time % HOUR == 0)
        starts = np.append(0, ends + 1)
        return Assessment(
            {name: _by_hour(each, starts) for name, each in by_moment.items()},
            measured=(vital_signs_age(hours) < 1) & on[self._recovery][ends],
            cleared=cleared,
            comfort_care=hours.flag("comfort_care"),
            finding=lambda row: self._finding(on, by_moment, starts[row], starts[row + 1]),
            signs=lambda: self._signs(on, by_moment),
        )

    def _signs(self, on: Evaluation, by_moment: dict[str, Ints]) -> Signs:
        interrupts = np.zeros(len(on.moments), bool)
        for severity in by_moment.values():
            interrupts |= severity >= Severity.HIGH
        return Signs(on.moments, interrupts, on[self._infection], on[self._hypotension])

    def _severity(self, name: str, on: Evaluation) -> Ints:
        trigger, years = self.table.triggers[name], on.once(age)
        severity = np.zeros(len(years), np.int8)
        covered = (years >= trigger.from_age) & (years < trigger.under_age)
        if covered.any() and (holds := covered & on[self._conditions[name]]).any():
            for setting, there in on.once(settings).items():
                severity += (holds & there) * np.int8(_SEVERITY[trigger.level(setting)])
        return severity

    def _holds_at(self, name: str, on: Evaluation, some: Ints, time: Ints) -> Bools:
        if not len(some):
            return np.zeros(0, bool)
        return Evaluation(on.scores, on.moments.at(some, time))[self._conditions[name]]

    def _soon_normal(self, name: str, on: Evaluation, some: Ints) -> Ints:
        """Those of the moments that a normal repeat followed in time, and in the same hour."""
        time = on.moments.time[some]
        soon = 60 * self.table.triggers[name].cleared_within_minutes
        some, time = some[time % HOUR > 0], time[time % HOUR > 0]
        return some[~self._holds_at(name, on, some, time + np.minimum(soon, -time % HOUR))]

    def _clears_last_hour(self, name: str, on: Evaluation) -> Ints:
        """The moments of a normal repeat whose abnormal reading ended the hour before."""
        time = on.moments.time
        soon = 60 * self.table.triggers[name].cleared_within_minutes
        into_hour = (time - 1) % HOUR + 1
        some = np.flatnonzero((into_hour <= soon) & ~on[self._conditions[name]])
        some = some[self._holds_at(name, on, some, (time - into_hour)[some])]
        return some[~self._holds_at(name, on, some, time[some] - soon - 1)]

    def _finding(self, on: Evaluation, by_moment: dict[str, Ints], start: int, end: int) -> Finding:
        """It speaks of the hour's worst moment: the last at which most of the gravest held."""
        names = list(by_moment)
        severity = np.array([each[start:end] for each in by_moment.values()], np.int64)
        burden = (100**severity * (severity > 0)).sum(axis=0)
        worst = len(burden) - 1 - int(burden[::-1].argmax())
        at = start + worst
        order = np.argsort(-severity[:, worst], kind="stable")
        holding = [names[index] for index in order if severity[index, worst]]
        # A condition can hold because a value is unknown, and such a value has no wording.
        evidence = [
            [each for each in self._conditions[name].explain(on, at) if not isnan(each.value)]
            for name in holding
        ]
        pairs = (each.compared for each in evidence[0] if each.compared)
        compared = next((pair for pair in pairs if all(map(isfinite, pair))), (1.0, 1.0))
        words = reason([each for some in evidence for each in some], on.moments.one(at))
        return Finding(holding[0], *compared, words or self.labels[holding[0]])


def _by_hour(severity: Ints, starts: Ints) -> Ints:
    hours = len(starts) - 1
    if len(severity) == hours or not severity.any():
        return severity[:hours]
    return np.maximum.reduceat(severity, starts[:-1])
