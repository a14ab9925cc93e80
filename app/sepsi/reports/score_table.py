"""Hourly scores as CSV: one row per stay and hour."""

import csv
import io
from collections.abc import Iterable
from typing import TextIO

import numpy as np

from sepsi.alerts.decisions import Decisions
from sepsi.clinical.arrays import Floats
from sepsi.clinical.signals import INPUTS
from sepsi.clinical.status import STATUSES
from sepsi.risk.scorer import Scorer

_ALERT_COLUMNS = ("suspected_infection", "risk", "alert", "triggers", "page")
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def as_text_cell(text: str) -> str:
    """Text that a spreadsheet will not run as a formula."""
    return f"'{text}" if text.startswith(_FORMULA_STARTS) else text


def write_scores(out: TextIO, scorer: Scorer, batches: Iterable[Decisions], inputs: bool) -> int:
    """Write the table and return the number of rows."""
    signals = INPUTS if inputs else ()
    out.write(
        ",".join(
            ["encounter", "hour", "time", *scorer.definitions, "status", *signals, *_ALERT_COLUMNS]
        )
        + "\n"
    )
    written = 0
    for decisions in batches:
        scores = decisions.scores
        hours, stays = scores.hours, scores.hours.timeline.stays
        names = np.array([_quoted(as_text_cell(stay.id)) for stay in stays], dtype=object)
        distinct, at = np.unique(hours.hour, return_inverse=True)
        times = np.datetime_as_string(distinct.astype("datetime64[h]"), "s", "UTC").astype(object)
        columns = [
            names[hours.stay].tolist(),
            _numbers(hours.hours_in_stay.astype(np.float64)),
            np.where(hours.per_stay(lambda stay: stay.dated), times[at], "").tolist(),
            *(_numbers(result.value) for result in scores.results.values()),
            np.array(STATUSES, dtype=object)[scores.status].tolist(),
            *(_numbers(hours.last(name)) for name in signals),
            np.where(hours.flag("suspected_infection"), "1", "").tolist(),
            _numbers(decisions.risk),
            [priority or "" for priority in decisions.priority],
            decisions.triggers,
            np.where(decisions.page, "1", "0").tolist(),
        ]
        out.write("\n".join(map(",".join, zip(*columns, strict=True))) + "\n")
        written += len(hours)
    return written


def _quoted(text: str) -> str:
    cell = io.StringIO()
    csv.writer(cell).writerow([text])
    return cell.getvalue().removesuffix("\r\n")


def _numbers(values: Floats) -> list[str]:
    """Most columns hold few distinct values, so each is formatted once."""
    distinct, at = np.unique(values, return_inverse=True)
    texts = [
        "" if value != value else f"{value:.6f}".rstrip("0").rstrip(".")
        for value in distinct.tolist()
    ]
    cells: list[str] = np.array(texts, dtype=object)[at].tolist()
    return cells
