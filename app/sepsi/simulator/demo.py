"""A hospital that plays by itself as a FHIR server or a feed: simulated, or replayed."""

import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path

from sepsi.runtime.clock import Clock
from sepsi.simulator.feed import FeedStore
from sepsi.simulator.hospital import Hospital
from sepsi.simulator.recordings import recorded_resources
from sepsi.simulator.replay import Replay
from sepsi.simulator.server import FhirServer
from sepsi.simulator.store import ResourceStore

_STEP_SECONDS = 0.5


@dataclass(frozen=True)
class DemoHospital:
    url: str
    clock: Clock
    monitored: threading.Event  # set it once the service has read the patients


@contextmanager
def demo_hospital(
    replay: Sequence[Path], beds: int, speed: float, feed_port: int | None = None
) -> Iterator[DemoHospital]:
    now = time.time()
    store = (FeedStore if feed_port else ResourceStore)(Clock.starting_at(now, 0))
    hospital = (
        Replay(store, recorded_resources(replay), shift_to=now) if replay else Hospital(store, beds)
    )
    hospital.advance(now)
    monitored = threading.Event()
    if isinstance(hospital, Hospital):  # so that there is something to review at once
        hospital.add_leavers(now, monitored.is_set)
        hospital.advance(now)
    store.clock = clock = Clock.starting_at(now, speed)
    stop = threading.Event()

    def play() -> None:
        while not stop.wait(_STEP_SECONDS):
            hospital.advance(clock.now())
            if isinstance(store, FeedStore) and feed_port:
                with suppress(OSError):  # the service has yet to listen
                    store.send(feed_port)

    with nullcontext() if feed_port else FhirServer(store) as server:
        threading.Thread(target=play, daemon=True).start()
        try:
            url = server.url if server else f"mllp://127.0.0.1:{feed_port}"
            yield DemoHospital(url, clock, monitored)
        finally:
            stop.set()
