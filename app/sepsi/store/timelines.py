"""Rebuilds a stored stay from its measurements, to explain or to chart it."""

import numpy as np

from sepsi.clinical.hours import LOOK_BACK, Hours
from sepsi.clinical.record.measurements import hour_of, key_of
from sepsi.clinical.samples import Samples
from sepsi.clinical.signals import INPUTS
from sepsi.clinical.stays.stay import BEFORE_ADMISSION, assign
from sepsi.clinical.timeline import Timeline
from sepsi.risk.explanations import explain
from sepsi.risk.scorer import Scorer
from sepsi.store.database import Connection
from sepsi.store.measurements import day_of, load_days
from sepsi.store.packed_scores import Layout, pack
from sepsi.store.roster import stay_with_siblings
from sepsi.views.scores import Score


def explain_stored(
    connection: Connection, scorer: Scorer, source: str, pk: int, hour: int
) -> dict[str, Score]:
    timeline = _stored_timeline(connection, source, pk, hour - LOOK_BACK, hour)
    scores = scorer.score(Hours.since(timeline, timeline.last_hour))
    views = Layout.of(scorer).view(pack(scores)[0], hour, 0, inputs=False)["scores"]
    given = [name for name in scorer.models if views[name]["value"] is not None]
    for name, reasons in zip(
        given, explain(scorer, scores.hours, [(n, 0) for n in given]), strict=True
    ):
        views[name]["contributors"] = reasons
    return {name: views[name] for name in scorer.models}


def stored_samples(
    connection: Connection, source: str, pk: int, first_hour: int, last_hour: int
) -> dict[str, Samples]:
    """Each input that the stay has, at its own times, up to the last hour."""
    timeline = _stored_timeline(connection, source, pk, first_hour, last_hour)
    found = {name: timeline.samples(name) for name in INPUTS}
    found = {name: samples[~np.isnan(samples.value)] for name, samples in found.items()}
    return {name: samples for name, samples in found.items() if len(samples)}


def _stored_timeline(
    connection: Connection, source: str, pk: int, first_hour: int, last_hour: int
) -> Timeline:
    stay, *siblings = stay_with_siblings(connection, pk)
    since = dict.fromkeys(map(key_of, stay.patients), day_of(stay.start - BEFORE_ADMISSION))
    measurements = load_days(connection, source, since)
    owner = np.where(assign([stay, *siblings], measurements) == 0, 0, -1)
    first = min(max(hour_of(stay.start), first_hour), last_hour)
    return Timeline([stay], measurements, owner, np.array([first]), np.array([last_hour]))
