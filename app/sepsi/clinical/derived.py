"""Signals worked out from others. A measured value in the same hour always wins."""

from collections.abc import Callable

import numpy as np

from sepsi.clinical.arrays import Floats
from sepsi.clinical.record.measurements import ANY_AGE, DAY, DECIMALS, HOUR
from sepsi.clinical.samples import Samples
from sepsi.clinical.signals import SIGNALS

SamplesOf = Callable[[str], Samples]

FIO2_LASTS = 4 * HOUR
VENTILATION_LASTS = 8 * HOUR
GCS_PART_LASTS = 4 * HOUR
BEST_GCS, BEST_VERBAL_SCORE = 15, 5
ROOM_AIR = 0.21
PUPIL_LASTS = HOUR
HIGHEST_TELLING_SPO2 = 97  # above it, saturation no longer follows the oxygen in the blood
NO_CUT_OFF = 9999.0  # a ratio that meets none
URINE_DAY = (22 * HOUR, 30 * HOUR)  # collections of this length are scaled to 24 hours
FEWEST_URINE_ENTRIES = 3  # fewer, with no stated period, is sparse charting and not oliguria
FEU_PER_DDU = 2
NITROGEN_IN_UREA = 28.014 / 60.056  # by mass


def _mean_bp(samples: SamplesOf) -> Samples:
    systolic = samples("systolic_bp")
    into_hour = systolic.position - systolic.hour_position + HOUR - 1
    diastolic = samples("diastolic_bp").latest(systolic.position, into_hour)
    alone = np.isnan(diastolic)
    diastolic[alone] = samples("diastolic_bp").latest(systolic.hour_position[alone], HOUR - 1)
    pulse_pressure = np.where(systolic.value > diastolic, systolic.value - diastolic, np.nan)
    return systolic.derived(diastolic + pulse_pressure / 3)


def _gcs(samples: SamplesOf) -> Samples:
    eye, verbal, motor = samples("gcs_eye"), samples("gcs_verbal"), samples("gcs_motor")
    times = eye + verbal + motor
    parts = [part.latest(times.position, GCS_PART_LASTS) for part in (eye, verbal, motor)]
    return times.derived(np.sum(parts, axis=0))


def _gcs_ceiling(samples: SamplesOf) -> Samples:
    """Eyes and movement can show that the total is not normal, where speech was not tested."""
    eye, verbal, motor = samples("gcs_eye"), samples("gcs_verbal"), samples("gcs_motor")
    times = eye + motor
    parts = [part.latest(times.position, GCS_PART_LASTS) for part in (eye, verbal, motor)]
    ceiling = parts[0] + BEST_VERBAL_SCORE + parts[2]
    return times.derived(np.where(np.isnan(parts[1]) & (ceiling < BEST_GCS), ceiling, np.nan))


def _bands(samples: SamplesOf) -> Samples:
    count = samples("band_count")
    wbc = samples("wbc").latest(count.hour_position, HOUR)
    return count.derived(
        100 * count.value / np.where((wbc > 0) & (wbc >= count.value), wbc, np.nan)
    )


def _neutrophils(samples: SamplesOf) -> Samples:
    share = samples("neutrophil_share")
    return share.derived(share.value / 100 * samples("wbc").latest(share.hour_position, HOUR))


def _d_dimer(samples: SamplesOf) -> Samples:
    ddu = samples("d_dimer_ddu")
    return ddu.derived(ddu.value * FEU_PER_DDU)


def _bun(samples: SamplesOf) -> Samples:
    urea = samples("urea")
    return urea.derived(urea.value * NITROGEN_IN_UREA)


def _setting_at(gases: Samples, setting: Samples, lasts: int) -> Floats:
    """The setting when the blood was drawn or, failing that, as charted later in that hour."""
    before = setting.latest(gases.position, lasts)
    return np.where(np.isnan(before), setting.latest(gases.hour_position, HOUR), before)


def _fio2_at(gases: Samples, samples: SamplesOf) -> Floats:
    fio2 = _setting_at(gases, samples("fio2"), FIO2_LASTS)
    oxygen = (samples("oxygen_flow") + samples("on_oxygen")).ordered(SIGNALS["oxygen_flow"])
    on_air = _setting_at(gases, oxygen, FIO2_LASTS) == 0
    return np.where(np.isnan(fio2) & on_air, ROOM_AIR, fio2)


def _pf_ratio(samples: SamplesOf) -> Samples:
    gases = samples("pao2")
    return gases.derived(gases.value / _fio2_at(gases, samples))


def _sf_ratio(samples: SamplesOf) -> Samples:
    spo2 = samples("spo2")
    ratio = spo2.value / _fio2_at(spo2, samples)
    saturated = (spo2.value > HIGHEST_TELLING_SPO2) & ~np.isnan(ratio)
    return spo2.derived(np.where(saturated, NO_CUT_OFF, ratio))


def _if_ventilated(ratio: str) -> Callable[[SamplesOf], Samples]:
    def derive(samples: SamplesOf) -> Samples:
        ratios = samples(ratio)
        ventilated = _setting_at(ratios, samples("ventilated"), VENTILATION_LASTS) == 1
        return ratios.derived(np.where(ventilated, ratios.value, NO_CUT_OFF))

    return derive


def _fixed_pupils(samples: SamplesOf) -> Samples:
    """One pupil that reacts settles it; two fixed ones must have been seen together."""
    sides = samples("left_pupil_fixed"), samples("right_pupil_fixed")
    times = sides[0] + sides[1]
    left, right = (side.latest(times.position, PUPIL_LASTS) for side in sides)
    return times.derived(np.where((left == 0) | (right == 0), 0, left * right))


def _urine_by_weight(samples: SamplesOf) -> Samples:
    per_kg = samples("urine_per_kg")
    return per_kg.derived(per_kg.value * _setting_at(per_kg, samples("weight"), ANY_AGE))


def _urine_output(samples: SamplesOf) -> Samples:
    entries = _urine_by_weight(samples)
    return entries[entries.span < URINE_DAY[0]]


def _urine_24h(samples: SamplesOf) -> Samples:
    """The day's output at each entry, when the entries account for about a whole day."""
    entries = samples("urine_output")
    position, last = entries.position, np.arange(len(entries))
    first = np.searchsorted(position, position - DAY, side="right")
    # An entry holds what was passed since the entry before, unless it states its own period.
    began = np.where(entries.span > 0, position - entries.span, np.append(-(2**62), position[:-1]))
    unbounded = position - began[first] > URINE_DAY[1]
    collected_for = position - np.where(unbounded, position[first], began[first])
    first = first + unbounded
    # Time between stated periods was not observed, and must not pass for time without urine.
    observed = np.append(0, np.cumsum(np.minimum(position - began, URINE_DAY[1])))
    collected_for = np.minimum(collected_for, observed[last + 1] - observed[first])
    running = np.append(0, np.cumsum(np.round(entries.value * 10**DECIMALS).astype(np.int64)))
    volume = (running[last + 1] - running[first]) / 10**DECIMALS
    charted = (last + 1 - first >= FEWEST_URINE_ENTRIES) | (entries.span > 0)
    whole_day = np.where(charted & (collected_for >= URINE_DAY[0]), collected_for, np.nan)
    by_weight = _urine_by_weight(samples)
    days = by_weight[by_weight.span >= URINE_DAY[0]]
    return entries.derived(volume * DAY / whole_day) + days.derived(days.value * DAY / days.span)


def _if_arterial(unspecified: str) -> Callable[[SamplesOf], Samples]:
    def derive(samples: SamplesOf) -> Samples:
        gases = samples(unspecified)
        return gases[samples("arterial_sample").latest(gases.position, 0) == 1]

    return derive


DERIVATIONS: dict[str, Callable[[SamplesOf], Samples]] = {
    "mean_bp": _mean_bp,
    "gcs": _gcs,
    "gcs_ceiling": _gcs_ceiling,
    "bands": _bands,
    "neutrophils": _neutrophils,
    "d_dimer": _d_dimer,
    "bun": _bun,
    "pf_ratio": _pf_ratio,
    "pf_ratio_ventilated": _if_ventilated("pf_ratio"),
    "sf_ratio": _sf_ratio,
    "sf_ratio_ventilated": _if_ventilated("sf_ratio"),
    "fixed_pupils": _fixed_pupils,
    "urine_output": _urine_output,
    "urine_24h": _urine_24h,
    **{
        signal.if_arterial: _if_arterial(name)
        for name, signal in SIGNALS.items()
        if signal.if_arterial
    },
}
