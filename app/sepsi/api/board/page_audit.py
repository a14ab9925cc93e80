"""Puts what a page shows in the audit trail, without an entry for every refresh."""

import time
from collections.abc import Iterable

from sepsi.api.auth.access import Caller

REPEAT_AFTER = 15 * 60


class PageAudit:
    """Every visit is recorded. A refresh is when it shows someone new, and every quarter hour."""

    def __init__(self) -> None:
        self._recorded: set[tuple[str, str, tuple[str, str]]] = set()
        self._since = time.monotonic()

    def record(self, caller: Caller, action: str, patients: Iterable[tuple[str, str]]) -> None:
        if time.monotonic() - self._since >= REPEAT_AFTER:
            self._recorded, self._since = set(), time.monotonic()
        shown = {(caller.who.subject, action, patient) for patient in patients}
        if new := shown - self._recorded if caller.is_refresh else shown:
            caller.audit(action, (patient for _, _, patient in new))
            self._recorded |= new
