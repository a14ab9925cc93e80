"""What risk is usual on each ward, against which a patient's is shown."""

from sepsi.api.service import Service
from sepsi.store import wards
from sepsi.store.database import Connection


class UsualRisks:
    """Worked out once after each pull, since it reads every stay and moves slowly."""

    def __init__(self) -> None:
        self._kept: tuple[list[int | None] | None, dict[str, float]] = None, {}

    def by_ward(self, service: Service, connection: Connection) -> dict[str, float]:
        pulls = [source.attempted_at for source in service.sources(connection)]
        if pulls != self._kept[0]:
            self._kept = pulls, wards.median_risks(connection)
        return self._kept[1]
