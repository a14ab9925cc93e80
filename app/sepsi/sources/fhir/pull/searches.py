"""The searches that together find all of a patient's Observations."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable

from sepsi.clinical.intake.codes import LOINC
from sepsi.clinical.signals import SIGNALS
from sepsi.clinical.site_rules import IGNORE
from sepsi.site import Site
from sepsi.sources.fhir.http.client import fitting_a_url
from sepsi.sources.fhir.http.profiles import Profile

Parameters = dict[str, str]
TIME_PARAMETERS = {"Observation": "date", "MedicationAdministration": "effective-time"}


def by_category(categories: Iterable[str]) -> Parameters:
    return {"category": text} if (text := joined(categories)) else {}


def observation_searches(
    profile: Profile, site: Site, offered: Collection[str]
) -> list[tuple[str, Parameters]]:
    """Each with its name. Those not named just `Observation` may be refused by the server.

    An optional category is searched by itself until the server has `offered` it.
    """
    optional = {f"Observation ({each})": each for each in profile.optional_categories}
    granted = [optional.pop(name) for name in list(optional) if name in offered]
    searches = [("Observation", by_category([*profile.categories, *granted]))]
    searches += [(name, by_category([each])) for name, each in optional.items()]
    if not profile.signals_by_code:
        return searches
    # One system to a search, so that a system which the server refuses costs no other.
    codes: defaultdict[str, list[str]] = defaultdict(list)
    for name in profile.signals_by_code:
        codes[LOINC] += SIGNALS[name].loinc + SIGNALS[name].implied_by
    for (system, code), meaning in site.local_codes().items():
        if meaning.signal != IGNORE:
            codes[system].append(code)
    for system, own in codes.items():
        tokens = [f"{escaped(system)}|{escaped(code)}" for code in dict.fromkeys(own)]
        for number, chunk in enumerate(fitting_a_url(tokens, len(tokens)), start=1):
            searches.append((f"Observation ({system} codes, {number})", {"code": ",".join(chunk)}))
    return searches


def joined(values: Iterable[str]) -> str:
    return ",".join(map(escaped, values))


def token(identifier: str) -> str:
    """From `system|value`."""
    return "|".join(map(escaped, identifier.split("|", 1)))


def escaped(value: str) -> str:
    return re.sub(r"([\\,$|])", r"\\\1", value)
