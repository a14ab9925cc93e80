"""Search results as pages of a fixed snapshot, with the faults that paging can have."""

import math
import threading
import uuid
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass
from urllib.parse import quote

import msgspec

from sepsi.simulator.elements import Resource
from sepsi.simulator.faults import Faults
from sepsi.simulator.profiles import Notice, Profile
from sepsi.simulator.search import Search, checked_time, find, parse
from sepsi.simulator.store import Record, ResourceStore
from sepsi.simulator.wire import Refusal, Request, Response, outcome

MAX_TARGET_LENGTH = 8192  # longer URLs get 404, as from a proxy
_MAX_SNAPSHOTS = 256
_MIN_CURSOR_COUNT = 20


@dataclass(frozen=True)
class _Snapshot:
    key: str
    search: Search
    records: list[Record]
    taken: float


class Pager:
    def __init__(
        self,
        store: ResourceStore,
        profile: Profile,
        faults: Faults,
        origin: str,
        internal_origin: Callable[[], str],
    ) -> None:
        self._store, self._profile, self._faults = store, profile, faults
        self._origin, self._internal_origin = origin, internal_origin
        self._lock = threading.Lock()
        self._snapshots: OrderedDict[str, _Snapshot] = OrderedDict()  # by key, and by cached URL

    def type_of(self, request: Request) -> str | None:
        """The resource type behind a next link, which need not name it."""
        key = dict(request.params).get(self._profile.page_parameter, "")
        snapshot = self._snapshots.get(key)
        return snapshot.search.type if snapshot else None

    def first_page(self, type: str, request: Request) -> Response:
        now = self._store.clock.now()
        cached = self._snapshots.get(request.target)
        bypass = "no-cache" in request.headers.get("Cache-Control", "")
        if cached and not bypass and now - cached.taken < self._profile.search_cache:
            return self._page(cached, 0)
        strict = "handling=strict" in request.headers.get("Prefer", "")
        search = parse(type, request.params, self._profile, strict=strict)
        records = find(self._store, search)
        if fault := self._faults.strike("index_lag", type):
            records = [record for record in records if record.id not in fault.ids]
        if fault := self._faults.strike("late_commit", type):
            records = [record for record in records if record.updated <= now - fault.seconds]
        snapshot = _Snapshot(uuid.uuid4().hex, search, records, now)
        if self._profile.search_cache:
            self._keep(request.target, snapshot)
        return self._page(snapshot, 0)

    def later_page(self, request: Request) -> Response:
        params = dict(request.params)
        snapshot = self._snapshots.get(params[self._profile.page_parameter])
        if (
            snapshot is None
            or self._store.clock.now() - snapshot.taken > self._profile.page_life
            or self._faults.strike("expired_page", snapshot.search.type)
        ):
            raise Refusal(410, "not-found", "The search has expired.")
        if "_at" in params:
            checked_time(params["_at"])
        if not params.get("_offset", "").isdecimal():
            raise Refusal(400, "invalid", "The next link was altered.")
        offset, search = int(params["_offset"]), snapshot.search
        has_cursor = search.order == ["_lastUpdated"] and search.count >= _MIN_CURSOR_COUNT
        if offset > self._profile.offset_limit and not has_cursor:
            raise Refusal(400, "too-costly", "The search offset exceeds the maximum.")
        return self._page(snapshot, offset, after_empty="_resume" in params)

    def _keep(self, key: str, snapshot: _Snapshot) -> None:
        with self._lock:
            self._snapshots[key] = snapshot
            self._snapshots.move_to_end(key)
            if len(self._snapshots) > _MAX_SNAPSHOTS:
                self._snapshots.popitem(last=False)

    def _page(self, snapshot: _Snapshot, offset: int, *, after_empty: bool = False) -> Response:
        type, strike = snapshot.search.type, self._faults.strike
        start, end = offset, offset + math.ceil(snapshot.search.count * self._profile.page_fill)
        link = None
        if strike("link_endless", type):
            start, end, link = 0, end - start, self._link(snapshot, offset + 1)
        elif not after_empty and strike("empty_page", type):
            end, link = start, self._link(snapshot, offset) + "&_resume=1"
        elif offset:
            if strike("repeated_records", type):
                start = max(0, start - 2)
            if strike("lost_records", type):
                start += 2
            if strike("link_loop", type):
                link = self._link(snapshot, offset)
        if link is None and offset < end < len(snapshot.records):
            link = self._link(snapshot, end)

        prefix = f'{{"fullUrl":"{self._origin}/fhir/{type}/'.encode()
        entries = [
            b'%b%b","resource":%b,"search":{"mode":"match"}}' % (prefix, _in_url(r.id), r.json)
            for r in snapshot.records[start:end]
        ]
        entries += [
            msgspec.json.encode({"resource": warning, "search": {"mode": "outcome"}})
            for warning in self._warnings(snapshot)
        ]
        bundle: Resource = {"resourceType": "Bundle", "type": "searchset"}
        if self._profile.total:
            bundle["total"] = len(snapshot.records)
        if link:
            bundle["link"] = [{"relation": "next", "url": link}]
        if entries:
            bundle["entry"] = msgspec.Raw(b"[%b]" % b",".join(entries))
        return Response(200, msgspec.json.encode(bundle))

    def _warnings(self, snapshot: _Snapshot) -> list[Resource]:
        profile = self._profile
        notices = [profile.warning if snapshot.records else profile.warning_when_empty]
        if snapshot.search.capped and profile.warn_when_capped:
            notices.append(Notice("count", f"_count was lowered to {profile.page_cap}."))
        if self._faults.strike("outcome_entry", snapshot.search.type):
            notices.append(Notice("notice", "This is a warning, not a result."))
        warnings = []
        for notice in filter(None, notices):
            warning = outcome("warning", "processing", notice.text)
            warning["issue"][0]["details"] = {"coding": [{"code": notice.code}]}
            warnings.append(warning)
        return warnings

    def _link(self, snapshot: _Snapshot, offset: int) -> str:
        self._keep(snapshot.key, snapshot)
        type, profile, strike = snapshot.search.type, self._profile, self._faults.strike
        query = f"?{profile.page_parameter}={snapshot.key}&_offset={offset}"
        if strike("link_bare_plus", type):
            query += "&_at=2000-01-01T00:00:00+01:00"  # refused unless the client escapes the +
        if strike("link_too_long", type):
            query += "&_state=" + "x" * MAX_TARGET_LENGTH
        if strike("link_relative", type):
            return type + query
        origin = self._origin
        if profile.link_internal_host or strike("link_internal_host", type):
            origin = self._internal_origin()
        if strike("link_doubled_port", type):
            origin += ":" + origin.rpartition(":")[2]
        return f"{origin}/fhir{'' if profile.link_at_base else '/' + type}{query}"


def _in_url(id: str) -> bytes:
    return (id if id.replace("-", "").isalnum() else quote(id)).encode()
