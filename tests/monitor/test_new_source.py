"""A source in another format is one folder under `sources`, and nothing else changes."""

import sys
from contextlib import closing

import pytest

from sepsi import sources
from sepsi.monitor.cycle import Cycle
from sepsi.monitor.model_registry import ModelRegistry
from sepsi.runtime.clock import Clock
from sepsi.settings import Settings
from sepsi.site import Site
from sepsi.sources.source import configured_sources
from tests.support.deployment import HOUR, START

LIVE = """
from sepsi.clinical.record.facts import Contact, Person, Records
from sepsi.clinical.record.measurements import Measurements, key_of
from sepsi.clinical.signals import SIGNALS
from sepsi.sources.batch import Batch
from sepsi.sources.source import Census, Pulled

class Whiteboard:
    format, address, reread_window, incidental = "whiteboard", "", 0, ()
    takes_pushed_census = pulls_by_patient = False
    problems, offered, unavailable = [], set(), ()

    def __init__(self, settings):
        self.now = int(settings.clock.now())
        self.values = settings.source_groups["whiteboard"]

    def census(self, query):
        records = Records()
        records.add([Person("p", birth=0), Contact("stay", "p", "open", start=self.now - 3600)])
        return Census(Batch(records), True, set(), set())

    def history(self, since, known, apply):
        measurements = Measurements.of(
            patient=key_of("p"),
            time=[self.now - 60] * len(self.values),
            signal=[SIGNALS[name].id for name in self.values],
            value=[float(value) for value in self.values.values()],
        )
        apply(Pulled(Batch(measurements=measurements), list(since), set(since), set(since)))

    def changes(self, pulled_at, apply): ...
    def open(self, offered): return self
    def take_requests(self): return []
    def close(self): ...

def configured(settings):
    return {"board": Whiteboard(settings)} if "whiteboard" in settings.source_groups else {}
"""


@pytest.fixture
def whiteboard(tmp_path, monkeypatch):
    (folder := tmp_path / "whiteboard").mkdir()
    (folder / "__init__.py").touch()
    (folder / "live.py").write_text(LIVE)
    monkeypatch.setattr(sources, "__path__", [*sources.__path__, str(tmp_path)])
    yield
    for name in ("sepsi.sources.whiteboard", "sepsi.sources.whiteboard.live"):
        sys.modules.pop(name, None)


def test_its_settings_are_read_and_its_patients_are_scored_and_alerted_on(
    sepsi, whiteboard, monkeypatch
):
    monkeypatch.setenv("SEPSI_WHITEBOARD_RESPIRATORY_RATE", "30")
    monkeypatch.setenv("SEPSI_WHITEBOARD_SYSTOLIC_BP", "95")
    settings = Settings(clock=Clock(START + HOUR, speed=0))
    [(name, source)] = configured_sources(settings).items()

    with closing(Cycle(settings, name, source, ModelRegistry(Site()))) as cycle:
        assert cycle.run(sepsi.db).outcome == "ok"

    assert sepsi.values("stay", "qsofa") == [None, 2]
    assert sepsi.changes("qsofa") == [("stay", "raised")]
