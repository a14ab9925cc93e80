"""How old the data on a page are. The page's own age says nothing about that."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from sepsi.api.service import Service
from sepsi.store.database import Connection
from sepsi.store.stay_hours import StayHour
from sepsi.views.health import FeedState, SourceHealth

_PULL_TAKES = 10 * 60
_REAL_SECONDS = 30  # the least that a pull is given when the clock runs fast


@dataclass(frozen=True)
class Freshness:
    state: FeedState | Literal["late"]
    troubled: list[SourceHealth]
    several: bool  # sources
    behind: set[str]  # the sources whose last pull failed or did not come
    # With several sources, these are the oldest of theirs.
    read_at: str | None
    newest_data: str | None
    last_cycle: float  # every stay should have been read since

    def has_missed(self, stay: StayHour) -> bool:
        """From the first pull that should have brought this patient's data, and did not."""
        unread = stay.failed or (stay.synced_at or 0) < self.last_cycle
        return stay.state == "active" and (unread or stay.source in self.behind)


def freshness(service: Service, connection: Connection) -> Freshness:
    feed, settings = service.feed(connection), service.settings
    due = settings.clock.now() - max(_PULL_TAKES, _REAL_SECONDS * settings.clock.speed)

    def is_behind(source: SourceHealth) -> bool:
        minutes, configured = settings.interval_minutes, service.configured.get(source["name"])
        if configured and not configured.pulls_by_patient and settings.changes_minutes:
            minutes = min(minutes, settings.changes_minutes)
        read = source["last_success"]
        late = read is not None and datetime.fromisoformat(read).timestamp() < due - 60 * minutes
        # An incomplete pull is no success, but it has read most patients.
        return source["state"] == "down" or (late and source["state"] != "degraded")

    sources = feed["sources"]
    behind = {source["name"] for source in sources if is_behind(source)}
    return Freshness(
        "late" if behind and feed["state"] != "down" else feed["state"],
        [source for source in sources if source["state"] != "ok" or source["name"] in behind],
        len(sources) > 1,
        behind,
        min(filter(None, (source["last_success"] for source in sources)), default=None),
        min(filter(None, (source["newest_data"] for source in sources)), default=None),
        due - 60 * settings.interval_minutes,
    )
