"""The scores and labels of exported files, part by part. The commands and notebooks share it."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from sepsi.alerts.decisions import decide
from sepsi.alerts.policy import Policy
from sepsi.clinical.hours import LONGEST_STAY, Hours
from sepsi.clinical.infection.label import Definition
from sepsi.clinical.scores import RULES
from sepsi.clinical.stays.cohort import Cohort
from sepsi.errors import ModelError
from sepsi.reports.columns import Columns
from sepsi.reports.label_table import label_columns
from sepsi.reports.score_table import score_columns
from sepsi.risk.card import read_folder
from sepsi.risk.model import Model, shipped_models
from sepsi.risk.scorer import Scorer
from sepsi.runtime.memory import rare_garbage_collection
from sepsi.runtime.parallel import in_parallel
from sepsi.runtime.words import counted
from sepsi.site import Site
from sepsi.sources.file_format import Progress
from sepsi.sources.files import cohorts, no_stay_found


@dataclass(frozen=True)
class Export:
    paths: Sequence[Path]
    site: Site
    note: Callable[[str], object]  # hears what could not be used, and the totals
    progress: Progress = iter

    def cohorts(self, in_parts: bool = True, for_scoring: bool = True) -> Iterator[Cohort]:
        rejected, notes, stays, ageless = Counter[str](), list[str](), 0, 0
        with rare_garbage_collection():
            for cohort in cohorts(self.paths, self.site, self.progress, in_parts, for_scoring):
                rejected += cohort.rejected
                notes += cohort.notes
                stays += len(cohort.stays)
                ageless += cohort.counts["unknown_age"]
                if cohort.stays:
                    yield cohort
        if rejected:
            reasons = (f"{n:,} {reason.replace('_', ' ')}" for reason, n in rejected.most_common())
            self.note(f"Not used: {', '.join(reasons)}.")
        for line in notes:
            self.note(line)
        if ageless:
            self.note(f"Stays of unknown age, which are scored as adults': {ageless:,}.")
        if not stays:
            raise no_stay_found(self.site)

    def scores(self, model: Path | None, inputs: bool) -> Iterator[Columns]:
        work = partial(decide, _scorer(model, self.site), Policy(self.site))
        total = Counter[str]()

        def batches() -> Iterator[Hours]:
            for cohort in self.cohorts():
                values = len(cohort.measurements) - cohort.rejected["no_stay"]
                total.update(stays=len(cohort.stays), values=values)
                for hours in Hours.batches(cohort.stays, cohort.measurements):
                    cut = hours.timeline.first_hour > hours.timeline.admission_hour
                    total.update(hours=len(hours), cut=int(cut.sum()))
                    yield hours

        for decisions in in_parallel(work, batches()):
            yield score_columns(decisions, inputs)
        if total["cut"]:
            self.note(
                f"Stays longer than {LONGEST_STAY // 24} days: {total['cut']:,}. Only their end is "
                "scored; look for a mistyped date."
            )
        self.note(
            f"Scored {counted(total['hours'], 'hour')} of {counted(total['stays'], 'stay')} "
            f"from {counted(total['values'], 'value')}."
        )

    def labels(self, definition: Definition) -> Iterator[Columns]:
        from sepsi.clinical.infection.definitions import label_cohort  # which scoring need not load

        stays, septic, unjudged = 0, 0, Counter[str]()
        for cohort in self.cohorts(for_scoring=False):
            labels = label_cohort(cohort, self.site, definition, self.site.zone)
            stays += len(labels)
            septic += sum(each.septic is True for each in labels)
            unjudged.update(each.reason for each in labels if each.septic is None)
            yield label_columns(cohort.stays, labels)
        self.note(f"Labelled {counted(stays, 'stay')} by {definition}: {septic:,} septic.")
        for reason, count in unjudged.most_common():
            self.note(f"  Not judged: {count:,}. {reason}.")


def _scorer(folder: Path | None, site: Site) -> Scorer:
    """A trained model takes the column of the shipped one of its name."""

    if folder is None:
        return Scorer(shipped_models(), site)
    card, weights = read_folder(folder)
    if card.classes or card.population != "adults" or card.name in RULES:
        raise ModelError(f"{card.name} cannot lead: the lead is an hourly model for adults.")
    return Scorer([*shipped_models(), Model(card, weights)], site, lead=card.name)
