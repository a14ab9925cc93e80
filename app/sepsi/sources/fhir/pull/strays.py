"""Observations that a search by patient and date cannot find.

They have no effective time, or name their patient only by an Encounter or an identifier. Few
servers have any, so two counts are compared before anything is downloaded a second time.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping

from sepsi.clinical.record.facts import Records
from sepsi.clinical.record.measurements import DAY, HOUR
from sepsi.runtime.clock import to_iso
from sepsi.sources.fhir.pull.fetcher import Fetcher
from sepsi.sources.fhir.pull.searches import Parameters, joined, token

_KIND = "Observation"
_DATED = {"date": "ge1900-01-01T00:00:00Z"}
_NOBODY = "sepsi-no-such-id"


def late_reports(
    fetcher: Fetcher, pulled_at: Mapping[str, int], patients: list[str]
) -> Iterator[Parameters]:
    """Without `_lastUpdated`, a laboratory result can still be found by when it was issued."""
    own = {"patient": joined(patients), "category": "laboratory"}
    if fetcher.filters_by(_KIND, "issued", "ge2999-01-01T00:00:00Z", **own):
        yield own | {"issued": "ge" + to_iso(min(pulled_at[name] for name in patients) - HOUR)}


class Strays:
    def __init__(self, fetcher: Fetcher, known: Records, since: Mapping[str, int]) -> None:
        self._fetcher, self._people, self._since = fetcher, known.people, since
        self._encounters: defaultdict[str, list[str]] = defaultdict(list)
        for each in known.contacts.values():
            current = each.patient in since and (
                each.end is None or each.end >= since[each.patient]
            )
            if current and each.state != "void" and "|" not in each.id:
                self._encounters[each.patient].append(each.id)

    def searches(self, patients: list[str]) -> Iterator[Parameters]:
        fetcher, since = self._fetcher, min(self._since[name] for name in patients)
        by_stamp = _KIND in fetcher.profile.last_updated
        # A result is stored after it is made; the day is for clocks that disagree.
        window = fetcher.since(since - DAY) if by_stamp else {}
        own = {"patient": joined(patients)} | window
        if self._finds_more(own, _DATED):
            yield own
        if fetcher.profile.per_patient:  # every search must name a patient
            return
        pairs = [f"{name},{each}" for name in patients for each in self._encounters[name]]
        if pairs and fetcher.filters_by(_KIND, "encounter", _NOBODY):
            for chunk in fetcher.client.chunks(pairs):
                owners, _, names = zip(*(pair.rpartition(",") for pair in chunk), strict=True)
                query = {"encounter": joined(names)} | window
                if self._finds_more(query, {"patient": joined(dict.fromkeys(owners))}):
                    yield query
        yield from self._by_identifier(patients, window or {"date": "ge" + to_iso(since)})

    def _by_identifier(self, patients: list[str], window: Parameters) -> Iterator[Parameters]:
        tokens = [
            token(alias)
            for name in patients
            for alias in (self._people[name].aliases if name in self._people else (name,))
            if "|" in alias
        ]
        for parameter in ("subject:identifier", "patient:identifier") if tokens else ():
            if self._fetcher.filters_by(_KIND, parameter, f"urn:sepsi|{_NOBODY}"):
                for chunk in self._fetcher.client.chunks(tokens):
                    yield {parameter: ",".join(chunk)} | window
                return

    def _finds_more(self, query: Parameters, narrowed_by: Parameters) -> bool:
        """Also when the server does not count."""
        fewer = self._fetcher.count(_KIND, query | narrowed_by)
        return fewer is None or fewer != self._fetcher.count(_KIND, query)
