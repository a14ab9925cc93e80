"""Keeps stored clocks in step with their alerts and the record, and escalates a late antibiotic.

It works from what is stored, so any process may run it at any time.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from sepsi.alerts.bundle.chart import Chart, Known
from sepsi.alerts.bundle.clock import GRACE, RUNS_FOR, Clock, Ending, Item, ItemName
from sepsi.alerts.bundle.guidelines import GUIDELINES, guideline_for
from sepsi.alerts.bundle.items import fill_in
from sepsi.alerts.bundle_charts import ChartReader, KeptCharts
from sepsi.alerts.policy import Policy
from sepsi.alerts.workflow import checked_reason
from sepsi.clinical.record.measurements import DAY, HOUR
from sepsi.clinical.stays.stay import Stay
from sepsi.errors import ConflictError, InputError, NotFoundError, OutdatedError
from sepsi.runtime.clock import to_iso
from sepsi.runtime.parallel import batches
from sepsi.site import Site
from sepsi.store.access import audit
from sepsi.store.alerting import alerts, bundles
from sepsi.store.alerting.bundles import AlertFacts, Mark, Tracked
from sepsi.store.database import Connection
from sepsi.store.record.sources import load_sources

_RESUMES_WITHIN = HOUR  # so that undoing a dismissal does not set the clock back
_CHARTED_WITHIN = 6 * HOUR  # of the clock's end
_GIVEN_UP_AFTER = 4 * DAY
_ALERTS_AT_A_TIME = 250


@dataclass
class Tracker:
    site: Site
    policy: Policy

    def __post_init__(self) -> None:
        self._reader = ChartReader(self.site, self.policy)

    def update(
        self,
        connection: Connection,
        ids: Sequence[int],
        now: int,
        read: Collection[str] = (),
        kept: KeptCharts | None = None,
        read_to: int | None = None,
    ) -> None:
        """For alerts of one source. The patients in `read` have been read up to `now`, or only
        to `read_to`, when a long cycle began.

        Whoever passes `kept` removes from it each patient whose record changes.
        """
        for some in batches(ids, _ALERTS_AT_A_TIME):
            with connection.transaction():
                alerts.lock_feed(connection)
                found = bundles.alert_facts(connection, some)
                self._update(connection, found, now, read, {} if kept is None else kept, read_to)

    def mark(
        self,
        connection: Connection,
        alert: int,
        item: ItemName,
        reason: str | None,
        actor: audit.Actor,
        now: int,
        version: str | None = None,
    ) -> None:
        """Say that an item is not indicated or, with no reason at all, take that back.

        With the `version` that the actor saw, a mark that they did not see stands.
        """
        if reason is not None and not (reason := checked_reason(reason)):
            raise InputError("Say why it is not indicated.")
        with connection.transaction():
            alerts.lock_feed(connection)
            tracked = bundles.bundles_of_alerts(connection, [alert])[-1:]
            states = {each.name: each.state for t in tracked for each in t.bundle.items}
            if item not in states:
                raise NotFoundError("No alert with this id has such an item in its care bundle.")
            standing = tracked[0].marks.get(item)
            # What follows from a mark counts from its time, so a second reason keeps that.
            mark = Mark(standing.at if standing else now, str(actor), reason) if reason else None
            if mark == standing:
                return
            if reason and states[item] == "done":
                raise ConflictError("The record shows that it was done.")
            if version not in (None, tracked[0].version(item)):
                raise OutdatedError("The item has changed since this version.")
            (facts,) = bundles.alert_facts(connection, [alert])
            bundles.save_mark(connection, tracked[0].id, item, mark)
            action, patient = "not_indicated" if mark else "indicated", facts.patients[0]
            audit.record(
                connection, actor, action, [(facts.source, patient)], f"alert {alert} {item}"
            )
            self._update(connection, [facts], now, (), {})

    def _update(
        self,
        connection: Connection,
        found: list[AlertFacts],
        now: int,
        read: Collection[str],
        kept: KeptCharts,
        read_to: int | None = None,
    ) -> None:
        if not found:
            return
        facts, source = {each.id: each for each in found}, found[0].source
        stays = bundles.stays_of(connection, source, {n for each in found for n in each.patients})
        by_id = {stay.id: stay for stay in stays}
        clocks = _clocks(connection, facts, by_id, now)
        state = load_sources(connection)[source].treatment
        known = Known(*(name in state.known for name in Known._fields))
        own = [by_id.get(facts[each.alert].encounter) for each in clocks]
        pairs = list(zip(own, clocks, strict=True))
        charts = self._reader.charts(connection, source, stays, pairs, known, now, kept)
        changed, late = [], []
        for stay, each in pairs:
            chart = charts[stay.id] if stay else None
            alert = facts[each.alert]
            if is_read := all(name in read for name in alert.patients):
                each = each._replace(read_at=max(read_to, each.read_at or 0) if read_to else now)
            if stay and chart:
                each = self._filled(each, stay, chart, now)
            if chart and is_read and self._escalates(each, alert, now):
                late.append(each := each._replace(escalated_at=now))
            start = each.bundle.clock.start
            finished = (each.read_at or 0) > start + RUNS_FOR + _CHARTED_WITHIN
            changed.append((each, finished or now > start + _GIVEN_UP_AFTER))
        bundles.save_bundles(connection, changed)
        stored = {each.id: each.bundle.items for each in clocks}
        bundles.save_items(connection, [t for t, _ in changed if t.bundle.items != stored[t.id]])
        if late:
            bundles.mark_escalated(connection, [each.alert for each in late])
            alerts.announce(connection, list(map(_escalation, late)), now)

    def _filled(self, tracked: Tracked, stay: Stay, chart: Chart, now: int) -> Tracked:
        clock = tracked.bundle.clock
        if tracked.weight:  # it may be older than the values that were loaded
            chart = replace(chart, weights=[(0, tracked.weight), *chart.weights])
        guideline = GUIDELINES.get(tracked.bundle.guideline) or guideline_for(self.site, stay.age)
        marks = {name: mark.at for name, mark in tracked.marks.items()}
        bundle = fill_in(chart, clock, guideline, now, marks)
        items = [_as_read(item, tracked.read_at) for item in bundle.items]
        weight = float(chart.weights[-1][1]) if chart.weights else None
        return tracked._replace(bundle=bundle._replace(items=items), weight=weight)

    def _escalates(self, tracked: Tracked, alert: AlertFacts, now: int) -> bool:
        """Of a patient whose record has just been read."""
        return (
            tracked.bundle.item("antibiotics").state == "overdue"
            and (tracked.read_at or 0) >= (tracked.confirmed_at or now) + GRACE
            and tracked.escalated_at is None
            and alert.state != "open"  # one that has worsened is asking for someone already
            and tracked.bundle.clock.runs(now)
            and not (alert.silent or self.site.alerts.is_silent(alert.ward))
        )


def _clocks(
    connection: Connection, facts: dict[int, AlertFacts], stays: dict[str, Stay], now: int
) -> list[Tracked]:
    """The alerts' clocks, each started, stopped or resumed as its alert says."""
    stored = bundles.bundles_of_alerts(connection, list(facts))
    latest = {each.alert: each.bundle.clock for each in stored}
    confirmed = [
        (alert.id, alert.answered_at)
        for alert in facts.values()
        if alert.state == "confirmed"
        and alert.answered_at
        and alert.answered_at > now - RUNS_FOR
        and not _comfort_care(stays.get(alert.encounter), now, now)
        and not _goes_on(latest.get(alert.id), alert.answered_at)
    ]
    for alert, at in confirmed:
        bundles.start_on_confirmation(connection, alert, at)
    stored = bundles.bundles_of_alerts(connection, list(facts)) if confirmed else stored
    newest = {each.alert: each.id for each in stored}
    return [
        _following(each, facts[each.alert], stays.get(facts[each.alert].encounter), now)
        if each.id == newest[each.alert]
        else each
        for each in stored
    ]


def _goes_on(clock: Clock | None, confirmed_at: int) -> bool:
    return (
        clock is not None
        and confirmed_at < clock.start + RUNS_FOR
        and (
            clock.stop is None
            or clock.ending == "discharged"
            or confirmed_at - clock.stop < _RESUMES_WITHIN
        )
    )


def _following(tracked: Tracked, alert: AlertFacts, stay: Stay | None, now: int) -> Tracked:
    clock, confirmed_at = tracked.bundle.clock, tracked.confirmed_at
    if alert.answer in ("confirm", "dismiss") and (alert.answered_at or 0) >= clock.start:
        confirmed_at = (confirmed_at or alert.answered_at) if alert.answer == "confirm" else None
    elif alert.state == "confirmed":  # before the clock that its alert went on to start
        confirmed_at = confirmed_at or clock.start
    ends: list[tuple[int | None, Ending]] = [
        (_comfort_care(stay, clock.start, now), "comfort_care"),
        (stay.end if stay else alert.closed_at or now, "discharged"),
        (alert.closed_at if alert.state == "retracted" and not confirmed_at else None, "retracted"),
        (alert.closed_at if alert.state == "resolved" and not confirmed_at else None, "recovered"),
        (
            alert.answered_at if alert.state == "dismissed" and alert.answer == "dismiss" else None,
            "dismissed",
        ),
    ]
    if clock.ending in ("dismissed", "comfort_care") and not (
        alert.state == "confirmed" and _goes_on(clock, alert.answered_at or 0)
    ):
        ends.insert(0, (clock.stop, clock.ending))
    over = [(max(at, clock.start), why) for at, why in ends if at is not None and at <= now]
    stop, ending = min(over, key=lambda each: each[0], default=(None, None))
    bundle = tracked.bundle._replace(clock=clock._replace(stop=stop, ending=ending))
    return tracked._replace(bundle=bundle, confirmed_at=confirmed_at)


def _comfort_care(stay: Stay | None, since: int, now: int) -> int | None:
    """When the first order began that was in force at any time in a period."""
    orders = (flag for flag in (stay.flags if stay else ()) if flag.name == "comfort_care")
    return min(
        (f.start for f in orders if f.start <= now and (f.end or now + 1) > since), default=None
    )


def _as_read(item: Item, read_at: int | None) -> Item:
    """Nothing is overdue until the record has been read past its time."""
    unproven = item.state == "overdue" and (read_at or 0) <= (item.due or 0)
    return item._replace(state="due") if unproven else item


def _escalation(tracked: Tracked) -> alerts.Event:
    due = to_iso(tracked.bundle.item("antibiotics").due or 0)
    return alerts.Event(
        tracked.alert, "escalated", None, {"reason": "antibiotics_overdue", "due": due}
    )
