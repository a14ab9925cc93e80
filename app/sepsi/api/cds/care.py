"""What cards say of the care bundle."""

from typing import Any

from sepsi.api.care_bundles import CareBundle, CareItem, in_words, waiting

_STATES = {"not_needed": "not needed", "not_indicated": "not indicated"}


def care_lines(bundle: CareBundle) -> str:
    """In Markdown. Nothing in it comes from outside."""
    lines = [f"- {each['label']}: {_state(each)}" for each in bundle["items"]]
    return "\n".join([f"{bundle['label']}:", "", *lines])


def care_card(bundle: CareBundle, link: dict[str, str]) -> dict[str, Any] | None:
    """For a confirmed patient with something to do. It has no `uuid`: the record answers it."""
    if not (items := waiting(bundle)):
        return None
    first = next((each for each in items if each["name"] == "antibiotics"), items[0])
    more = f", and {len(items) - 1} more" if len(items) > 1 else ""
    late = {each["name"] for each in items if each["state"] == "overdue"}
    return {
        "summary": f"Sepsis confirmed: {first['label'].lower()} {in_words(first)}{more}",
        "detail": f"{care_lines(bundle)}\n\nThis is what the record shows. Sepsi orders nothing.",
        "indicator": "critical" if "antibiotics" in late else "warning",
        "source": {"label": "Sepsi"},
        "links": [link],
    }


def _state(item: CareItem) -> str:
    if item["minutes_left"] is None:
        return _STATES.get(item["state"], item["state"])
    return f"**{in_words(item)}**" + (" (ordered)" if item["ordered"] else "")
