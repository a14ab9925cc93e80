"""Respiratory support."""

from sepsi.clinical.arrays import Floats
from sepsi.clinical.derived import ROOM_AIR, VENTILATION_LASTS
from sepsi.clinical.hours import Hours
from sepsi.clinical.record.measurements import HOUR
from sepsi.clinical.scores.rule import Readings, latest, points


def on_ventilator(hours: Hours) -> Floats:
    return hours.last("ventilated", within=VENTILATION_LASTS / HOUR)


def on_oxygen(hours: Readings) -> Floats:
    """1 on oxygen or a ventilator, 0 on room air, by whichever was charted last."""
    flow, fio2, ventilated = hours.last("oxygen_flow"), hours.last("fio2"), hours.last("ventilated")
    # "Not ventilated" ends a ventilator's claim, but says nothing about a mask.
    ventilated[ventilated == 0] = float("nan")
    return latest(
        hours,
        oxygen_flow=points(flow, (1, flow > 0)),
        fio2=points(fio2, (1, fio2 > ROOM_AIR)),
        ventilated=ventilated,
        on_oxygen=hours.last("on_oxygen"),
    )
