"""The cultures among a patient's events. The rules are in data/care.toml."""

import re
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from typing import Literal, NamedTuple

from sepsi.clinical.infection.wording import says
from sepsi.clinical.record.facts import Event, Term
from sepsi.clinical.record.measurements import DAY, HOUR
from sepsi.clinical.tables import load_table

_RULES = load_table("sepsi.clinical", "care")["cultures"]

Result = Literal["positive", "negative", "unknown"]


class Culture(NamedTuple):
    time: int
    specimen: str  # blood, urine, respiratory, fluid or other
    taken: bool  # otherwise it is only known to have been ordered
    result: Result  # as it stands in the end, so not for anything judged at the time


@lru_cache(maxsize=10_000)
def specimen_of(test: Term, specimen: Term) -> str:
    """Empty for a screening swab and for a test that is no culture."""
    both = test + specimen
    if says(_RULES["screening"], both) or says(_RULES["not_cultures"], both):
        return ""
    kinds = _RULES["specimens"].items()
    named = (kind for term in (specimen, test) for kind, pattern in kinds if says(pattern, term))
    return next(named, "other")


def cultures_among(events: Sequence[Event]) -> list[Culture]:
    """From events that are about cultures: one for each time and kind of specimen, in order."""
    results: dict[tuple[int, str], set[Result]] = defaultdict(set)
    grown, orders = set(), []
    tested = {event.based_on for event in events}
    for event in events:
        if (time := event.time) is None or event.id in tested:
            continue
        if _names_organism(event.what):
            grown |= set() if says(_RULES["void"], event.what) else {time}
        elif specimen := specimen_of(event.what, event.route):
            if event.kind == "order":
                orders.append(Culture(time, specimen, event.status == "done", "unknown"))
            else:
                results[time, specimen].add(_result(event.result))
    taken = [
        Culture(time, specimen, True, _overall(found, time in grown))
        for (time, specimen), found in results.items()
    ]
    if not orders:
        return sorted(taken)
    # An order stays beside its sample, since it dates the suspicion.
    samples = sorted((each.specimen, each.time) for each in taken)
    ordered = {
        each._replace(taken=each.taken and not _has_sample(each, samples)) for each in orders
    }
    return sorted([*taken, *ordered])


def _has_sample(order: Culture, samples: list[tuple[str, int]]) -> bool:
    first = bisect_left(samples, (order.specimen, order.time - HOUR))
    return first < bisect_right(samples, (order.specimen, order.time + DAY))


@lru_cache(maxsize=10_000)
def _names_organism(what: Term) -> bool:
    return any(re.search(_RULES["organisms"], system) for system, _ in what.codes)


@lru_cache(maxsize=10_000)
def _result(result: Term) -> Result:
    if says(_RULES["negative"], result):
        return "negative"
    grew = says(_RULES["positive"], result) and not says(_RULES["void"], result)
    return "positive" if grew else "unknown"


def _overall(results: set[Result], organism_named: bool) -> Result:
    if "positive" in results or (organism_named and "unknown" in results):
        return "positive"
    return "negative" if "negative" in results else "unknown"
