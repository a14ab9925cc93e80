"""Files as the resources that a replay plays."""

import json

from sepsi.runtime.clock import Clock
from sepsi.simulator import resources
from sepsi.simulator.recordings import recorded_resources
from sepsi.simulator.replay import Replay
from sepsi.simulator.store import ResourceStore


def test_a_null_counts_as_absent(tmp_path):
    stay = resources.encounter("e", "p", 1000, 9000) | {"meta": None, "location": None}
    bundles = [
        {"resourceType": "Bundle", "entry": entries}
        for entries in (None, [None, {"resource": stay}])
    ]
    (tmp_path / "a.json").write_text(json.dumps(bundles))
    store = ResourceStore(Clock())

    Replay(store, recorded_resources([tmp_path])).advance(2000)

    assert store.get("Encounter", "e")["status"] == "in-progress"
