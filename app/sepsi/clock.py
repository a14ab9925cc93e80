"""The service's idea of now. Times are seconds since the Unix epoch throughout."""

import time
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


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
    return to_datetime(int(seconds)).isoformat().replace("+00:00", "Z")
