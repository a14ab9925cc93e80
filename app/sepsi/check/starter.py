"""A site file that changes nothing until a person removes the mark before a suggestion."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from sepsi.check.summary import Summary
from sepsi.check.text import plain, quoted
from sepsi.clinical.site_rules import LocalCode
from sepsi.runtime.words import counted
from sepsi.site import Site

_HEADING = """\
## A starter site file from `sepsi check`.
##
## A line that starts with one "#" is a guess from wording, units and values. Confirm it against
## the hospital's own catalogue, then remove the "#". Wording can hide the specimen: a code named
## "Glucose" may be measured in urine. If you have a site file, copy the confirmed lines into it.
##
## Then run `sepsi check --site THIS_FILE`."""


def has_suggestions(summaries: Sequence[Summary]) -> bool:
    return any(
        each.suggestions
        or each.overnight_classes
        or each.unknown_units
        or each.lacks_zone
        or each.unplaced_wards
        for each in summaries
    )


def starter_site(summaries: Sequence[Summary], site: Site) -> str:
    return "\n".join([_HEADING, *_settings(summaries, site), *_codes(summaries)]) + "\n"


def _settings(summaries: Sequence[Summary], site: Site) -> Iterator[str]:
    if any(each.lacks_zone for each in summaries):
        yield '\n## Some times have no offset. Name their zone, as in: timezone = "Europe/Paris"'
    if overnight := {kind for each in summaries for kind in each.overnight_classes}:
        kept = [kind for kind in site.encounters.ignored_classes if kind.upper() not in overnight]
        yield "\n[encounters]"
        yield f"## {plain(', '.join(sorted(overnight)))} Encounters mostly last over a day."
        yield f"# ignored_classes = [{', '.join(map(quoted, kept))}]"
    if wards := sum((each.unplaced_wards for each in summaries), Counter[str]()):
        yield '\n[wards]\n## Each is "ward", "emergency" or "intensive_care" (also theatre).'
        for name, count in wards.most_common():
            yield f'# {quoted(name)} = "ward"  # {counted(count, "stay")}'
    if unknown := sum((each.unknown_units for each in summaries), Counter[tuple[str, str]]()):
        yield "\n[units]\n## Replace FACTOR by the factor to the signal's own unit."
        for (signal, spelling), count in unknown.most_common():
            yield f"## {signal}.{quoted(spelling)} = FACTOR  # {counted(count, 'value')}"


def _codes(summaries: Sequence[Summary]) -> Iterator[str]:
    lines: dict[str, dict[str, tuple[str, str]]] = defaultdict(dict)
    for summary in summaries:
        for (system, code), seen in summary.unmapped:
            if found := summary.suggestions.get((system, code)):
                why = f"{plain(seen.display)}: {counted(seen.count, 'value')}, {found.fit:.0%} fit"
                line = f"# {quoted(code)} = {_entry(found.entry)}  # {why}"
                lines[system][code] = found.entry.signal, line
    for system, codes in sorted(lines.items()):
        yield f"\n[codes.{quoted(system)}]"
        yield from (line for _, line in sorted(codes.values()))


def _entry(entry: LocalCode) -> str:
    if entry.value is not None:
        return f'{{ signal = "{entry.signal}", value = {entry.value:g} }}'
    if entry.unit:
        return f'{{ signal = "{entry.signal}", unit = {quoted(entry.unit)} }}'
    return f'"{entry.signal}"'
