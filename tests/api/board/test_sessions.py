"""Signing in with a key, cookies and forms."""

import pytest

from sepsi.store.access.keys import create_key, revoke_key
from sepsi.store.access.sessions import Identity, open_session
from tests.support.visitors import signed_in, submit


def test_strangers_are_sent_to_sign_in_and_then_back(sepsi):
    client, key = sepsi.client(), create_key(sepsi.db, "nurse", "clinician")
    for path in ("/chart/1", "/stays/s", "/reviews", "/reviews/1", "/reviews/labels.csv"):
        assert client.get(path, follow_redirects=True).url.params["next"] == path
    assert client.post("/chart/1/alerts/1/confirm").headers["location"].startswith("/sign-in")
    assert client.post("/sign-in", data={"key": "sepsi_wrong"}).status_code == 401
    notifier = create_key(sepsi.db, "ehr", "notifier")
    assert client.post("/sign-in", data={"key": notifier}).status_code == 403

    def lands(next):
        return client.post("/sign-in", data={"key": f" {key}\n", "next": next}).headers["location"]

    assert lands("/?ward=A") == "/?ward=A"
    for elsewhere in ("//other.example", "https://other.example", "/\\other.example", "/\t/x"):
        assert lands(elsewhere) == "/"
    assert client.get("/v1/scores").status_code == 401


def test_a_session_works_on_every_replica_until_it_ends(sepsi, deploy):
    replica = deploy(address=sepsi.address).url
    leaving, revoked, expired = (signed_in(sepsi, name=name) for name in "abc")
    assert [each.get(replica).status_code for each in (leaving, revoked, expired)] == [200] * 3
    copy = sepsi.client()
    copy.cookies.update(leaving.cookies)

    submit(leaving, "/sign-out")
    revoke_key(sepsi.db, "b")
    create_key(sepsi.db, "b", "admin")
    sepsi.db.execute(
        "UPDATE sessions SET expires_at = expires_at - '12h'::interval WHERE name = 'key:c'"
    )

    assert not leaving.cookies
    for each in (copy, revoked, expired):
        assert "You have been signed out" in each.get(replica, follow_redirects=True).text


def test_signing_out_works_from_any_old_form_of_ours(sepsi):
    client, copy = signed_in(sepsi), sepsi.client()
    copy.cookies.update(client.cookies)
    assert client.post("/sign-out", headers={"Sec-Fetch-Site": "cross-site"}).status_code == 403
    assert copy.get("/").status_code == 200

    for _ in ("with a session", "without"):
        assert client.post("/sign-out", data={"csrf": "old"}).headers["location"] == "/sign-in"

    assert not client.cookies
    assert copy.get("/").status_code == 303
    assert sepsi.get("/v1/audit")["items"][-1]["action"] == "sign_out"


def test_cookies_are_secure_except_over_plain_http_on_this_machine(sepsi):
    form = {"key": create_key(sepsi.db, "nurse", "clinician")}
    client, host = sepsi.client(), {"Host": "sepsi.example"}

    for headers in (host | {"Origin": "https://sepsi.example"}, {"X-Forwarded-For": "10.0.0.1"}):
        cookie, *flags = (
            client.post("/sign-in", data=form, headers=headers).headers["set-cookie"].split("; ")
        )
        assert cookie.startswith("__Host-sepsi=")
        assert set(flags) == {"HttpOnly", "Path=/", "SameSite=lax", "Secure"}
    assert client.get("/", headers=host | {"Cookie": cookie}).status_code == 200
    assert client.get("/", headers=host | {"Cookie": cookie[len("__Host-") :]}).status_code == 303

    plain = client.post("/sign-in", data=form, headers=host | {"Origin": "http://sepsi.example"})
    assert (plain.status_code, "needs HTTPS" in plain.text) == (403, True)
    screen = client.post("/sign-in", data={"key": create_key(sepsi.db, "wall", "reader")})
    assert "Max-Age=2592000" in screen.headers["set-cookie"]


@pytest.mark.parametrize("auth", ["required", "none"])
def test_a_form_from_elsewhere_changes_nothing(hospital, auth):
    sepsi = hospital()
    object.__setattr__(sepsi.settings, "auth", auth)
    nurse = signed_in(sepsi) if auth == "required" else sepsi.client()
    path = f"/chart/1/alerts/{sepsi.alert}/confirm"

    for header in ({"Origin": "https://other.example"}, {"Sec-Fetch-Site": "same-site"}):
        assert nurse.post(path, headers=header).status_code == 403
        assert nurse.post("/sign-in", headers=header).status_code == 403
    if auth == "required":
        assert [nurse.post(path, data=d).status_code for d in ({}, {"csrf": "é"})] == [403, 403]
        assert submit(signed_in(sepsi, "reader"), path).status_code == 403
    assert sepsi.get(f"/v1/alerts/{sepsi.alert}")["state"] == "open"

    done = submit(nurse, path) if auth == "required" else nurse.post(path)
    assert done.status_code == 303
    assert sepsi.get(f"/v1/alerts/{sepsi.alert}")["state"] == "confirmed"


def test_only_the_demos_own_link_signs_in_from_an_address(sepsi):
    key, who = create_key(sepsi.db, "demo", "admin"), Identity.of_key("demo", "admin")
    client = sepsi.client()
    for token in (key, open_session(sepsi.db, who, 60), ""):
        assert client.get("/sign-in/demo", params={"link": token}).status_code == 401

    link = {"link": open_session(sepsi.db, who, 60, link=True)}

    for _ in range(2):
        assert "All wards" in client.get("/sign-in/demo", params=link, follow_redirects=True).text
        submit(client, "/sign-out")
