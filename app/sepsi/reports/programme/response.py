"""What followed the pages: answers, antibiotics and the rest of the bundle."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from sepsi.alerts.bundle.clock import LABELS, Bundle
from sepsi.reports.rates import Counted, Median, median, share
from sepsi.store.history.paged_alerts import PagedAlert

# A reason is free text and may name someone, so one is shown only if that many stays share it.
FEWEST_STAYS = 3
_MOST_REASONS = 10


def minutes_to_answer(alerts: Iterable[PagedAlert]) -> Median:
    answered = (each for each in alerts if each.answered_at and not each.silent)
    return median([max((each.answered_at or 0) - each.pages[0][0], 0) / 60 for each in answered])


def dismissed(alerts: Sequence[PagedAlert]) -> Counted:
    return _share([each.dismissal is not None for each in alerts if not each.silent])


def answers(alerts: Sequence[PagedAlert]) -> dict[str, Any]:
    """Of the alerts that reached someone."""
    voiced = [each for each in alerts if not each.silent]
    return {
        "alerts": len(voiced),
        "silent": len(alerts) - len(voiced),
        "answered": _share([each.answered_at is not None for each in voiced]),
        "minutes_to_answer": minutes_to_answer(voiced),
        "escalated": _share([each.escalated for each in voiced]),
        "confirmed": _share([each.confirmed for each in voiced]),
        "dismissed": dismissed(voiced),
        "reasons": _reasons(voiced),
    }


def _reasons(alerts: Sequence[PagedAlert]) -> list[dict[str, Any]]:
    alike = defaultdict(list)
    for each in alerts:
        if each.dismissal is not None:
            alike[each.dismissal.casefold().strip(" .!")].append(each)
    common = [some for some in alike.values() if len({e.stay for e in some}) >= FEWEST_STAYS]
    common = sorted(common, key=len, reverse=True)[:_MOST_REASONS]
    found = [{"reason": some[0].dismissal, "alerts": len(some)} for some in common]
    others = sum(map(len, alike.values())) - sum(map(len, common))
    return found + [{"reason": None, "alerts": others}] * bool(others)


def minutes_to_antibiotics(bundles: Iterable[Bundle]) -> Median:
    """Of those who were not on them already."""
    return median(
        [each for each in map(_antibiotics_after, bundles) if each is not None and each >= 0]
    )


def _antibiotics_after(bundle: Bundle) -> float | None:
    done = bundle.item("antibiotics").done
    return None if done is None else (done - bundle.clock.start) / 60


def completed(bundles: Iterable[Bundle]) -> Counted:
    return _share([met for each in bundles if (met := each.met) is not None])


def treatment(bundles: Sequence[Bundle]) -> dict[str, Any]:
    states = Counter(
        (item.name, "late" if item.late and item.state == "done" else item.state)
        for bundle in bundles
        for item in bundle.items
    )
    items = []
    for name, label in LABELS.items():
        done, late, overdue = (states[name, each] for each in ("done", "late", "overdue"))
        if done + late + overdue + states[name, "unknown"]:
            counts = {"late": late, "not_done": overdue, "unknown": states[name, "unknown"]}
            items.append({"label": label, "in_time": share(done, done + late + overdue), **counts})
    waits = np.array(list(map(_antibiotics_after, bundles)), float)
    return {
        "clocks": len(bundles),
        "already_on_antibiotics": int((waits < 0).sum()),
        "minutes_to_antibiotics": minutes_to_antibiotics(bundles),
        "completed": completed(bundles),
        "items": items,
    }


def _share(flags: Sequence[bool]) -> Counted:
    return share(sum(flags), len(flags))
