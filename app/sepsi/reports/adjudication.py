"""Two blind reviewers label a stay and a third breaks ties."""

from collections.abc import Sequence
from statistics import median_low

from sepsi.clinical.record.measurements import HOUR, hour_of
from sepsi.clinical.stays.stay import BEFORE_ADMISSION, Stay
from sepsi.errors import ConflictError, InputError, NotFoundError
from sepsi.reports.review_case import Case, load_case
from sepsi.site import Site
from sepsi.store.access import audit
from sepsi.store.access.sessions import Identity
from sepsi.store.alerting.alerts import lock_feed
from sepsi.store.database import Connection
from sepsi.store.history import reviews
from sepsi.store.history.kept_stays import KeptStay, kept_stays
from sepsi.store.history.reviews import Review, Verdict

ONSETS_AGREE_HOURS = 6
LARGEST_SAMPLE = 1000


def settle(labels: Sequence[Verdict]) -> Verdict | None:
    """The majority's verdict, with the middle of three onsets or the earlier of two."""
    onsets = [label.onset for label in labels if label.onset is not None]
    if len(labels) - len(onsets) >= 2:
        return Verdict(False, None)
    if len(onsets) < 2:
        return None
    if len(labels) == 2 and max(onsets) - min(onsets) > ONSETS_AGREE_HOURS * HOUR:
        return None
    return Verdict(True, median_low(onsets))


def agreement(pairs: Sequence[tuple[bool, bool]]) -> tuple[float | None, float | None]:
    """The share of equal labels and Cohen's kappa, each None where it is undefined."""
    if not pairs:
        return None, None
    share = sum(first == second for first, second in pairs) / len(pairs)
    first, second = (sum(labels) / len(pairs) for labels in zip(*pairs, strict=True))
    by_chance = first * second + (1 - first) * (1 - second)
    return share, None if by_chance == 1 else (share - by_chance) / (1 - by_chance)


def draw_sample(
    db: Connection, actor: Identity, alerted: int, quiet: int, draw: str | None
) -> tuple[int, int]:
    """How many of each kind were found. A `draw` that has been made is not made again."""
    with db.transaction():
        lock_feed(db)  # purging holds it too
        if not (kinds := reviews.drawn_by(db, draw)):
            drawn = reviews.add_sample(db, alerted, quiet, draw)
            audit.record(db, actor, "sample_reviews", (stay[:2] for stay in drawn))
            kinds = [stay[2] for stay in drawn]
    return sum(kinds), len(kinds) - sum(kinds)


def send(db: Connection, actor: Identity, pk: int) -> None:
    """A chosen stay is no part of the random sample."""
    with db.transaction():
        lock_feed(db)  # purging holds it too
        kept = discharged_stay(db, pk)
        reviews.add_stay(db, pk)
        audit.record(db, actor, "send_for_review", [(kept.source, kept.stay.patient)])


def discharged_stay(db: Connection, pk: int) -> KeptStay:
    kept = next(iter(kept_stays(db, [pk])), None)
    if kept is None or kept.stay.end is None:
        raise NotFoundError("No discharged stay is stored under this number.")
    return kept


def open_case(db: Connection, id: int, reviewer: Identity, site: Site, now: float) -> Case:
    review, kept, end = _awaiting(db, id, reviewer, now)
    _audit(db, reviewer, "read_review", review)
    return load_case(db, review, kept, end, site)


def label(db: Connection, id: int, reviewer: Identity, verdict: Verdict, now: float) -> None:
    """The same label again, from the same person, does nothing."""
    if verdict.sepsis and verdict.onset is None:
        raise InputError("A stay with sepsis needs an onset.")
    if verdict.onset is not None and not verdict.sepsis:
        raise InputError("A stay without sepsis has no onset. Clear it, or say that it had sepsis.")
    with db.transaction():
        _found(db, id, reviewer)  # which waits for a label that is being saved
        if verdict in reviews.own_labels(db, id, reviewer.subject):
            return
        review, kept, end = _awaiting(db, id, reviewer, now)
        earliest, latest = onset_bounds(kept.stay, end)
        if verdict.onset is not None and not earliest <= verdict.onset <= latest:
            raise InputError("The onset lies outside the stay.")
        if settled := settle(reviews.add_label(db, id, reviewer.subject, verdict)):
            reviews.finish(db, id, settled)
        _audit(db, reviewer, "label_review", review)


def onset_bounds(stay: Stay, end: int) -> tuple[int, int]:
    return stay.start - BEFORE_ADMISSION, hour_of(end) * HOUR


def withdraw(db: Connection, id: int, admin: Identity) -> None:
    with db.transaction():
        _audit(db, admin, "delete_review", _found(db, id, admin))
        reviews.delete_review(db, id)


def _found(db: Connection, id: int, who: Identity) -> Review:
    review = reviews.find_review(db, id, who.subject)
    if review is None:
        raise NotFoundError("No review has this id.")
    return review


def _awaiting(
    db: Connection, id: int, reviewer: Identity, now: float
) -> tuple[Review, KeptStay, int]:
    review = _found(db, id, reviewer)
    if not review.awaits_reviewer:  # one message for both, or it would tell who agreed
        raise ConflictError("This stay needs no label from you: you gave one, or it has enough.")
    stays = kept_stays(db, [review.stay])
    if not stays:
        raise ConflictError("The hospital has withdrawn this stay. An admin can delete its review.")
    return review, stays[0], stays[0].stay.end or int(now)


def _audit(db: Connection, who: Identity, action: str, review: Review) -> None:
    audit.record(db, who, action, [(review.source, review.patient)], f"review {review.id}")
