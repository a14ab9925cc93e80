"""The results that open alerts rest on. No search shows a deletion, so each is asked after."""

from collections import defaultdict
from itertools import zip_longest

import numpy as np

from sepsi.clinical.arrays import Bools, Ints, run_starts
from sepsi.clinical.key_set import KeySet
from sepsi.clinical.record.measurements import DAY, HOUR, Measurements, key_of
from sepsi.monitor.record.roster import Roster
from sepsi.runtime.parallel import batches
from sepsi.store.alerting.alerts import open_alert_hours
from sepsi.store.database import Connection
from sepsi.store.record.measurements import load_measurements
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
    for some in batches(raised, _PATIENTS_AT_A_TIME):
        names = {key_of(name): name for name in some}
        values = load_measurements(connection, roster.source, dict.fromkeys(names, since))
        values = values[np.lexsort((values.time, values.signal, values.patient))]
        values = values[_deciding(values, {key: raised[name] for key, name in names.items()})]
        if len(values := values[~listed.holds(values.record)]):
            ids = load_ids(connection, roster.source, names).by_patient(values)
            found |= {names[key]: own for key, own in ids.items()}
    return found


def _deciding(values: Measurements, raised: dict[int, set[int]]) -> Bools:
    """Among values in order of patient, signal and time. `raised` has each patient's alerts."""
    starts = run_starts(values.patient)
    counts = np.diff(starts, append=len(values))
    chosen = np.repeat(counts <= _FEW, counts)
    series = np.repeat(np.arange(len(starts)), counts) * 256 + values.signal

    def choose_last(rows: Ints) -> None:
        chosen[rows[np.diff(series[rows], append=-1) != 0]] = True

    choose_last(np.arange(len(values)))
    alerts = (raised[patient] for patient in values.patient[starts].tolist())
    for times in zip_longest(*alerts, fillvalue=_NEVER):
        time = np.repeat(times, counts)
        choose_last(before := np.flatnonzero(values.time <= time))
        day = before[values.end[before] > time[before] - DAY]
        for sign in (1, -1):
            choose_last(day[np.lexsort((sign * values.value[day], series[day]))])
    return chosen
