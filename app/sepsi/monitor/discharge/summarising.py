"""Summarises the stays that were discharged, for the programme report."""

import structlog

from sepsi.reports.programme.stored import summarise_stored
from sepsi.reports.programme.summary import Summariser
from sepsi.reports.programme.what_ifs import WhatIfs
from sepsi.risk.scorer import Scorer
from sepsi.store.database import Connection, Unreachable
from sepsi.store.history.summaries import awaiting_summary, save_summaries

log = structlog.get_logger(__name__)

_MOST_IN_A_CYCLE = 400  # so that a backlog, as after an upgrade, holds up no alert


def summarise_discharged(connection: Connection, source: str, scorer: Scorer) -> None:
    if keys := awaiting_summary(connection, source, _MOST_IN_A_CYCLE):
        _summarise(connection, source, Summariser(WhatIfs(scorer)), keys)


def _summarise(
    connection: Connection, source: str, summariser: Summariser, keys: list[int]
) -> None:
    """A batch that fails is halved until only the stays to blame are left out."""
    try:
        found = list(summarise_stored(connection, summariser, keys))
        save_summaries(connection, summariser.legends, found)
    except Unreachable:
        raise
    except Exception:
        if len(keys) == 1:
            log.exception("stay_not_summarised", source=source)
            return
        for half in (keys[: len(keys) // 2], keys[len(keys) // 2 :]):
            _summarise(connection, source, summariser, half)
