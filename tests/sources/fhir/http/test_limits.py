"""Replies that drip, never end or unpack to much more than they weigh."""

import gzip
import tracemalloc

import pytest

from sepsi.errors import InputError
from sepsi.simulator.wire import Response
from sepsi.site import Site
from sepsi.sources import unpacking
from sepsi.sources.fhir.pull.fetcher import Fetcher
from sepsi.sources.fhir.reading.reader import Reader
from sepsi.sources.files import opened
from tests.sources.fhir.http.support import (
    IDS,
    bundle,
    connect,
    failure_of,
    found,
    hospital,
    observation,
    scripted,
)

MB = 2**20
BOMB = gzip.compress(b" " * MB) * 2000  # 2 GB in 2 MB
GZIP = {"Content-Encoding": "gzip"}


@pytest.mark.parametrize("fault", ["drip", "drip_body"])
@pytest.mark.parametrize("after", [0, 1], ids=["new connection", "kept connection"])
def test_a_dripping_reply_times_out(fault, after):
    with hospital() as server, connect(server, limits={"attempts": 1}, timeout=1) as client:
        server.faults.add(fault, seconds=0.05, after=after)
        assert failure_of(client).kind == "timeout"
        server.faults.clear()
        assert found(client) == IDS


def test_pages_that_bring_nothing_new_are_given_up():
    with hospital() as server, connect(server, limits={"idle_pages": 5}) as client:
        server.faults.add("link_endless")
        assert failure_of(client).kind == "loop"
    assert len(server.requests) == 6


def test_a_search_past_the_limit_fails_and_leaves_nothing_behind():
    limits, reader = {"held_bytes": 50_000, "streamed_bytes": 50_000}, Reader(Site())
    with hospital() as server, connect(server, limits=limits) as client:
        server.faults.add("link_endless")
        fetcher = Fetcher(client, Site())
        assert fetcher.by_patient(reader, "Observation", ["p1"]) == set()
        assert not fetcher.search(len, "Observation", {})
        assert len(reader.batch().versions.record) == 0
        server.faults.clear()
        assert fetcher.by_patient(reader, "Observation", ["p1"]) == {"p1"}
    assert ["size limit" in problem for problem in fetcher.problems] == [True, True]


@pytest.mark.parametrize(
    ("body", "headers", "kind"),
    [
        (BOMB, GZIP, "too_large"),
        (gzip.compress(BOMB), {"Content-Encoding": "gzip, gzip"}, "malformed"),
        (gzip.compress(b"{}")[:-5], GZIP, "malformed"),
    ],
    ids=["bomb", "packed twice", "cut"],
)
def test_gzip_is_unpacked_within_the_limit(body, headers, kind):
    limits = {"response_bytes": 4 * MB, "attempts": 1}
    with scripted(Response(200, body, headers)) as server, connect(server, limits=limits) as client:
        tracemalloc.start()
        error, peak = failure_of(client), tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert (error.kind, peak < 20 * MB) == (kind, True)


def test_a_packed_page_is_read():
    page = Response(200, gzip.compress(bundle(observation("a")).body), GZIP)
    with scripted(page) as server, connect(server) as client:
        assert found(client) == ["a"]


def test_a_file_that_unpacks_to_too_much_is_refused(tmp_path):
    (path := tmp_path / "a.ndjson.gz").write_bytes(BOMB)
    with pytest.raises(InputError, match=r"a\.ndjson\.gz.*200 times"), opened(path) as stream:
        while stream.read(MB):
            pass


def test_a_long_file_is_read_by_lines_but_not_in_one_piece(tmp_path, monkeypatch):
    monkeypatch.setattr(unpacking, "LARGEST_PIECE", MB)
    monkeypatch.setattr(unpacking, "ANY_RATIO_BYTES", 0)
    lines = [b'{"id":"%d"}\n' % number for number in range(200_000)]
    (path := tmp_path / "a.ndjson.gz").write_bytes(gzip.compress(b"".join(lines), 1))
    with opened(path) as stream:
        assert list(stream) == lines
    with pytest.raises(InputError, match="one piece"), opened(path) as stream:
        stream.read()
