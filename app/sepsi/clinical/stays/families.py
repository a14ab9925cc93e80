"""Which of a patient's contacts make up one stay."""

import re
from collections.abc import Callable, Sequence

from msgspec.structs import replace

from sepsi.clinical.record.directory import Directory, root_of
from sepsi.clinical.record.facts import Contact, Move
from sepsi.clinical.record.measurements import DAY, HOUR
from sepsi.clinical.stays.classes import STANDARD_CLASSES

CONTINUED_WITHIN = 6 * HOUR  # from the end of one contact to the start of the next
_SAME_ARRIVAL = HOUR
_LONGEST_EMERGENCY = 3 * DAY  # an older visit that is still open was forgotten
_LONGEST_OPEN = 180 * DAY  # the same, of any contact
_MOST_COMPARED = 10  # earlier stays that a contact may continue
_FOREVER = 2**62
_ADMISSIONS = ("IMP", "NONAC", "OBSENC", "SS")  # ACUTE may be a spell in intensive care
_PARTIAL = frozenset(("abteilungskontakt", "versorgungsstellenkontakt"))  # ISiK's levels
_LEFT = re.compile(r"home|^exp|died|dead|death|deceased|advice|^left|elope|other-hcf", re.I)

Family = list[Contact]  # the root comes first
MovesOf = Callable[[Sequence[Contact]], Sequence[Move]]


def families_of(
    contacts: dict[str, Contact], directory: Directory, ignored: set[str], moves: MovesOf
) -> list[Family]:
    """One patient's contacts, grouped. Outpatient contacts make families too."""
    if len(contacts) == 1:
        return [list(contacts.values())]
    contacts = contacts | _unclassed_visits(contacts, ignored, moves)
    stays: list[Family] = []
    others: list[Family] = []
    for family in sorted(_by_parent(contacts, directory, ignored), key=start_of):
        if all(contact.is_of(ignored) for contact in family):
            others.append(family)
        elif host := next((s for s in stays[: -_MOST_COMPARED - 1 : -1] if _one(s, family)), None):
            # As with a stated parent, the admission names the stay.
            host[:] = family + host if _rank(family) < _rank(host) else host + family
        else:
            stays.append(family)
    return stays + others


def start_of(family: Sequence[Contact]) -> int:
    return min([contact.start or 0 for contact in family])


def end_of(family: Sequence[Contact]) -> int | None:
    """A discharge closes spells that were left open, but an emergency visit's end does not."""
    if len(family) == 1:
        return family[0].end
    closed = [contact for contact in family if contact.end is not None]
    if all(any(_closes(c, each) for c in closed) for each in family if each.end is None):
        return max(contact.end or 0 for contact in closed)
    return None


def may_go_on(family: Sequence[Contact], moves: Sequence[Move]) -> bool:
    """Whether what has ended is usually followed by another contact of the same stay."""
    last = max(family, key=lambda contact: contact.end or 0)
    is_visit = _is_emergency(family) or (len(family) == 1 and _all_in_emergency(moves))
    partial = is_visit or all(map(_is_partial, family))
    return partial and not any(map(_LEFT.search, last.disposition))


def _unclassed_visits(
    contacts: dict[str, Contact], ignored: set[str], moves: MovesOf
) -> dict[str, Contact]:
    """Emergency visits that only their place marks, and that an admission follows."""
    own = [each for each in contacts.values() if not each.part_of and not each.is_of(ignored)]
    if any(each.care == "EMER" for each in own):
        return {}  # where visits have a class, one without is an admission that awaits a bed
    admissions = [each for each in own if each.care in _ADMISSIONS or each.moves or each.places]
    return {
        each.id: replace(each, standard="EMER")
        for each in own
        if _all_in_emergency(moves([each])) and any(_follows(each, other) for other in admissions)
    }


def _all_in_emergency(moves: Sequence[Move]) -> bool:
    return {move.setting for move in moves} == {"emergency"}


def _follows(visit: Contact, admission: Contact) -> bool:
    began = visit.start or 0
    until = began + _LONGEST_EMERGENCY if visit.end is None else visit.end + CONTINUED_WITHIN
    return began < (admission.start or 0) <= until


def _closes(closed: Contact, still_open: Contact) -> bool:
    if (still_open.start or 0) >= (closed.end or 0) or closed.part_of == still_open.id:
        return False
    if closed.care == "EMER" != still_open.care:
        return False
    if still_open.part_of:
        return not closed.part_of
    # Contacts that nothing links: only the hospital's own discharge ends what came before it.
    return still_open.care == "EMER" and not closed.part_of and closed.care in _ADMISSIONS


def _by_parent(
    contacts: dict[str, Contact], directory: Directory, ignored: set[str]
) -> list[Family]:
    parents = {
        name: parent
        for name, contact in contacts.items()
        if contact.part_of and (parent := directory.encounter(contact.part_of)) in contacts
    }
    families: dict[str, Family] = {}
    for name in sorted(contacts):
        root = root_of(name, parents)
        family = families.setdefault(root, [contacts[root]])
        if name != root:
            family.append(contacts[name])
    # A spell whose parent is missing joins the same patient's stay that it overlaps.
    whole = [f for f in families.values() if not f[0].part_of and not f[0].is_of(ignored)]
    for name, family in list(families.items()):
        if family[0].part_of and (hosts := [f for f in whole if _overlap(f[0], family[0])]):
            max(hosts, key=lambda each: each[0].start or 0).extend(families.pop(name))
    return list(families.values())


def _overlap(one: Contact, other: Contact) -> bool:
    return max(one.start or 0, other.start or 0) <= min(one.end or _FOREVER, other.end or _FOREVER)


def _one(earlier: Family, later: Family) -> bool:
    """Whether two families that name no common parent are one stay."""
    began, end = start_of(earlier), end_of(earlier)
    first = min(later, key=lambda contact: contact.start or 0)
    start = first.start or 0
    if end is not None and start > end + CONTINUED_WITHIN:
        return False
    if end is None and start > max(contact.start or 0 for contact in earlier) + _LONGEST_OPEN:
        return False
    if not _numbers(earlier).isdisjoint(_numbers(later)):
        return True
    if end is not None and any(map(_is_partial, earlier)) and _is_partial(first):
        return True
    if _is_emergency(earlier) and first.care != "EMER":
        return end is not None or start <= began + _LONGEST_EMERGENCY
    if end is not None and not any(contact.end_guessed for contact in earlier):
        return start < end  # nobody lies in two beds
    if end is not None and start >= end:
        return False
    # The earlier one may never have been closed, so an admission long after it is a new stay.
    same_arrival = CONTINUED_WITHIN if first.care == "EMER" != earlier[0].care else _SAME_ARRIVAL
    incidental = first.care not in STANDARD_CLASSES and first.kind != earlier[0].kind
    return start <= began + same_arrival or incidental or _is_partial(first)


def _rank(family: Family) -> tuple[object, ...]:
    root = family[0]
    unsure = root.care not in STANDARD_CLASSES
    lesser = _is_emergency(family), bool(root.part_of), _is_partial(root), unsure
    return *lesser, root.start, root.id


def _numbers(family: Family) -> set[str]:
    """Visit and case numbers, and parents that are missing."""
    return {name for c in family for name in (*c.aliases, *c.accounts, c.part_of) if name}


def _is_emergency(family: Sequence[Contact]) -> bool:
    """Some hospitals class a whole urgent admission so, with the visit as a part of it."""
    named = {contact.id for contact in family}
    return all(contact.care == "EMER" and contact.part_of not in named for contact in family)


def _is_partial(contact: Contact) -> bool:
    return not _PARTIAL.isdisjoint(contact.service)
