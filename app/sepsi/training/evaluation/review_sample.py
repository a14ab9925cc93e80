"""A review sample stands alone in an evaluation, weighted back to the stays it was drawn from."""

from dataclasses import replace

import numpy as np
from msgspec import structs

from sepsi.clinical.arrays import Bools
from sepsi.reports.review_weights import review_weights
from sepsi.risk.model import Model
from sepsi.runtime.words import counted
from sepsi.site import Site
from sepsi.training.cohorts.dataset import Dataset, Progress, in_chunks
from sepsi.training.measures.replay import alert_hours, as_served, assess


def review_sample(
    data: Dataset, model: Model, site: Site, progress: Progress
) -> tuple[Dataset, list[str]]:
    """With warnings. The policy is replayed to tell which of the other stays would have alerted."""
    assert data.alerted is not None
    reviewed = ~np.isnan(data.alerted)
    alerted: Bools = data.alerted == 1
    if reviewed.all():
        problem = "the files hold only reviewed stays. Give all the stays of the period"
    else:
        risk = as_served(data, in_chunks(model.predict, data.all_hours, progress))
        (assessment,) = assess(data, site, risk, [structs.replace(model.card, alerting="on")])
        hours = alert_hours(data, assessment)
        alerted = np.where(reviewed, alerted, hours.ever(hours.high))
        lacks_a_kind = set(alerted.tolist()) != set(alerted[reviewed].tolist())
        problem = "it needs stays both with and without alerts" if lacks_a_kind else ""
    source = (
        f"The evaluation has only the {counted(reviewed.sum(), 'reviewed stay')}, weighted back to "
        f"{counted(alerted.sum(), 'stay')} with alerts and {(~alerted).sum():,} without. Rates, "
        "and the counts of pages and onsets, are estimates for all of them."
    )
    weighted = replace(
        data, weight=review_weights(alerted, reviewed), sources=(*data.sources, source)
    )
    warnings = [f"Not reliable: the review sample cannot be weighted back, since {problem}."]
    return weighted.select(reviewed), warnings if problem else []
