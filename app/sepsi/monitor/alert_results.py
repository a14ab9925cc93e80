"""The results that open alerts rest on. No search shows a deletion, so each is asked after."""

from collections import defaultdict

import numpy as np

from sepsi.clinical.arrays import Ints, run_starts
from sepsi.clinical.record.measurements import DAY, HOUR, Measurements, key_of
from sepsi.monitor.roster import Roster
from sepsi.runtime.parallel import batches
from sepsi.store.alerts import open_alert_hours
from sepsi.store.database import Connection
from sepsi.store.measurements import load_measurements
from sepsi.store.result_ids import load_ids

_FEW = 50  # values, of a patient who has so few that all are asked after
_PATIENTS_AT_A_TIME = 500


def results_under_alerts(
    connection: Connection, roster: Roster, since: int, skipped: set[str]
) -> dict[str, list[str]]:
    """By patient: each signal's newest value and, at each alert's start, its last value and its
    extremes of the day before."""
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
        starts = run_starts(values.patient).tolist()
        rows = [
            start + _deciding(values[start:end], raised[names[int(values.patient[start])]])
            for start, end in zip(starts, [*starts[1:], len(values)], strict=False)
        ]
        if rows:
            ids = load_ids(connection, roster.source, names).by_patient(
                values[np.concatenate(rows)]
            )
            found |= {names[key]: own for key, own in ids.items()}
    return found


def _deciding(values: Measurements, raised: set[int]) -> Ints:
    """Rows among one patient's values, which are in order of signal and time."""
    rows = np.arange(len(values))
    if len(values) <= _FEW:
        return rows

    def last_of_each(ordered: Ints) -> Ints:
        last: Ints = ordered[np.diff(values.signal[ordered].astype(int), append=-1) != 0]
        return last

    chosen = [last_of_each(rows)]
    for time in raised:
        before = rows[values.time <= time]
        day = before[values.end[before] > time - DAY]
        chosen.append(last_of_each(before))
        for sign in (1, -1):
            chosen.append(
                last_of_each(day[np.lexsort((sign * values.value[day], values.signal[day]))])
            )
    return np.concatenate(chosen)
