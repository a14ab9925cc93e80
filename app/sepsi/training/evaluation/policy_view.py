"""What a hospital would live with: the whole policy, replayed on whole stays."""

from typing import Any

import numpy as np
from msgspec import structs

from sepsi.alerts.policy import Policy
from sepsi.alerts.policy.table import SETTINGS
from sepsi.alerts.priority import Severity
from sepsi.clinical.arrays import Floats
from sepsi.reports.alert_hours import HOURS_BEFORE
from sepsi.reports.alert_measures import FIRST_HOURS, by_setting, late_against_early
from sepsi.risk.card import Card
from sepsi.site import Site
from sepsi.training.cohorts.dataset import Dataset
from sepsi.training.measures.replay import alert_hours, as_served, assess, can_lead


def policy_view(data: Dataset, site: Site, risk: Floats, card: Card) -> dict[str, Any]:
    """`risk` is for all the hours. A model that can lead does, even if it is not yet trusted to."""
    card, policy = structs.replace(card, alerting="on"), Policy(site)
    served = as_served(data, risk)
    (assessment,) = assess(data, site, served, [card])
    hours = alert_hours(data, assessment)
    settings = by_setting(hours, SETTINGS, np.ones(len(hours.stay), bool), data.weight)
    leads = can_lead(card) and not np.isnan(served).all()
    flags = {"high_trigger": assessment.severity >= Severity.HIGH, "high_alert": hours.high}
    not_septic = {"other_stays": hours.without_sepsis, "all_stays": hours.to_onset > HOURS_BEFORE}
    return {
        "version": policy.version,
        "model_leads": leads,
        "thresholds": {
            name: card.thresholds_for(name, site.thresholds.get(card.name))._asdict()
            for name in SETTINGS
            if leads and name in settings
        },
        "labels": policy.labels,
        "settings": settings,
        "first_48_hours": by_setting(
            hours, SETTINGS, hours.hours_in_stay <= FIRST_HOURS, data.weight
        ),
        "late_against_early": {
            whose: {
                name: late_against_early(hours, flag, rows, data.weight)
                for name, flag in flags.items()
            }
            for whose, rows in not_septic.items()
        },
    }
