"""A stay in a few hundred bytes, from which the measures of its pages can be had exactly.

`runs` holds a little-endian record for each run of hours in which nothing changed: its length,
ward, setting and monitoring, the episode's state as served (plus 4 in an hour that paged), each
trigger's severity, and the state under each what-if. `risks` holds a float16 per hour and model.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any, NamedTuple

import msgspec
import numpy as np

from sepsi.alerts.assessment import Assessment
from sepsi.alerts.policy.table import SETTINGS
from sepsi.alerts.priority import Severity
from sepsi.alerts.replay import Replay, replay
from sepsi.clinical.arrays import Ints
from sepsi.clinical.hours import Hours
from sepsi.clinical.record.measurements import HOUR, hour_of, key_of
from sepsi.reports.programme.what_ifs import WhatIf, WhatIfs
from sepsi.reports.workload import monitored
from sepsi.store.history.paged_alerts import PagedAlert
from sepsi.store.history.summaries import Summary

PAGE = 4
RISK = np.dtype("<f2")


class Legend(msgspec.Struct, frozen=True):
    """What the columns are. Stored as JSON: add fields only with defaults."""

    policy: str
    triggers: dict[str, str]  # with their labels
    what_ifs: tuple[WhatIf, ...]
    models: tuple[str, ...]  # as name@version, the lead first

    @property
    def record(self) -> np.dtype[Any]:
        return np.dtype(
            [
                *(("length", "<u2"), ("ward", "<u2"), ("setting", "u1"), ("monitored", "?")),
                ("served", "i1"),
                ("triggers", "i1", (len(self.triggers),)),
                ("what_ifs", "i1", (len(self.what_ifs),)),
            ]
        )


class Served(NamedTuple):
    """What the service really did, with the data as they then arrived."""

    monitored_since: Sequence[int]  # per stay
    alerts: Sequence[tuple[int, PagedAlert]]  # each with the index of its stay


class Summariser:
    def __init__(self, what_ifs: WhatIfs) -> None:
        self._what_ifs, policy = what_ifs, what_ifs.policy
        cards = (what_ifs.scorer.models[name].card for name in what_ifs.models)
        models = tuple(f"{card.name}@{card.version}" for card in cards)
        self._legend = Legend(policy.version, policy.labels, what_ifs.all, models)
        body = msgspec.json.encode(self._legend).decode()
        self._key = key_of(body)
        self.legends = {self._key: body}

    def summarise(
        self, hours: Hours, served: Served | None = None
    ) -> tuple[list[Summary], Assessment, Replay]:
        """Of whole stays. Without `served`, the replay of the policy in force stands for it."""
        scores = self._what_ifs.scorer.score(hours)
        assessment = self._what_ifs.policy.assess(scores)
        watched = np.ones(len(hours), bool)
        if served:
            watched = hours.hour >= np.array(served.monitored_since)[hours.stay]

        def replayed(each: Assessment) -> Replay:
            triggers = {name: held * watched for name, held in each.triggers.items()}
            return replay(hours, replace(each, triggers=triggers))

        course, rows = replayed(assessment), np.zeros(len(hours), self._legend.record)
        for column, each in enumerate(self._what_ifs.assess(scores, assessment)):
            found = course if each is assessment else replayed(each)
            rows["what_ifs"][:, column] = found.severity + PAGE * found.page
        for column, held in enumerate(assessment.triggers.values()):
            rows["triggers"][:, column] = held * watched
        rows["served"] = rows["what_ifs"][:, 0]
        if served:
            rows["served"] = np.minimum(course.severity, Severity.REVIEW)
            self._mark_pages(rows, hours, served)
        # Only what bears on pages is kept, since the rest changes from hour to hour.
        rows["what_ifs"] *= rows["what_ifs"] >= Severity.HIGH
        rows["triggers"] *= (rows["triggers"] >= Severity.HIGH) & (rows["served"] >= Severity.HIGH)[
            :, None
        ]
        rows["monitored"] = monitored(scores.status) & watched
        for code, name in enumerate(SETTINGS):
            rows["setting"][hours.setting == name] = code
        rows["ward"], wards = wards_of(hours)
        risks = np.array([scores.results[name].value for name in self._what_ifs.models], RISK).T
        risks = np.where(rows["monitored"][:, None], risks.reshape(len(hours), -1), np.nan)
        return self._packed(hours, rows, wards, risks.astype(RISK)), assessment, course

    def _mark_pages(self, rows: Any, hours: Hours, served: Served) -> None:
        names = list(self._legend.triggers)
        for stay, alert in served.alerts:
            span = slice(*hours.stay.searchsorted([stay, stay + 1]))
            own, hour = rows[span], hours.hour[span]
            end = len(own) if alert.ended_at is None else hour.searchsorted(hour_of(alert.ended_at))
            for time, severity, trigger in alert.pages:
                # A discharge may be learnt of after the page.
                at = min(hour.searchsorted(hour_of(time)), len(own) - 1)
                own["served"][at + 1 : end] = severity
                own["served"][at] = severity + PAGE
                if trigger in names:
                    own["triggers"][at, names.index(trigger)] = severity

    def _packed(self, hours: Hours, rows: Any, wards: list[list[str]], risks: Any) -> list[Summary]:
        changed = np.append(True, (rows[1:] != rows[:-1]) | (np.diff(hours.stay) > 0))
        starts = np.flatnonzero(changed)
        runs = rows[starts]
        runs["length"] = np.diff(starts, append=len(rows))
        bounds = np.searchsorted(hours.stay, np.arange(len(wards) + 1))
        return [
            Summary(
                self._key,
                int(hours.hour[first]),
                msgspec.json.encode(names).decode(),
                runs[slice(*run)].tobytes(),
                risks[first:after].tobytes(),
            )
            for names, (first, after), run in zip(
                wards, pairwise(bounds), pairwise(starts.searchsorted(bounds)), strict=True
            )
        ]


def wards_of(hours: Hours) -> tuple[Ints, list[list[str]]]:
    """Each row's ward as the hour ends, as an index into its stay's list of them."""
    stays = hours.timeline.stays
    wards = [list(dict.fromkeys(["", *(move.ward for move in stay.moves)])) for stay in stays]
    moves = hours.timeline.periods.moves
    held = hours.timeline.periods.of_moves.at(hours.stay, hours.hour * HOUR)
    return np.array([*(wards[at].index(move.ward) for at, move in moves), 0])[held], wards
