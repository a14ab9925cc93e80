"""Pregnancy, comfort care and the like, as periods of a stay. The rules are in data/flags.toml."""

import re
from bisect import bisect_right
from collections.abc import Collection, Iterator, Sequence
from functools import lru_cache

import msgspec

from sepsi.clinical.record.facts import Diagnosis
from sepsi.clinical.record.measurements import DAY
from sepsi.clinical.stays.stay import FlagPeriod
from sepsi.clinical.tables import load_table

_NOTHING = "(?!)"
_FOREVER = 2**62


class FlagRule(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    icd10: str = _NOTHING
    icd9: str = _NOTHING
    snomed: tuple[str, ...] = ()
    acute: str = _NOTHING
    days: int | None = None
    one_stay: bool = False
    ended_by: str = ""
    followed_by: str = ""


FLAGS = msgspec.convert(load_table("sepsi.clinical", "flags"), dict[str, FlagRule])


def flags_of(diagnosis: Diagnosis) -> tuple[str, ...]:
    if diagnosis.status == "withdrawn":
        return ()
    if diagnosis.flag:
        return (diagnosis.flag,) if diagnosis.flag in FLAGS else ()
    return _implied(diagnosis.codes, diagnosis.icd9, diagnosis.snomed)


@lru_cache(maxsize=50_000)
def _implied(
    icd10: tuple[str, ...], icd9: tuple[str, ...], snomed: tuple[str, ...]
) -> tuple[str, ...]:
    return tuple(
        name
        for name, rule in FLAGS.items()
        if any(re.match(rule.icd10, code) for code in icd10)
        or any(re.match(rule.icd9, code) for code in icd9)
        or any(code in rule.snomed for code in snomed)
    )


def flag_periods(
    diagnoses: Sequence[tuple[Diagnosis, str, int | None]],
    contacts: Collection[str],
    start: int,
    end: int | None,
) -> tuple[FlagPeriod, ...]:
    """A stay's flags, from its patient's diagnoses, each with its contact and when it was known."""
    periods: list[tuple[str, int, int]] = []
    denials: list[tuple[str, int]] = []
    for diagnosis, contact, known in diagnoses:
        own = contact in contacts or (known is not None and known >= start)
        for name in flags_of(diagnosis):
            rule = FLAGS[name]
            if diagnosis.status == "absent":
                denials += [] if known is None else [(name, known)]
            elif known is None and rule.one_stay:
                continue
            elif own or not _for_one_stay(rule, diagnosis):
                periods += _periods(name, diagnosis, start if known is None else known)
    ends = denials + [
        (name, since)
        for name, rule in FLAGS.items()
        for other, since, _ in periods
        if other == rule.ended_by
    ]
    ends.sort()
    joined: list[tuple[str, int, int]] = []
    for name, since, until in sorted(periods):
        if (at := bisect_right(ends, (name, since))) < len(ends) and ends[at][0] == name:
            until = min(until, ends[at][1])
        since = max(since, start)
        if since < until and (end is None or since <= end):
            if joined and joined[-1][0] == name and since <= joined[-1][2]:
                _, since, earlier_end = joined.pop()
                until = max(until, earlier_end)
            joined.append((name, since, until))
    return tuple(FlagPeriod(name, a, None if b == _FOREVER else b) for name, a, b in joined)


def _for_one_stay(rule: FlagRule, diagnosis: Diagnosis) -> bool:
    if rule.one_stay or rule.acute == _NOTHING:
        return rule.one_stay
    return bool(diagnosis.flag) or any(re.match(rule.acute, code) for code in diagnosis.codes)


def _periods(name: str, diagnosis: Diagnosis, known: int) -> Iterator[tuple[str, int, int]]:
    rule, abated = FLAGS[name], diagnosis.abatement
    onset = known if diagnosis.onset is None else diagnosis.onset
    if abated is not None or diagnosis.status == "active":
        longest = _FOREVER if rule.days is None else onset + rule.days * DAY
        yield name, max(known, onset), min(longest, _FOREVER if abated is None else abated)
    if rule.followed_by and abated is not None:
        yield (
            rule.followed_by,
            max(known, abated),
            abated + (FLAGS[rule.followed_by].days or 0) * DAY,
        )
