"""What the rules catch and cost on real emergency visits, as the manual gives it."""

from pathlib import Path

import numpy as np
import pandas as pd

from sepsi.alerts.priority import Severity
from sepsi.clinical.hours import Hours
from sepsi.clinical.record.measurements import Measurements, keys_of
from sepsi.clinical.signals import SIGNALS, VITAL_SIGNS
from sepsi.clinical.stays.stay import Stay
from sepsi.risk.scorer import Scorer
from sepsi.site import Site
from tests.support.charts import START
from tests.support.policy import SHIPPED


def arrivals(visits):
    ages = (visits.age_days / 365.25).fillna(visits.age + 0.5)
    stays = [Stay(str(n), str(n), START, START, age) for n, age in enumerate(ages)]
    keys, parts = keys_of([stay.id for stay in stays]), []
    for name in VITAL_SIGNS:
        known = visits[name].between(*SIGNALS[name].plausible).to_numpy()
        columns = {"patient": keys[known], "value": visits[name].to_numpy()[known]}
        time = np.full(known.sum(), START)
        parts.append(Measurements.of(time=time, signal=SIGNALS[name].id, **columns))
    return Hours.of(stays, Measurements.join(parts))


def test_the_rules_flood_nobody_and_the_manual_has_their_figures(test_data):
    visits = pd.read_csv(test_data / "nhamcs-visits" / "visits.csv.gz").query("year < 2020")
    hours = arrivals(visits)
    found = SHIPPED.assess(Scorer([], Site()).score(hours))
    septic, high = visits.sepsis.to_numpy() == 1, found.severity >= Severity.HIGH
    groups = ~hours.child & septic, ~hours.child & ~septic, hours.child

    assert high[groups[1]].mean() <= 0.01 and high[hours.child].mean() <= 0.015
    rows = {f"`{name}`": each > 0 for name, each in found.triggers.items() if each.any()}
    rows |= {"`high` or `shock`": high, "Any priority": found.severity > 0}
    manual = (Path(__file__).parents[3] / "docs/explanation/policy.md").read_text()
    for name, holds in rows.items():
        assert f"| {name} | {' | '.join(f'{holds[g].mean():.1%}' for g in groups)} |" in manual
