"""Merges the requests for a pull that notifications make, and spaces the pulls out."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field

REST = 0.5  # seconds between pulls of the same patients; what arrives meanwhile shares the next
CENSUS_REST = 5 * 60  # where a pull of everyone takes requests for each patient
_RESTS_PER_PULL = 4  # and such pulls then take at most a fifth of the time


@dataclass
class PullQueue:
    """Times are `time.monotonic()` values. A request that has to wait is kept."""

    by_patient: bool  # the server cannot list everyone's changes in one search
    names_patients: bool = False  # some request has, so more are likely to
    _everyone: bool = False
    _patients: set[str] = field(default_factory=set)
    _just_pulled: set[str] = field(default_factory=set)
    _pulled_at: float = -math.inf
    _everyone_rested_at: float = -math.inf

    def add(self, patients: Iterable[str]) -> None:
        """An empty name stands for everyone."""
        for name in patients:
            if name and self.by_patient:
                self._patients.add(name)
                self.names_patients = True
            else:
                self._everyone = True

    def everyone_due(self, now: float) -> bool:
        return self._everyone and now >= self._everyone_rested_at

    def patients_due(self, now: float) -> set[str]:
        is_repeat = self._patients <= self._just_pulled and now < self._pulled_at + REST
        return set() if is_repeat else set(self._patients)

    def pulling_everyone(self) -> None:
        """It answers no request that comes while it runs. Patients are left to its first pause."""
        self._everyone = False

    def pulled_everyone(self, started: float, ended: float, scheduled: bool = False) -> None:
        """Requests that have waited through a `scheduled` cycle wait no longer."""
        rest = 0 if scheduled else REST
        if self.by_patient:
            rest = max(CENSUS_REST, _RESTS_PER_PULL * (ended - started))
        self._everyone_rested_at = ended + rest

    def pulled_patients(self, synced: set[str], ended: float) -> None:
        """Anyone who is not yet watched, or could not be read, is left to a pull of everyone."""
        self._everyone |= bool(self._patients - synced)
        self._just_pulled, self._patients, self._pulled_at = self._patients, set(), ended
