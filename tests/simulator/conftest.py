from contextlib import ExitStack

import httpx
import pytest

from sepsi.runtime.clock import Clock
from sepsi.simulator import resources
from sepsi.simulator.server import FhirServer
from sepsi.simulator.store import ResourceStore

NOON = 1_717_243_200  # 2024-06-01T12:00:00Z


@pytest.fixture
def store():
    return ResourceStore(Clock(NOON, speed=0))


@pytest.fixture
def serve(store):
    """Serves o00 to o29, a minute apart from noon; patient a has the even ones, b the odd."""
    store.put(resources.patient("a"), resources.patient("b"), resources.group("ward", ["a"]))
    for n in range(30):
        store.put(
            resources.observation(
                "8867-4", 80, "/min", NOON + 60 * n, patient="ab"[n % 2], id=f"o{n:02}"
            )
        )
    with ExitStack() as stack:

        def start(*args, **options):
            server = stack.enter_context(FhirServer(store, *args, **options))
            client = httpx.Client(base_url=server.url, trust_env=False)
            return server, stack.enter_context(client)

        yield start
