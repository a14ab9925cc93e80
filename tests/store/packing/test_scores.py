"""The bytes here are built by hand from the formats' descriptions."""

import json
from math import nan
from struct import pack

import numpy as np
import pytest
from alembic import command
from alembic.config import Config
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from sepsi.errors import DatabaseError
from sepsi.risk.scored_hours import Legend, ScoredHours
from sepsi.risk.scorer import Definition
from sepsi.runtime.bundled import bundled
from sepsi.store.database import connect, migrate
from sepsi.store.packing import scores as packing
from sepsi.store.stay_hours import scored_hours

MODEL = {"name": "model", "label": "Model", "population": "adults", "threshold": 0.5}
MODEL |= {"on_rise": False, "version": "v1", "leads": True, "shadow": False}
RULE = {"name": "rule", "label": "Rule", "population": "adults", "threshold": 2.0}
RULE |= {"on_rise": True, "version": None, "leads": False, "shadow": False}
INPUTS = (("pulse", "/min"), ("lactate", "mmol/L"))
LEGEND = Legend(((Definition(**MODEL), ()), (Definition(**RULE), ("lung", "liver"))), INPUTS)

#                             model      rule          values    ages       flags, status, child
FORMAT_1 = pack("<10f4B", *(0.1, nan, 3, 0, 3, nan, nan, 4.2, nan, 1800), 0, 129, 1, 0)
FORMAT_2 = bytes.fromhex(
    "a3 c2 68"  # of 24 words, 0, 1, 5, 7, 9, 14, 15, 19, 21 and 22 are kept
    "cdcc cc3d"  # 0.1
    "4040 0000 4040"  # the high halves of 3, 0 and 3
    "6666 8640"  # 4.2
    "e144"  # the high half of 1800
    "8100 0100"  # the lactate's flags, and the status
)
VIEW = {
    "time": "1970-01-02T00:00:00Z",
    "hour": 4,
    "status": "limited",
    "lead": "model",
    "suspected_infection": None,
    "scores": {
        "model": {"value": 0.1, "status": "limited", "threshold": 0.5}
        | {"above_threshold": False, "version": "v1"},
        "rule": {"value": 3, "status": "limited", "threshold": 2, "rise": 3}
        | {"above_threshold": True, "components": {"lung": 3}, "missing": ["liver"]},
    },
    "inputs": {
        "lactate": {"value": 4.2, "unit": "mmol/L", "measured_at": "1970-01-01T23:30:00Z"}
        | {"age_hours": 0.5, "flags": ["bound", "unusual"]}
    },
}


def test_both_formats_read_as_the_same_hour():
    hours = packing.unpack(LEGEND, [24] * 3, [2, 1, 2], [FORMAT_2, FORMAT_1, FORMAT_2])
    assert [hour.view(20, inputs=True) for hour in hours] == [VIEW] * 3


def test_an_hour_is_written_in_format_2():
    assert packing.FORMAT == 2
    assert packing.pack(packing.unpack(LEGEND, [24], [1], [FORMAT_1])) == [FORMAT_2]


@given(st.data(), st.integers(0, 5))
def test_packing_loses_no_bit(data, count):
    bits = st.integers(0, 2**32 - 1) | st.sampled_from([0, 0x7FC00000, 0xFFC00000, 0x7FC0])
    numbers = data.draw(arrays(np.uint32, (count, 10), elements=bits))
    rest = [
        data.draw(arrays(np.uint8, (count, 2))),
        data.draw(arrays(np.int64, count, elements=st.integers(0, 3))),
        data.draw(arrays(bool, count)),
        data.draw(arrays(bool, count)),
    ]
    rows = packing.pack(ScoredHours(LEGEND, np.arange(count), numbers.view(np.float32), *rest))
    read = packing.unpack(LEGEND, range(count), [2] * count, rows)
    found = (
        read.numbers.view(np.uint32),
        read.flags,
        read.status,
        read.child,
        read.suspected_infection,
    )
    assert [each.tolist() for each in found] == [each.tolist() for each in (numbers, *rest)]


def test_a_later_format_is_refused():
    with pytest.raises(DatabaseError, match="scores in format 3, which a later release"):
        packing.unpack(LEGEND, [1, 2], [2, 3], [FORMAT_2, FORMAT_2])


def test_the_migration_fills_the_plain_columns_of_released_rows(new_database):
    address = new_database("template0")
    config = Config(attributes={"address": address})
    config.set_main_option("script_location", str(bundled("alembic")))
    command.upgrade(config, "0001")
    model, rule = [MODEL, []], [RULE, ["lung", "liver"]]
    layouts = {1: [model, rule], 2: [rule, model], 3: [rule]}
    risks = [0, 0.000001, 0.007813, 0.123457, 0.5, 0.999999, 1]
    rows = [
        (1, FORMAT_1),
        (1, pack("<10f4B", *[nan] * 10, 0, 0, 3, 1)),
        (3, pack("<8f4B", *[1] * 8, 0, 0, 2, 0)),
        *((2, pack("<10f4B", 1, 1, 1, 1, risk, *[nan] * 5, 0, 0, 0, 0)) for risk in risks),
    ]
    with connect(address) as db:
        for id, scores in layouts.items():
            body = json.dumps({"scores": scores, "inputs": INPUTS})
            db.execute("INSERT INTO layouts VALUES (%s, %s)", [id, body])
        for hour, row in enumerate(rows, 24):
            db.execute("INSERT INTO scores VALUES (1, %s, %s, %s)", [hour, *row])
        migrate(address)
        query = "SELECT risk, status, child, hour, layout, format, data FROM scores ORDER BY hour"
        found = db.execute(query).fetchall()
        assert [row[:3] for row in found] == [
            (0.1, "limited", False),
            (None, "withheld", True),
            (None, "stale", False),
            *((risk, "ok", False) for risk in risks),
        ]
        assert scored_hours(db, found)[0].view(20, inputs=True) == VIEW
