"""A history from exported files, in which the policy is replayed and nobody answers."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from sepsi.alerts.bundle.chart import Known
from sepsi.alerts.bundle.replay import replay_bundles
from sepsi.clinical.hours import Hours
from sepsi.clinical.infection.care import events_by_stay
from sepsi.clinical.infection.definitions import label_stays
from sepsi.clinical.infection.label import Histories, Label
from sepsi.clinical.record.facts import SEPSIS_LABEL
from sepsi.clinical.record.measurements import HOUR
from sepsi.clinical.stays.cohort import Cohort
from sepsi.reports.programme.history import EndedStay, History, PlacedBundle, Review, Selection
from sepsi.reports.programme.summary import Summariser, wards_of
from sepsi.reports.programme.what_ifs import WhatIfs


def history_of_files(
    cohorts: Sequence[Cohort],
    what_ifs: WhatIfs,
    selection: Selection,
    reviews: Mapping[str, Review],
) -> History:
    """`reviews` are by Encounter id. An open stay counts as ending with its last measurement."""
    summariser, site = Summariser(what_ifs), what_ifs.scorer.site
    stays: list[EndedStay] = []
    bundles, labelled_by = [], None
    for cohort in cohorts:
        record = Histories(cohort.stays, cohort.measurements, cohort.records, site)
        if own := _own_labels(cohort):
            labels, labelled_by = [own.get(stay.id) for stay in cohort.stays], "files"
        else:
            labels = list(label_stays(record, selection.definition, site.zone))
        events = list(map(record.directory.resolve_event, cohort.records.events.values()))
        known, by_stay = Known.among(events, record.reader), events_by_stay(cohort.stays, events)
        done = 0
        for hours in Hours.batches(cohort.stays, cohort.measurements):
            batch = slice(done, done := done + len(hours.timeline.stays))
            summaries, assessment, course = summariser.summarise(hours)
            for stay, last, label, summary in zip(
                cohort.stays[batch], hours.timeline.last_hour, labels[batch], summaries, strict=True
            ):
                if selection.covers(end := stay.end or int(last) * HOUR):
                    who = (0, "", stay.id, stay.patient, end, stay.age, stay.sex)
                    stays.append(EndedStay(*who, None, label, reviews.get(stay.id), summary))
            ward, names = wards_of(hours)
            bundles += [
                PlacedBundle(names[at][ward[row]], str(hours.setting[row]), bundle)
                for at, row, bundle in replay_bundles(
                    assessment, course, by_stay[batch], known, site
                )
                if selection.covers(bundle.clock.start)
            ]
    history = History(stays, summariser.legends, bundles, labelled_by=labelled_by)
    return replace(history, dated=all(stay.dated for each in cohorts for stay in each.stays))


def _own_labels(cohort: Cohort) -> dict[str, Label | None]:
    return {
        each.encounter: Label(each.onset is not None, each.onset)
        for each in cohort.records.diagnoses.values()
        if each.flag == SEPSIS_LABEL
    }
