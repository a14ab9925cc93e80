"""Who a message is about. A patient is known by their medical record number."""

from msgspec.structs import replace

from sepsi.clinical.record.directory import root_of
from sepsi.clinical.record.facts import Person
from sepsi.clinical.record.measurements import DAY
from sepsi.sources.hl7v2.content import Identifier, Part


class People:
    def __init__(self, prefix: str) -> None:
        self.by_id: dict[str, Person] = {}
        self._prefix = prefix
        self._by_alias: dict[str, str] = {}
        self._replaced_by: dict[str, str] = {}

    def find(self, identifier: Identifier, birth: int | None = None) -> str:
        """The same number from two authorities is two patients, unless the birth dates agree."""
        if known := self._by_alias.get(identifier.alias):
            return known
        name = self._prefix + identifier.number
        holder = self.by_id.get(name)
        if holder is None or not identifier.authority or f"|{holder.number}" in holder.aliases[:1]:
            return name
        same = birth is not None and holder.birth is not None and abs(birth - holder.birth) < DAY
        return name if same else self._prefix + identifier.alias

    def note(self, part: Part) -> tuple[str, bool]:
        """The patient's id, and whether anything is new. Only ADT changes what is known."""
        sent = part.person
        name = self.find(part.identifiers[0], sent.birth)
        known = self.by_id.get(name)
        if known and not part.trigger and (known.birth is not None or sent.birth is None):
            return name, False
        known = known or Person(name)
        aliases = (*known.aliases, *(each.alias for each in part.identifiers))
        self.by_id[name] = person = replace(
            known,
            birth=known.birth if sent.birth is None else sent.birth,
            sex=sent.sex or known.sex,
            name=sent.name or known.name,
            number=known.number or sent.number,
            aliases=tuple(dict.fromkeys(aliases)),
            death=None if part.trigger == "A13" else sent.death or known.death,
        )
        for each in part.identifiers:
            if each.authority or each is part.identifiers[0]:
                self._by_alias.setdefault(each.alias, name)
        return name, person != known

    def merge(self, prior: Identifier, survivor: str) -> str:
        """Returns the id of the record that was given up."""
        name = self.find(prior)
        if name != survivor:
            old = self.by_id.get(name) or Person(name, number=prior.number, aliases=(prior.alias,))
            if self.survivor(survivor) == name:  # an earlier merge is turned round
                del self._replaced_by[survivor]
                self.by_id[survivor] = replace(self.by_id[survivor], replaced_by="")
            self.by_id[name] = replace(old, replaced_by=survivor)
            self._replaced_by[name] = survivor
        return name

    def survivor(self, name: str) -> str:
        return root_of(name, self._replaced_by) if name in self._replaced_by else name

    def with_merged(self, names: set[str]) -> set[str]:
        """Every id that these patients have had."""
        survivors = set(map(self.survivor, names))
        return survivors | {old for old in self._replaced_by if self.survivor(old) in survivors}
