"""The course of one simulated stay: where the patient lies, and how ill they are."""

from dataclasses import dataclass
from random import Random

from sepsi.simulator.elements import DAY, HOUR

EMERGENCY, ICU, CHILDREN = "emergency", "icu", "children"
GENERAL_WARDS = ("medical-a", "medical-b", "surgical-a", "surgical-b")


@dataclass(frozen=True)
class Sepsis:
    """Worsens from onset to peak, holds until the turn, then improves."""

    onset: float
    peak: float
    turn: float
    recovered: float
    shock: bool
    noticed: float | None = None  # when treatment is ordered; otherwise by chance

    @classmethod
    def peaking_at(cls, peak: float, random: Random, *, shock: bool) -> "Sepsis":
        onset = peak - random.uniform(8, 14) * HOUR
        turn = peak + random.uniform(20, 32) * HOUR
        return cls(onset, peak, turn, turn + random.uniform(36, 60) * HOUR, shock)

    @property
    def icu_transfer(self) -> float:
        return self.peak + 3 * HOUR

    def severity(self, time: float) -> float:
        rising = (time - self.onset) / (self.peak - self.onset)
        falling = (self.recovered - time) / (self.recovered - self.turn)
        return max(0.0, min(1.0, rising, falling))


@dataclass(frozen=True)
class Stay:
    seed: str
    patient: str
    encounter: str
    age: float
    weight: float
    discharged: float
    moves: list[tuple[float, str]]  # when the patient reaches each ward
    sepsis: Sepsis | None

    @property
    def admitted(self) -> float:
        return self.moves[0][0]

    def ward(self, time: float) -> str:
        return next(ward for arrived, ward in reversed(self.moves) if arrived <= time)

    def severity(self, time: float) -> float:
        """0 when well and 1 when floridly septic."""
        return self.sepsis.severity(time) if self.sepsis else 0.0

    def random(self, purpose: str) -> Random:
        """A stream for each purpose, so that none depends on how far the others have run."""
        return Random(f"{self.seed}/{purpose}")


def plan_moves(
    admitted: float, discharged: float, sepsis: Sepsis | None, random: Random, *, child: bool
) -> list[tuple[float, str]]:
    home = CHILDREN if child else random.choice(GENERAL_WARDS)
    moves = [(admitted, home)]
    if random.random() < 0.5:
        moves = [(admitted, EMERGENCY), (admitted + random.uniform(2, 6) * HOUR, home)]
    if sepsis:
        transfer = max(admitted, sepsis.icu_transfer)
        moves = [move for move in moves if move[0] < transfer]
        moves += [(transfer, ICU), (sepsis.recovered - 12 * HOUR, home)]
    elif not child and (chance := random.random()) < 0.25:
        transfer = admitted + random.uniform(8, 30) * HOUR
        if chance < 0.12:  # after major surgery, say
            moves += [(transfer, ICU), (transfer + random.uniform(1, 2) * DAY, home)]
        else:
            moves.append((transfer, random.choice([w for w in GENERAL_WARDS if w != home])))
    return [move for move in moves if move[0] < discharged]
