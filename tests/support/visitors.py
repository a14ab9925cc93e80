"""The board as an HTTP client sees it."""

import re

from sepsi.store.access.keys import create_key


def signed_in(sepsi, role="clinician", name=None):
    client = sepsi.client()
    key = create_key(sepsi.db, name or f"board-{role}", role)
    assert client.post("/sign-in", data={"key": key}).status_code == 303
    return client


def submit(client, path, **fields):
    """Posts a form with the token that the pages carry."""
    token = re.search(r'name="csrf" value="(\w+)"', client.get("/").text)[1]
    return client.post(path, data={"csrf": token, **fields})


def enter_key(page, key):
    """On the sign-in page, in a browser."""
    page.get_by_label("Key").fill(key)
    with page.expect_navigation():
        page.keyboard.press("Enter")


def end_sessions(sepsi):
    sepsi.db.execute("UPDATE sessions SET expires_at = now()")
