"""A file of HL7 v2 messages to hourly scores, as a whole process, against peers that only parse."""

from collections.abc import Iterator
from pathlib import Path

import hl7
import numpy as np
import pandas as pd

from benchmarks.peers import peer_seconds
from benchmarks.results import Row, faster, median_seconds
from benchmarks.usage import sepsi_usage
from tests.support.messages import SEPTIC, WELL, adt, vitals

HOURS = 24
_PARSED = 500  # the peers are timed on so many of the messages, evenly spread


def _messages(stays: int, seed: int) -> list[str]:
    """Admissions, and then a set of vital signs for each stay and hour."""
    random = np.random.default_rng(seed)
    well, septic = (np.array(list(each.values())) for each in (WELL, SEPTIC))
    ids = [{"patient": f"p{stay}", "visit": f"s{stay}"} for stay in range(stays)]
    onsets = random.integers(0, 10 * HOURS, stays)
    messages = [adt("A01", 0, **each) for each in ids]
    for hour in range(HOURS):
        for own, onset in zip(ids, onsets, strict=True):
            sickness = (hour >= onset) + random.normal(0, 0.08, len(well)).clip(-0.2, 0.2)
            values = (well + sickness * (septic - well)).round(1).tolist()
            when = hour + random.uniform(0.01, 1)
            messages.append(vitals(when, dict(zip(WELL, values, strict=True)), **own))
    return messages


def file(folder: Path, seed: int) -> Iterator[Row]:
    path, share, output = folder / "all.hl7", folder / "share.hl7", folder / "messages.csv"
    for stays in (40, 1000):
        messages = _messages(stays, seed)
        some = messages[:: len(messages) // _PARSED]
        path.write_bytes("".join(messages).encode())
        share.write_bytes("".join(some).encode())
        ours = sepsi_usage("score", path, "--output", output).seconds
        assert pd.read_csv(output).news2.count() == stays * HOURS
        work = f"`sepsi score`, {len(messages):,} HL7 messages, whole process"
        for peer, seconds, goal in (
            ("hl7apy", peer_seconds("hl7apy", share), 15),
            ("python-hl7", median_seconds(lambda s=some: list(map(hl7.parse, s)), 3), None),
        ):
            baseline = f"{peer} only parsing, at its rate on {len(some)} of them"
            yield faster(work, ours, baseline, seconds * len(messages) / len(some), goal)
