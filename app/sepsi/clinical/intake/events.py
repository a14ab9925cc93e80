"""What an event is about, and the flag that it states. The rules are in data/events.toml."""

import re
from functools import cache, lru_cache

import msgspec

from sepsi.clinical.record.facts import Diagnosis, Event, EventKind, Term
from sepsi.clinical.site_rules import SiteRules
from sepsi.clinical.stays.flags import FLAGS
from sepsi.clinical.tables import load_table


class Topic(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    codes: tuple[str, ...] = ()
    system: str = ""
    words: str = ""
    flag: str = ""
    yes: str = ""
    no: str = ""


_TABLE = load_table("sepsi.clinical", "events")
TOPICS = msgspec.convert(_TABLE["topics"], dict[str, Topic])
_CODES = {code: name for name, topic in TOPICS.items() for code in topic.codes} | {
    code: name
    for name, topic in TOPICS.items()
    if topic.flag and not topic.yes
    for code in FLAGS[topic.flag].snomed
}


def _says(pattern: str, texts: tuple[str, ...]) -> bool:
    return bool(pattern) and any(re.search(pattern, text[:500].strip().lower()) for text in texts)


@lru_cache(maxsize=4096)
def administration_kind(names: Term, runs: bool) -> EventKind:
    """A mixture is a fluid only if all that is named in it is."""
    texts = [(text,) for text in names.words or names.texts]
    if texts and all(_says(_TABLE["fluid"], text) for text in texts):
        return "fluid"
    return "infusion" if runs else "dose"


@lru_cache(maxsize=256)
def says_not_given(method: Term) -> bool:
    return _says(_TABLE["not_given"], method.texts)


class Topics:
    def __init__(self, site: SiteRules) -> None:
        self._codes = _CODES | site.local_topics()
        self.of = cache(self._of)

    def _of(self, term: Term) -> str:
        """The name of the topic, or the empty string."""
        for system, code in term.codes:
            if topic := self._codes.get(f"{system}|{code}") or self._codes.get(code):
                return topic
        systems = tuple(system for system, _ in term.codes)
        for name, rule in TOPICS.items():
            if _says(rule.system, systems) or _says(rule.words, term.words):
                return name
        return ""

    def stated_flag(self, event: Event) -> Diagnosis | None:
        """One that states nothing comes as withdrawn, so that it replaces an earlier version."""
        topic = TOPICS.get(self.of(event.what))
        if topic is None or not topic.flag:
            return None
        said = event.result.texts + (() if event.kind == "finding" else event.what.words)
        # Only an order that is in force counts, and a birth only once it has taken place.
        void = not event.happened or (event.status == "stopped" and event.end is None)
        void |= event.kind == "order" and FLAGS[topic.flag].days is not None
        denied = _says(topic.no, said)
        affirmed = _says(topic.yes, said) if topic.yes else bool(said) or event.kind != "finding"
        return Diagnosis(
            event.id,
            event.patient,
            encounter=event.encounter,
            recorded=event.time,
            abatement=event.end if event.kind == "order" else None,
            flag=topic.flag,
            status="withdrawn"
            if void or not (denied or affirmed)
            else "absent"
            if denied
            else "active",
        )
