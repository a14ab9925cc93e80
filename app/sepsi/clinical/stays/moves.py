"""Where a patient lay through a stay, and in which care setting."""

import re
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache

from msgspec.structs import replace

from sepsi.clinical.record.directory import Directory, ward_and_bed
from sepsi.clinical.record.facts import Contact, Move, Place, Setting
from sepsi.clinical.tables import load_table

_RULES: list[tuple[Setting, re.Pattern[str]]] = [
    (rule["setting"], re.compile(rule["pattern"]))
    for rule in load_table("sepsi.clinical", "settings")["rule"]
]
_MOST_AT_ONCE = 20
_BUILDINGS = ("si", "bu")  # a hospital's name says nothing of each ward in it

Spell = tuple[int, int | None, Move, Contact]  # a move with both bounds filled in


@lru_cache(maxsize=50_000)
def _worded_setting(text: str) -> Setting:
    text = text.strip().lower()
    return next((setting for setting, pattern in _RULES if pattern.search(text)), "unknown")


def setting_of(places: Sequence[Place], local: Mapping[str, Setting]) -> Setting:
    """By the site's word on any of the places, and otherwise by the first whose wording tells."""
    for place in places:
        if setting := local.get(place.name.casefold()) or local.get(place.id.casefold()):
            return setting
    for place in places:
        for text in () if place.kind in _BUILDINGS else (*place.roles, place.name):
            if (setting := _worded_setting(text)) != "unknown":
                return setting
    return "unknown"


class MoveBuilder:
    def __init__(self, directory: Directory, settings: Mapping[str, Setting]) -> None:
        self._directory, self._settings = directory, settings
        self._known: dict[tuple[tuple[str, str], ...], tuple[str, str, Setting]] = {}

    def moves(self, contacts: Iterable[Contact]) -> tuple[Move, ...]:
        """One stay's moves in order, none overlapping. Of two at once, the later begun holds."""
        spells = [spell for contact in contacts for spell in _spells(contact)]
        if len(spells) < 2:
            return (self._move(spells[0][0], spells[0][1], spells),) if spells else ()
        times = sorted({time for spell in spells for time in spell[:2] if time is not None})
        waiting = sorted(spells, key=lambda spell: spell[0])[::-1]
        moves: list[Move] = []
        running: list[Spell] = []
        for start, end in zip(times, [*times[1:], None], strict=True):
            while waiting and waiting[-1][0] <= start:
                running.append(waiting.pop())
            running = [s for s in running if s[1] is None or s[1] > start][-_MOST_AT_ONCE:]
            if running:
                move = self._move(start, end, running)
                if moves and replace(moves[-1], start=start, end=end) == move:
                    move = (
                        replace(move, start=moves.pop().start) if moves[-1].end == start else move
                    )
                moves.append(move)
        return tuple(moves)

    def _move(self, start: int, end: int | None, running: list[Spell]) -> Move:
        placed = running if len(running) == 1 else [s for s in running if s[2].place or s[2].ward]
        _, _, latest, contact = (placed or running)[-1]
        ward, bed, setting = self._place(((latest.place, latest.ward),))
        if latest.place and len(running) > 1:
            # A ward, a room and a bed may be listed side by side.
            listed = tuple((s[2].place, s[2].ward) for s in running if s[3] is contact)
            together = self._place(listed)
            if not ward or together[0] == ward:
                ward, bed = together[:2]
                setting = self._place_of_ward(listed, ward) if setting == "unknown" else setting
        if setting == "unknown":
            setting = latest.setting
        if setting == "unknown" and running[-1][3].care == "EMER":
            setting = "emergency"
        return Move(start, end, ward, latest.bed or bed, setting)

    def _place_of_ward(self, listed: tuple[tuple[str, str], ...], ward: str) -> Setting:
        found = (self._place((each,)) for each in listed)
        return next((s for name, _, s in found if name == ward and s != "unknown"), "unknown")

    def _place(self, named: tuple[tuple[str, str], ...]) -> tuple[str, str, Setting]:
        if named not in self._known:
            places = self._directory.surroundings(named)
            self._known[named] = *ward_and_bed(places), setting_of(places, self._settings)
        return self._known[named]


def _spells(contact: Contact) -> Iterable[Spell]:
    moves = contact.moves or [Move(ward=display, place=name) for name, display in contact.places]
    if not moves and contact.care == "EMER":
        moves = [Move()]
    for move in moves:
        start = (contact.start or 0) if move.start is None else move.start
        end = contact.end if move.end is None else move.end
        if end is None or end > start or end == contact.start == contact.end:
            yield start, end, move, contact


def with_earlier_moves(contact: Contact, before: Contact | None, now: int) -> Contact:
    """For a source that gives only the present place: date a move at when it was noticed."""
    if before is None or any(move.start or move.end for move in contact.moves):
        return contact
    present = [move for move in before.moves if move.end is None]
    if not contact.moves or [replace(m, start=None) for m in present] == list(contact.moves):
        return replace(contact, moves=before.moves)
    if not before.moves:
        return contact
    earlier = (replace(move, end=move.end or now) for move in before.moves)
    return replace(contact, moves=(*earlier, *(replace(m, start=now) for m in contact.moves)))
