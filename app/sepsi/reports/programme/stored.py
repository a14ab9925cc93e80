"""Summarises stays after their discharge, and makes a history from what the database holds."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import msgspec

from sepsi.clinical.hours import Hours
from sepsi.clinical.infection.label import Label
from sepsi.clinical.record.measurements import HOUR
from sepsi.reports.programme.history import EndedStay, History, PlacedBundle, Review, Selection
from sepsi.reports.programme.summary import Served, Summariser
from sepsi.reports.programme.what_ifs import WhatIfs
from sepsi.runtime.parallel import batches
from sepsi.store.access import audit
from sepsi.store.alerting.bundles import bundle_history
from sepsi.store.database import Connection
from sepsi.store.history import summaries
from sepsi.store.history.kept_stays import kept_stays, places_at, with_siblings
from sepsi.store.history.paged_alerts import paged_alerts_of, paged_alerts_raised
from sepsi.store.history.summaries import Summary

_STAYS_AT_A_TIME = 200
_decode_label = msgspec.json.Decoder(Label).decode


def summarise_stored(
    db: Connection, summariser: Summariser, keys: Sequence[int]
) -> Iterator[tuple[int, Summary]]:
    """A patient's other stays are scored too, since a value may belong to any of them."""
    for some in batches(keys, _STAYS_AT_A_TIME):
        by_source = defaultdict(list)
        for each in kept_stays(db, some):
            by_source[each.source].append(each)
        for chosen in by_source.values():
            kept, measurements = with_siblings(db, chosen)
            alerts, done = paged_alerts_of(db, [each.pk for each in kept]), 0
            for hours in Hours.batches([each.stay for each in kept], measurements):
                batch = kept[done : (done := done + len(hours.timeline.stays))]
                index = {each.pk: at for at, each in enumerate(batch)}
                served = Served(
                    [each.monitored_since for each in batch],
                    [(index[each.stay], each) for each in alerts if each.stay in index],
                )
                found = summariser.summarise(hours, served)[0]
                yield from ((pk, found[index[pk]]) for pk in some if pk in index)


def stored_history(
    db: Connection, selection: Selection, now: float, afresh: WhatIfs | None = None
) -> History:
    """With `afresh`, every stay is replayed under those what-ifs, not as at its discharge."""
    since, until = selection.since or -(2**62), selection.until or 2**62
    rows = summaries.discharged(db, since, until, selection.definition)
    legends, fresh = summaries.load_legends(db), {}
    if afresh:
        summariser = Summariser(afresh)
        fresh = dict(summarise_stored(db, summariser, [row[0] for row in rows]))
        legends |= summariser.legends
    stays = [
        _ended(row, fresh.get(row[0])) for row in rows if row[13] is not None or row[0] in fresh
    ]
    clocks = bundle_history(db, since, until)
    places = places_at(db, [(each.stay, each.bundle.clock.start) for each in clocks])
    history = History(
        stays,
        legends,
        [PlacedBundle(*place, each.bundle) for each, place in zip(clocks, places, strict=True)],
        alerts=paged_alerts_raised(db, since, until),
        left_out={
            "Not discharged yet": summaries.count_undischarged(db, until),
            "Discharged, and waiting to be summarised": len(rows) - len(stays),
        },
    )
    if (first := summaries.first_watched_hour(db)) is None:
        return history
    return replace(history, watched=(max(since, (first - 1) * HOUR), min(until, int(now))))


def _ended(row: tuple[Any, ...], fresh: Summary | None) -> EndedStay:
    label, review = row[8] and _decode_label(row[8]), row[9] and Review._make(row[9:13])
    fields: tuple[Any, ...] = (*row[:8], label, review, fresh or Summary(*row[13:]))
    return EndedStay(*fields)


def audit_reading(
    db: Connection, actor: audit.Actor, history: History, figures: dict[str, Any], shown: list[Any]
) -> None:
    """It names the patients whose missed cases were shown."""
    keys = {case["stay"] for case in shown}
    patients = [(each.source, each.patient) for each in history.stays if each.key in keys]
    chosen = ", ".join(f"{name} {value}" for name, value in figures["selection"].items() if value)
    audit.record(db, actor, "read_report", patients, chosen)
