"""Refuses a server other than the one whose patients are stored under a source's name."""

from itertools import filterfalse, islice

from sepsi.clinical.record.facts import Person
from sepsi.clinical.record.links import is_pushed
from sepsi.clinical.record.measurements import key_of
from sepsi.errors import ConfigurationError
from sepsi.monitor.record.roster import Roster
from sepsi.sources.source import Session
from sepsi.store.database import Connection
from sepsi.store.record.servers import Server, has_stays, load_server, save_server

_SAMPLE = 5
_FIRST_SAMPLE = 20  # when the address that the patients came from is not known


def check_address(connection: Connection, source: str, address: str) -> None:
    """Before anything is sent there."""
    server = load_server(connection, source)
    if address and server.address and not server.is_at(address) and has_stays(connection, source):
        save_server(connection, source, server._replace(refused=True))
        raise _refusal(source, "is set to another address than its patients came from")


def check_patients(connection: Connection, roster: Roster, session: Session, address: str) -> None:
    """An address can stay while the server behind it changes, so some patients are compared."""
    if not address:
        return
    source, people = roster.source, roster.records.people
    server = load_server(connection, source)
    first = server.address is None
    # Only those read to the end, of whom there are none just after a confirmed move.
    read = (name for name in sorted(roster.cursors, key=key_of) if "|" not in name)
    usable = (n for n in filterfalse(is_pushed, read) if n in people and people[n] != Person(n))
    names = list(islice(usable, _FIRST_SAMPLE if first else _SAMPLE))
    problems = len(session.problems)
    found = session.people(names) if names else {}
    answered = [name for name in names if name in found]
    if names and not answered and (first or server.refused):
        why = next(iter(session.problems[problems:]), "")
        raise ConfigurationError(f"Cannot tell if this is the server of the stored patients. {why}")
    doubtful = first or server.refused
    others = sum(_is_another(people[name], found[name], doubtful) for name in answered)
    if 2 * others > len(answered) and (doubtful or others > 1):
        save_server(connection, source, server._replace(refused=True))
        raise _refusal(source, "does not know the stored patients as the same people")
    if server != Server(address):
        save_server(connection, source, Server(address))


def _is_another(stored: Person, found: Person | None, doubtful: bool) -> bool:
    """On a server that we trust, one changed detail is a correction."""
    if found is None:
        return doubtful
    details = ("birth", "sex", "name", "number")
    pairs = [(getattr(stored, each), getattr(found, each)) for each in details]
    changed = [old != new and old not in (None, "") and new not in (None, "") for old, new in pairs]
    return any(changed) if doubtful else changed[0] and any(changed[1:])


def _refusal(source: str, reason: str) -> ConfigurationError:
    return ConfigurationError(
        f"Source {source} {reason}, so nothing is pulled: one id could be two patients. If the "
        f"same server has moved, run `sepsi sources confirm-move {source}`. If it is another "
        "server, give it another source name or a new database."
    )
