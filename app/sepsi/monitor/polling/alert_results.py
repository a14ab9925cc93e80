"""The results that open alerts rest on. No search shows a deletion, so each is asked after."""

from collections import defaultdict
from collections.abc import Callable
from itertools import zip_longest

import numpy as np

from sepsi.clinical.arrays import Ints, run_starts
from sepsi.clinical.key_set import KeySet
from sepsi.clinical.record.measurements import DAY, HOUR, Measurements, key_of
from sepsi.clinical.stays.stay import position_of
from sepsi.monitor.record.roster import Roster
from sepsi.runtime.parallel import batches, beside
from sepsi.store.alerting.alerts import open_alert_hours
from sepsi.store.database import Connection
from sepsi.store.record.measurements import load_packed
from sepsi.store.record.result_ids import load_ids

_FEW = 50  # values, of a patient who has so few that all are asked after
_PATIENTS_AT_A_TIME = 500
_NEVER = -(2**62)


def results_under_alerts(
    connection: Connection, roster: Roster, since: int, skipped: set[str], listed: KeySet
) -> dict[str, list[str]]:
    """By patient: each signal's newest value and, at each alert's start, its last value and its
    extremes of the day before. Those that the source has just `listed` need no asking."""
    stays = {each.pk: each.stay for each in roster.live}
    raised: defaultdict[str, set[int]] = defaultdict(set)
    for pk, hour in open_alert_hours(connection, list(stays)):
        for name in set(stays[pk].patients) - skipped:
            raised[name].add(hour * HOUR)
    found: dict[str, list[str]] = {}
    groups = (
        {key_of(name): name for name in some} for some in batches(raised, _PATIENTS_AT_A_TIME)
    )
    loaded = (
        (names, load_packed(connection, roster.source, dict.fromkeys(names, since)))
        for names in groups
    )

    def unlisted(group: tuple[dict[int, str], Callable[[], Measurements]]) -> Measurements:
        values = _deciding(group[1](), {key: raised[name] for key, name in group[0].items()})
        return values[~listed.holds(values.record)]

    for (names, _), chosen in beside(unlisted, loaded):
        if len(values := chosen.result()):
            ids = load_ids(connection, roster.source, names).by_patient(values)
            found |= {names[key]: own for key, own in ids.items()}
    return found


def _deciding(values: Measurements, raised: dict[int, set[int]]) -> Measurements:
    """Among values that come patient by patient. `raised` has the times of each one's alerts."""
    starts = run_starts(values.patient)
    counts = np.diff(starts, append=len(values))
    patient = np.repeat(np.arange(len(starts)), counts)
    series = values.signal.astype(np.int64) * len(starts) + patient
    # Sorting by signal alone is quick, and leaves little for the sort by time to do.
    order = np.argsort(values.signal, kind="stable")
    order = order[np.argsort(position_of(series, values.time)[order], kind="stable")]
    patient, series = patient[order], series[order]
    time, end, value = values.time[order], values.end[order], values.value[order]
    chosen = (counts <= _FEW)[patient]

    def choose_last(rows: Ints) -> None:
        chosen[rows[np.diff(series[rows], append=-1) != 0]] = True

    choose_last(np.arange(len(values)))
    alerts = (raised[key] for key in values.patient[starts].tolist())
    for times in zip_longest(*alerts, fillvalue=_NEVER):
        alerted = np.array(times)[patient]
        choose_last(before := np.flatnonzero(time <= alerted))
        day = before[end[before] > alerted[before] - DAY]
        runs = run_starts(series[day])
        for pick in (np.fmin, np.fmax):
            extreme = np.repeat(pick.reduceat(value[day], runs), np.diff(runs, append=len(day)))
            choose_last(day[value[day] == extreme])
    return values[order[chosen]]
