"""Results as their corrections and deletions leave them, and then as measurements and events."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from functools import cache, lru_cache
from itertools import chain
from operator import attrgetter

import msgspec
import numpy as np

from sepsi.clinical.arrays import Ints
from sepsi.clinical.intake.codes import Codes
from sepsi.clinical.intake.events import Topics
from sepsi.clinical.intake.results import NO_TIME, Context, Outcomes, Readings
from sepsi.clinical.intake.values import from_nothing, from_words
from sepsi.clinical.record.facts import Event, EventKind, Term
from sepsi.clinical.record.measurements import Flag, Measurements, key_of, keys_of
from sepsi.clinical.site_rules import LocalCode
from sepsi.site import Site
from sepsi.sources.batch import NEW, REVISED, WITHDRAWN, Versions
from sepsi.sources.hl7v2.observations import (
    CORRECTED,
    DELETED,
    PRELIMINARY,
    WITHOUT_VALUE,
    Observation,
    Report,
)
from sepsi.sources.hl7v2.orders import NUMBER

Label = tuple[Term, str, str]  # a code, with its unit's two spellings

_MOST_COMPARED = 300  # earlier results, of one order or time


class Meanings:
    """What codes stand for at a site."""

    def __init__(self, site: Site) -> None:
        self.codes, self.topics = Codes(site), Topics(site)
        self.of = lru_cache(maxsize=50_000)(self._of)

    def _of(self, code: Term) -> LocalCode | None:
        bare = (self.codes.match_bare(each) for system, each in code.codes if not system)
        return self.codes.match(code) or next(filter(None, bare), None)


class Result(msgspec.Struct, gc=False):
    id: str
    patient: str
    encounter: str
    report: Report
    sent: Observation
    state: int = NEW

    @property
    def test(self) -> tuple[object, ...]:
        return _code_of(self.sent.code), self.sent.sub_id


class Results:
    """A result is known by its patient, order, code, sub-id and time."""

    def __init__(self, meanings: Meanings, survivor: Callable[[str], str]) -> None:
        self.rejected: Counter[str] = Counter()
        self.readings = Readings[Label]((Term(), "", ""))
        self._meanings, self._survivor = meanings, survivor
        self._by_id: dict[str, Result] = {}
        self._changed: dict[str, Result] = {}
        self._by_order: defaultdict[tuple[str, str], list[Result]] = defaultdict(list)
        self._by_time: defaultdict[tuple[str, int], list[Result]] = defaultdict(list)

    def settle(self) -> None:
        """What was added so far is known already, and is given out again only if it changes."""
        self._changed.clear()
        self.rejected.clear()

    def add(self, report: Report, patient: str, encounter: str) -> None:
        survivor = self._survivor(patient)
        seen: dict[str, int] = {}
        if report.cancelled and report.order:
            self._cancel(report, self._by_order[survivor, report.order][-_MOST_COMPARED:])
        observations = report.observations
        if self._is_culture(report) and not report.cancelled:  # it was taken, whatever may grow
            taken = Observation(report.panel, "", "F", "", ("", ""), report.time, False, False, 0)
            observations = [taken, *observations]
        for sent in observations:
            name = f"{patient}/{report.order}/{_code_of(sent.code)}/{sent.sub_id}/{sent.time}"
            seen[name] = count = seen.get(name, 0) + 1
            name += f"/{count}"
            if sent.status in WITHOUT_VALUE and not (sent.status == "U" and sent.value):
                self.rejected["no_value"] += 1
            else:
                self._add(Result(name, patient, encounter, report, sent), survivor)

    def _cancel(self, report: Report, of_order: list[Result]) -> None:
        """Some senders give every report one order number, so its time says which is meant."""
        own = [each for each in of_order if report.panel in (each.report.panel, Term())]
        is_one = len({each.report.time for each in own}) == 1
        for result in own:
            if is_one or result.report.time == report.time:
                result.state, self._changed[result.id] = WITHDRAWN, result

    def _add(self, result: Result, survivor: str) -> None:
        sent, order = result.sent, result.report.order
        if sent.status in DELETED or sent.status in CORRECTED:
            result.state = WITHDRAWN if sent.status in DELETED else REVISED
        if known := self._by_id.get(result.id):
            self.rejected["superseded"] += 1
            if sent.status not in PRELIMINARY or known.sent.status in PRELIMINARY:
                known.encounter, known.report, known.sent = result.encounter, result.report, sent
                known.state, self._changed[known.id] = result.state or REVISED, known
            return
        if result.state != NEW and (earlier := self._earlier(result, survivor)):
            earlier.state, self._changed[earlier.id] = WITHDRAWN, earlier
        self._by_id[result.id] = self._changed[result.id] = result
        self._by_time[survivor, sent.time].append(result)
        if order:
            self._by_order[survivor, order].append(result)

    def _earlier(self, result: Result, survivor: str) -> Result | None:
        """A correction may come under a new order number, or be of the time itself."""
        for others in (
            self._by_time[survivor, result.sent.time],
            self._by_order[survivor, result.report.order],
        ):
            alike = [
                each
                for each in others[-_MOST_COMPARED:]
                if each.state != WITHDRAWN
                and each.test == result.test
                and each.report is not result.report
            ]
            if len(alike) == 1:
                return alike[0]
        return None

    def _is_culture(self, report: Report) -> bool:
        return self._meanings.topics.of(report.panel) == "culture" and not report.is_child

    def _event_kind(self, result: Result) -> EventKind | None:
        if self._meanings.of(result.sent.code):
            return None
        topic = self._meanings.topics.of(result.sent.code)
        if topic == "culture" or self._is_culture(result.report):
            return "culture"
        return "finding" if topic else None

    def events(self) -> Iterator[Event]:
        for result in self._changed.values():
            if not (kind := self._event_kind(result)):
                continue
            sent, report = result.sent, result.report
            value = sent.value if isinstance(sent.value, Term) else Term(words=(sent.value,))
            # Growth is reported days after the sample was taken.
            time = report.time if kind == "culture" and report.time != NO_TIME else sent.time
            yield Event(
                result.id,
                result.patient,
                kind,
                report.panel if kind == "culture" and self._is_culture(report) else sent.code,
                start=None if time == NO_TIME else time,
                encounter=result.encounter,
                recorded=report.reported,
                status="withdrawn" if result.state == WITHDRAWN else "done",
                route=report.specimen,
                result=value if sent.value else Term(),
            )

    def unmapped(self) -> Iterator[Result]:
        for result in self._changed.values():
            if not self._meanings.of(result.sent.code) and not self._event_kind(result):
                yield result

    def finish(self, rejected: Counter[str]) -> tuple[Measurements, Versions, Outcomes]:
        rejected += self.rejected
        results = [each for each in self._changed.values() if not self._event_kind(each)]
        codes, meaning_of, number = self._meanings.codes, self._meanings.of, self.readings.number
        plain: dict[Label, int] = {}
        values: list[tuple[int, int, float, int]] = []
        for at, result in enumerate(results):
            code, value, unit = result.sent.code, result.sent.value, result.sent.unit
            label = code, *unit
            if isinstance(value, str) and NUMBER.fullmatch(value):
                if not (own := plain.get(label)):
                    own = plain[label] = number(label, codes.reading(meaning_of(code), *unit))
                values.append((at, own, float(value), 0))
                continue
            meaning, texts = meaning_of(code), (value,) if isinstance(value, str) else value.texts
            if any(texts):
                known = (u for u in unit if u and not codes.reading(meaning, u).refusal)
                found = from_words(meaning, texts, texts[-1], codes, next(known, unit[0]))
            else:
                found = from_nothing(meaning, codes)
            values += ((at, number(label, reading), *rest) for reading, *rest in found)  # type: ignore[misc]

        row, reading, stated, flags = (
            np.fromiter(chain.from_iterable(values), float).reshape(-1, 4).T
        )
        row = row.astype(np.intp)
        record = keys_of([each.id for each in results])
        patient = keys_of([each.patient for each in results])

        def column(name: str) -> Ints:
            return np.fromiter(map(attrgetter(name), results), np.int64, len(results))

        state, date_only = column("state"), column("sent.date_only")[row].astype(bool)
        measurements = Measurements.of(
            record=record[row],
            patient=patient[row],
            encounter=np.fromiter(
                map(cache(key_of), [each.encounter for each in results]), np.int64
            )[row],
            time=column("sent.time")[row],
            span=column("report.span")[row],
            flags=flags.astype(np.int64) | column("sent.approximate")[row] * Flag.APPROXIMATE_TIME,
            value=stated,
        )
        context = Context(
            withdrawn=state[row] == WITHDRAWN,
            date_only=date_only,
            origins=column("sent.origins")[row],
        )
        taken, outcomes = self.readings.check(
            measurements, reading.astype(np.intp), context, rejected
        )
        return taken, Versions(record, patient, state), outcomes


def _code_of(code: Term) -> str:
    return code.codes[0][1] if code.codes else next(iter(code.words), "")
