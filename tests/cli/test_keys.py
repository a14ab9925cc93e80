import pytest
from typer.testing import CliRunner

from sepsi.cli.main import app
from sepsi.errors import ConflictError, InputError, NotFoundError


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
