import pytest
from typer.testing import CliRunner

from sepsi.cli.main import app
from sepsi.errors import ConflictError, InputError, NotFoundError
from tests.support.identity import MockProvider


@pytest.fixture
def keys(sepsi):
    def run(*arguments):
        runner = CliRunner(env={"SEPSI_DATABASE_URL": sepsi.address})
        return runner.invoke(app, ["keys", *arguments], catch_exceptions=False).stdout

    return run


def test_a_keys_life(sepsi, keys):
    def status(key, path):
        return sepsi.client().get(path, headers={"Authorization": f"Bearer {key}"}).status_code

    reader = keys("create", "ehr").strip()
    admin = keys("create", "Ops team", "--role", "ADMIN").strip()
    assert [status(reader, "/v1/scores"), status(reader, "/v1/audit")] == [200, 403]
    assert status(admin, "/v1/audit") == 200

    keys("revoke", "ehr")
    renewed = keys("create", "ehr").strip()

    assert [status(reader, "/v1/scores"), status(renewed, "/v1/scores")] == [401, 200]
    listing = keys("list")
    assert [len(line.split()) for line in listing.splitlines() if "ehr" in line] == [4, 3]
    assert "sepsi_" not in listing


def test_mistakes_are_named(keys):
    keys("create", " ehr ")
    with pytest.raises(ConflictError, match="exists"):
        keys("create", "ehr")
    with pytest.raises(NotFoundError, match="No key in use"):
        keys("revoke", "absent")
    for name in (" ", "a\x1b[2J", "a" * 101):
        with pytest.raises(InputError, match="printable"):
            keys("create", name)
    keys("revoke", " ehr ")


def test_a_person_is_one_reviewer_whatever_key_or_account_they_show(sepsi, deploy, keys):
    sepsi.admit("s")
    sepsi.chart("s", 0.5)
    sepsi.cycle(1)
    sepsi.discharge("s", 2)
    sepsi.cycle(3)
    sepsi.api.post("/v1/reviews", json={"with_alerts": 1, "without_alerts": 1}).raise_for_status()

    def create(*arguments):
        return keys("create", *arguments, "--role", "clinician")

    with MockProvider() as provider:
        client = deploy(address=sepsi.address, oidc=provider.settings(client_id=None)).client()

        def ask(token, method="GET", path="/v1/reviews", **body):
            headers = {"Authorization": f"Bearer {token.strip()}"}
            return client.request(method, path, headers=headers, json=body or None)

        first, account, spare = create("ann"), provider.token(), create("spare")
        assert ask(first, "POST", "/v1/reviews/1/label", sepsis=False).is_success
        assert ask(account, path="/v1/reviews/1").is_success
        assert ask(spare).json()["items"] == [1]

        rotated, second = keys("rotate", "ann"), create("ann-2", "--person", "ann")
        third = create("ann-3", "--person", "ann-2")
        keys("tie", "Ann Other", "ann", "spare", "oidc:u1")

        assert ask(first).status_code == 401
        another = {"sepsis": True, "onset": "2027-01-01T01:00:00Z"}
        for each in (rotated, second, third, spare, account):
            assert ask(each).json()["items"] == []
            assert ask(each, "POST", "/v1/reviews/1/label", **another).status_code == 409
            assert ask(each, "POST", "/v1/reviews/1/label", sepsis=False).status_code == 204
        assert sepsi.db.execute("SELECT count(*) FROM review_labels").fetchone() == (1,)
        assert ask(create("ann-4", "--person", "ann other")).json()["items"] == []
        assert ask(create("bob")).json()["items"] == [1]
    assert keys("list").count("Ann Other") == 5
    with pytest.raises(NotFoundError, match="neither a key nor an account"):
        keys("tie", "Ann Other", "oidc:misspelt")
