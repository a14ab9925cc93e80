"""The service's idea of now. Times are seconds since the Unix epoch throughout."""

import time
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import lru_cache

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
# An answer can hold thousands of times, and joining these is ten times as fast as `isoformat`.
_MINUTES = [f"T{hour:02}:{minute:02}" for hour in range(24) for minute in range(60)]
_SECONDS = [f":{second:02}Z" for second in range(60)]


@dataclass(frozen=True)
class Clock:
    """Reads `origin` at real time `started` and runs `speed` times as fast.

    The defaults give real time. The demo speeds it up and tests stop it.
    """

    origin: float = 0.0
    started: float = 0.0
    speed: float = 1.0

    @classmethod
    def starting_at(cls, origin: float, speed: float) -> "Clock":
        return cls(origin, time.time(), speed)

    def now(self) -> float:
        return self.origin + (time.time() - self.started) * self.speed


def to_datetime(seconds: float) -> datetime:
    return _EPOCH + timedelta(seconds=seconds)


def to_iso(seconds: float) -> str:
    """Whole seconds in UTC with a `Z`, since some servers misread a `+` in a URL."""
    day, second = divmod(int(seconds), 86_400)
    return f"{_date(day)}{_MINUTES[second // 60]}{_SECONDS[second % 60]}"


@lru_cache(maxsize=4096)
def _date(day: int) -> str:
    return to_datetime(day * 86_400).date().isoformat()
