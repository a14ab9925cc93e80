import http.client
import json
from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sepsi.api.limits import DEEPEST_JSON, check_nesting
from sepsi.errors import TooLargeError
from tests.support.deployment import Deployment

LIMIT = 2 * 2**20
BODIES = [("POST", "/v1/score"), ("PUT", "/v1/census"), ("PATCH", "/v1/census")]


@pytest.fixture(scope="module")
def sepsi(new_database):
    with closing(Deployment(new_database(), max_body_mb=2, fhir={"census": "pushed"})) as running:
        yield running


def unfinished(sepsi, method, path, headers, start=b""):
    """The status of a request whose body never ends, so that only an early refusal answers it."""
    address = sepsi.url.removeprefix("http://")
    with closing(http.client.HTTPConnection(address, timeout=10)) as connection:
        connection.putrequest(method, path)
        for name, value in (
            {"Authorization": sepsi.api.headers["authorization"]} | headers
        ).items():
            connection.putheader(name, value)
        connection.endheaders(start)
        with connection.getresponse() as response:
            return json.load(response)["status"]


@pytest.mark.parametrize(("method", "path"), BODIES)
def test_a_large_body_is_refused_before_it_ends(sepsi, method, path):
    assert unfinished(sepsi, method, path, {"Content-Length": LIMIT + 1}) == 413
    chunk = b"%x\r\n%s\r\n" % (LIMIT + 1, b" " * (LIMIT + 1))
    assert unfinished(sepsi, method, path, {"Transfer-Encoding": "chunked"}, chunk) == 413


@pytest.mark.parametrize(("method", "path"), BODIES)
def test_a_strangers_body_is_not_read(sepsi, method, path):
    headers = {"Content-Length": LIMIT, "Authorization": "Bearer wrong"}
    assert unfinished(sepsi, method, path, headers) == 401


def test_a_body_at_the_limit_is_taken_in_chunks(sepsi):
    body = b'\xef\xbb\xbf{"members": ["Patient/1"]}'.ljust(LIMIT)
    assert sepsi.api.put("/v1/census", content=iter([body[:9], body[9:]])).status_code == 204


@pytest.mark.parametrize(("method", "path"), BODIES)
@pytest.mark.parametrize("opening", [b"[", b'{"a":'])
def test_deep_nesting_is_refused(sepsi, method, path, opening):
    response = sepsi.api.request(method, path, content=opening * 200_000)
    assert (response.status_code, "nested" in response.json()["detail"]) == (413, True)


@given(st.text('[]{}"\\a'), st.integers(DEEPEST_JSON - 2, DEEPEST_JSON + 2))
def test_brackets_in_strings_are_not_nesting(text, depth):
    value = text
    for level in range(depth):
        value = [text, value] if level % 2 else {text: value}
    if depth > DEEPEST_JSON:
        with pytest.raises(TooLargeError):
            check_nesting(json.dumps(value).encode())
    else:
        assert check_nesting(json.dumps(value).encode()) is None


def test_every_page_size_is_bounded(sepsi):
    paged = [
        path
        for path, methods in sepsi.get("/openapi.json")["paths"].items()
        if any(each["name"] == "limit" for each in methods.get("get", {}).get("parameters", []))
    ]
    assert len(paged) >= 5
    for path in paged:
        for limit in (0, 2001):
            answer = sepsi.api.get(path.replace("{id}", "1"), params={"limit": limit}).json()
            assert answer["detail"].startswith("query.limit"), path
