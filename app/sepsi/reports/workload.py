"""The one definition of workload: interruptions per 100 patient-days of real monitoring."""

import numpy as np

from sepsi.clinical.arrays import Bools, Floats, Ints
from sepsi.clinical.status import STALE, WITHHELD
from sepsi.reports.rates import Rate

HOURS_IN_100_DAYS = 2400


def monitored(status: Ints) -> Bools:
    """The hours with recent vital signs. Counting the rest would reward a ward for not charting."""
    return ~np.isin(status, (STALE, WITHHELD))


def workload(alerts: Floats, monitored_hours: Floats, unmonitored: Floats | None = None) -> Rate:
    """All are per stay. Every alert counts, whatever the outcome and whenever it came.

    There is no rate if most alerts are `unmonitored` ones, as where only results are recorded.
    """
    return Rate(alerts, monitored_hours, HOURS_IN_100_DAYS, unmonitored)
