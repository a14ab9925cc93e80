"""Runs the alert policy on a short chart."""

import tomllib

from sepsi.alerts.policy import Policy
from sepsi.alerts.priority import Severity
from sepsi.risk.scorer import Scorer
from sepsi.site import Site
from tests.support.charts import chart

SHORT = {
    "hr": "heart_rate",
    "rr": "respiratory_rate",
    "sbp": "systolic_bp",
    "dbp": "diastolic_bp",
    "map": "mean_bp",
    "temp": "temperature",
}
SHIPPED = Policy(Site())


def site_with(policy):
    return Site(policy=tomllib.loads(policy))


def assess(*rows, site=None, models=(), **details):
    """As `chart`, with the short names of SHORT."""
    hours = chart(*rows, **{SHORT.get(name, name): value for name, value in details.items()})
    policy = Policy(site) if site else SHIPPED
    return policy.assess(Scorer(models, site or Site()).score(hours))


def states(*rows, **details):
    """Each hour's severity, as one word."""
    return " ".join(Severity(each).name.lower() for each in assess(*rows, **details).severity)
