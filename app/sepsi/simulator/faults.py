"""Faults that a test switches on while the server runs."""

import threading
from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal, get_args

from sepsi.errors import ConfigurationError

FaultName = Literal[
    # Any FHIR request
    "outage",  # answers `status`
    "dropped_connection",
    "throttle",  # 429, asking for a wait of `seconds`
    "slow",  # answers after `seconds` of real time
    "drip",  # sends a byte every `seconds`, from the status line on
    "drip_body",  # the same, after the headers
    "truncated_json",
    # The start of a search
    "index_lag",  # leaves out `ids`, which can still be read
    "late_commit",  # leaves out what was updated in the last `seconds`
    # Any page
    "empty_page",  # no entries but a next link; the page that it links to is spared
    "outcome_entry",
    # A page after the first
    "expired_page",
    "repeated_records",  # repeats the two records before it
    "lost_records",  # leaves out its first two records
    # A next link
    "link_internal_host",
    "link_doubled_port",
    "link_relative",
    "link_bare_plus",
    "link_too_long",
    "link_loop",  # a page after the first links to itself
    "link_endless",  # every page holds the first one's records, and a new link
]


@dataclass
class Fault:
    name: FaultName
    resource_type: str | None
    times: int | None
    after: int
    seconds: float
    status: int
    ids: Collection[str]
    matching: str
    hits: int = 0


class Faults:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._faults: list[Fault] = []

    def add(
        self,
        name: FaultName,
        *,
        resource_type: str | None = None,
        times: int | None = None,
        after: int = 0,
        seconds: float = 1,
        status: int = 503,
        ids: Collection[str] = (),
        matching: str = "",
    ) -> Fault:
        """Spare `after` requests that it could strike, then strike `times` or until cleared.

        An outage can be limited to the URLs that hold the text `matching`.
        """
        if name not in get_args(FaultName):
            known = ", ".join(get_args(FaultName))
            raise ConfigurationError(f"No fault {name!r}. Choose from {known}.")
        fault = Fault(name, resource_type, times, after, seconds, status, ids, matching)
        with self._lock:
            self._faults.append(fault)
        return fault

    def clear(self, name: FaultName | None = None) -> None:
        with self._lock:
            self._faults = [fault for fault in self._faults if name and fault.name != name]

    def strike(self, name: FaultName, resource_type: str | None, url: str = "") -> Fault | None:
        """The fault of this name that hits the present request, if any."""
        with self._lock:
            for fault in self._faults:
                if fault.name != name or fault.resource_type not in (None, resource_type):
                    continue
                if fault.matching not in url:
                    continue
                if fault.after:
                    fault.after -= 1
                elif fault.times is None or fault.hits < fault.times:
                    fault.hits += 1
                    return fault
        return None
