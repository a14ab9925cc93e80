"""What becomes of the alerts of a stay that is one no more."""

from collections import defaultdict
from collections.abc import Collection, Sequence

from sepsi.alerts.priority import HIGH
from sepsi.store.alerting import alerts, episodes
from sepsi.store.database import Connection
from sepsi.store.record.roster import MonitoredStay

_ONLY_OPEN = 2**31 - 1  # no resolved alert has held since this hour


def hand_over_alerts(
    connection: Connection,
    vanished: Sequence[MonitoredStay],
    live: Sequence[MonitoredStay],
    now: float,
) -> None:
    """They go to the stay that now holds any of its Encounters. If none does, they are void."""
    if not vanished:
        return
    alerts.lock_feed(connection)
    by_part = {part: each for each in live for part in (each.stay.id, *each.stay.parts)}
    by_patient = {
        name: each for each in live if each.stay.end is None for name in each.stay.patients
    }
    hosts = set()
    for monitored in vanished:
        stay = monitored.stay
        holders = (by_part[name] for name in (stay.id, *stay.parts) if name in by_part)
        own = (each for each in holders if stay.patient in each.stay.patients)
        # One that could not be read stood in for whichever stay the patient has.
        if host := by_patient.get(stay.patient) if stay.unread else next(own, None):
            alerts.move_alerts(connection, monitored.pk, host.pk)
            hosts.add(host.pk)
    withdrawn = alerts.open_alerts(connection, [monitored.pk for monitored in vanished])
    events = [
        alerts.Event(id, "retracted", "retracted", {"reason": "encounter_withdrawn"})
        for id in withdrawn
    ] + [
        alerts.Event(id, "resolved", "resolved", {"reason": "merged"})
        for id in _surplus(connection, hosts)
    ]
    alerts.announce(connection, events, now)


def _surplus(connection: Connection, stays: Collection[int]) -> list[int]:
    """Where both stays had an alert of a kind, the more urgent or else the older one goes on."""
    since = dict.fromkeys(stays, _ONLY_OPEN)
    kinds: dict[tuple[int, str], list[int]] = defaultdict(list)
    for crossing in episodes.score_alerts(connection, since):
        kinds[crossing.stay, crossing.score].append(crossing.id)
    for alert in sorted(
        episodes.patient_alerts(connection, since), key=lambda a: a.priority != HIGH
    ):
        kinds[alert.stay, ""].append(alert.id)
    return [id for ids in kinds.values() for id in ids[1:]]
