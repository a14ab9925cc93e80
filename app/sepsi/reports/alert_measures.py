"""Whom the alerts caught, what they cost, and which triggers did it.

Each measure covers some rows, such as one care setting's. A septic stay counts where its onset
lies, and any other stay wherever it has an hour.
"""

from typing import Any

import numpy as np

from sepsi.alerts.priority import Severity
from sepsi.clinical.arrays import Bools, Floats
from sepsi.clinical.record.measurements import DAY, HOUR
from sepsi.reports.alert_hours import AlertHours
from sepsi.reports.rates import Rate, estimates, ratio
from sepsi.reports.review_weights import weighted
from sepsi.reports.workload import workload

FIRST_HOURS = 48  # stays are compared over these, since a longer one has more chances to alert
EARLY, LATE = (12, 24), 72  # hours into the stay


def alert_rates(hours: AlertHours, rows: Bools) -> dict[str, Rate]:
    septic, others = hours.ever(rows & hours.at_onset), hours.ever(rows & hours.without_sepsis)
    listed, judged = hours.state >= Severity.REVIEW, rows & hours.judged_page

    def caught(alert: Bools) -> Rate:
        return Rate(septic & hours.ever(alert & hours.in_time), septic)

    def alerted(alert: Bools) -> Rate:
        return Rate(others & hours.ever(alert & rows), others)

    watched, pages = hours.count(rows & hours.monitored), hours.count(rows & hours.page)
    return {
        "septic_stays_high": caught(hours.high),
        "septic_stays_paged": caught(hours.page),
        "other_stays_high": alerted(hours.high),
        "septic_stays_review_or_high": caught(listed),
        "other_stays_review_or_high": alerted(listed),
        "pages_per_100_days": workload(
            pages, watched, hours.count(rows & hours.page & ~hours.monitored)
        ),
        "pages_per_100_stays": Rate(pages, hours.ever(rows).astype(np.float64), 100),
        "predictive_value": Rate(hours.count(judged & ~hours.false_alarm), hours.count(judged)),
        "hours_review_or_high": Rate(hours.count(rows & hours.monitored & listed), watched),
    }


def trigger_rates(hours: AlertHours, rows: Bools) -> dict[str, dict[str, Rate]]:
    """Of each trigger that ever held. Several can share a page or a catch."""
    septic, others = hours.ever(rows & hours.at_onset), hours.ever(rows & hours.without_sepsis)
    warning = hours.high_alerts_during(hours.in_time) & (hours.to_onset >= 0)
    caught, page = septic & hours.ever(warning), rows & hours.page
    pages, false_alarms = hours.count(page), hours.count(page & hours.false_alarm)
    held = {name: severity for name, severity in hours.triggers.items() if severity.any()}
    credit = {
        name: caught & hours.ever(warning & (severity >= Severity.HIGH))
        for name, severity in held.items()
    }
    alone = np.sum(list(credit.values()), axis=0) == 1
    found = {}
    for name, severity in held.items():
        holds, paged = severity > 0, page & (severity >= hours.state)
        if (holds & rows).any() or credit[name].any():
            found[name] = {
                "catches": Rate(credit[name], caught),
                "catches_alone": Rate(credit[name] & alone, caught),
                "false_alarms": Rate(hours.count(paged & hours.false_alarm), false_alarms),
                "pages": Rate(hours.count(paged), pages),
                "septic_stays": Rate(septic & hours.ever(holds & hours.in_time), septic),
                "other_stays": Rate(others & hours.ever(holds & rows), others),
            }
    return found


def measure_alerts(hours: AlertHours, rows: Bools, weight: Floats | None = None) -> dict[str, Any]:
    """The counts and both kinds of rates, with intervals. Triggers that page most come first."""
    by_trigger = trigger_rates(hours, rows)
    overall, present = alert_rates(hours, rows), hours.ever(rows)
    of_triggers = {f"{t} {k}": rate for t, rates in by_trigger.items() for k, rate in rates.items()}
    found = estimates(weighted(overall | of_triggers, weight), present)
    triggers = {t: {key: found[f"{t} {key}"] for key in rates} for t, rates in by_trigger.items()}
    return {
        "stays": int(present.sum()),
        "patient_days": int(rows.sum()) * HOUR / DAY,
        "monitored_days": int((rows & hours.monitored).sum()) * HOUR / DAY,
        "pages_while_unmonitored": int((rows & hours.page & ~hours.monitored).sum()),
        **{name: found[name] for name in overall},
        "triggers": dict(sorted(triggers.items(), key=lambda each: -each[1]["pages"]["count"])),
    }


def by_setting(
    hours: AlertHours, settings: tuple[str, ...], rows: Bools, weight: Floats | None = None
) -> dict[str, Any]:
    """`measure_alerts` for "all", and for each care setting that occurs."""
    parts = {name: rows & (hours.setting == name) for name in settings}
    whole = measure_alerts(hours, rows, weight)
    return {"all": whole} | {
        name: whole if (part == rows).all() else measure_alerts(hours, part, weight)
        for name, part in parts.items()
        if part.any()
    }


def late_against_early(
    hours: AlertHours, flagged: Bools, rows: Bools, weight: Floats | None = None
) -> dict[str, float]:
    """The share of the monitored rows that are flagged. A high ratio: long stays are flagged."""
    rows, hour = rows & hours.monitored, hours.hours_in_stay
    bands = {"early": rows & (hour >= EARLY[0]) & (hour < EARLY[1]), "late": rows & (hour >= LATE)}
    shares = {
        name: Rate(hours.count(flagged & band), hours.count(band)).value(weight)
        for name, band in bands.items()
    }
    return shares | {
        "ratio": ratio(shares["late"], shares["early"]),
        "late_stays": int(hours.ever(bands["late"]).sum()),
    }
