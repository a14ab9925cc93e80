"""What the monitor's tests ask of a deployment."""

from prometheus_client.parser import text_string_to_metric_families

from tests.support.parity import assert_same_hours, server_file_scores

GROUP = {"census": "Group/inpatients"}


def assert_equals_file(sepsi, folder, names=None):
    """The stays served are those that the file command finds on the server, hour for hour."""
    written = server_file_scores(sepsi.store, folder)
    if names is None:
        names = [
            name for (name,) in sepsi.db.execute("SELECT id FROM stays WHERE state != 'cancelled'")
        ]
        assert sorted(names) == sorted(written)
    for name in names:
        assert_same_hours(sepsi.history(name), written[name])


def active(sepsi):
    return sorted(stay["encounter"] for stay in sepsi.get("/v1/scores")["items"])


def feed(sepsi):
    """Not as the API remembers it for a moment."""
    assert sepsi.url  # starts the API
    sepsi.app.state.service._states = (0, [])
    return sepsi.get("/v1/scores")["feed"]


def metric(api, name, **labels):
    """The sum of the samples that have these labels."""
    return sum(
        sample.value
        for family in text_string_to_metric_families(api.get("/metrics").text)
        for sample in family.samples
        if sample.name == name and labels.items() <= sample.labels.items()
    )
