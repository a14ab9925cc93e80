"""Hourly scores as a table: one row per stay and hour."""

import numpy as np

from sepsi.alerts.decisions import Decisions
from sepsi.clinical.record.measurements import HOUR
from sepsi.clinical.signals import INPUTS
from sepsi.clinical.status import STATUSES
from sepsi.reports.columns import Column, Columns


def score_columns(decisions: Decisions, inputs: bool) -> Columns:
    scores = decisions.scores
    hours = scores.hours
    names = np.array([stay.id for stay in hours.timeline.stays], dtype=object)
    dated = hours.per_stay(lambda stay: stay.dated)
    return {
        "encounter": Column("text", names[hours.stay].tolist()),
        "hour": Column("integer", hours.hours_in_stay),
        "time": Column("time", np.where(dated, hours.hour * HOUR, np.nan)),
        **{name: Column("number", result.value) for name, result in scores.results.items()},
        "status": Column("text", np.array(STATUSES, dtype=object)[scores.status].tolist()),
        **{name: Column("number", hours.last(name)) for name in (INPUTS if inputs else ())},
        "suspected_infection": Column(
            "integer", np.where(hours.flag("suspected_infection"), 1, np.nan)
        ),
        "risk": Column("number", decisions.risk),
        "alert": Column("text", [priority or "" for priority in decisions.priority]),
        "triggers": Column("text", decisions.triggers),
        "page": Column("integer", decisions.page),
    }
