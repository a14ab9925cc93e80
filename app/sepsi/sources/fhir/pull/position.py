"""How far the server's changes have been read, on the clock that stamps `meta.lastUpdated`.

The `Date` header may come from a gateway whose clock is ahead, so it is only a ceiling. What
proves that the stamping clock has reached a time is a resource that bears it.
"""

import time
from collections.abc import Collection
from contextlib import suppress
from datetime import datetime

from sepsi.clinical.record.measurements import DAY


class Position:
    """Whatever is written after this session began is stamped no earlier than `value`."""

    def __init__(self, date: float, overlap: float) -> None:
        self.date, self._overlap = int(date), int(overlap)
        self._own = self.date  # the earlier of the server's `Date` and our own clock
        self._began = time.monotonic()
        self._before = 0  # where earlier sessions got to
        self._expected = 0  # and that plus the time since
        self._newest = self._reached = 0
        self._saw_any = self._saw_later = False

    def resume(self, before: int | None, now: int | None = None, at: int | None = None) -> None:
        """`before` was reached `at` a time on our clock, which is at `now`."""
        self._before = max(self._before, before or 0)
        if now is not None:
            self._own = min(self.date, now)
            if before and at:
                self._expected = before + now - at

    def note(self, stamps: Collection[str | None]) -> None:
        elapsed = int(time.monotonic() - self._began)
        self._saw_any |= bool(stamps)
        for text in sorted(filter(None, stamps), reverse=True):
            if (stamp := _instant(text)) is None:
                continue
            if stamp - elapsed <= self.date + 1:
                self._newest = max(self._newest, stamp)
                self._reached = max(self._reached, stamp - elapsed)
                return
            self._saw_later = True  # a wrong stamp, or a `Date` that is behind

    def value(self, by_stamps: bool) -> int:
        if not by_stamps or (self._saw_any and not (self._newest or self._saw_later)):
            return self._own
        # Once the overlap has passed, a search may start just after the newest stamp, so that a
        # server which is loaded in bursts does not send its last burst again and again.
        settled = min(self._expected, self._newest + self._overlap + 1) if self._newest else 0
        proven = max(self._before, self._reached, settled)
        return min(self.date, proven or (self._own if self._saw_later else self._own - DAY))


def _instant(text: str) -> int | None:
    with suppress(ValueError, OverflowError):
        if (moment := datetime.fromisoformat(text)).tzinfo:
            return int(moment.timestamp())
    return None
