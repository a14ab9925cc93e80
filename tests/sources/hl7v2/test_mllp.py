import asyncio
import os
import socket
import ssl
import subprocess
import sys
import threading
from contextlib import suppress

import hl7
import pytest

from sepsi.errors import ConfigurationError
from sepsi.monitor.feed.inbox import Inbox
from sepsi.settings import Settings
from sepsi.simulator.feed import exchange
from sepsi.sources.feed import configured_feeds
from sepsi.sources.hl7v2.mllp import MllpServer
from sepsi.store.database import connect
from tests.support.messages import adt, message, obx, oru, vitals
from tests.support.processes import wait_until

MEDPLUM = """
import { Hl7Message } from '@medplum/core';
import { Hl7Client } from '@medplum/hl7';
const client = new Hl7Client({ host: '127.0.0.1', port: Number(process.argv[1]) });
for (const text of process.argv.slice(2)) {
  const answer = await client.sendAndWait(Hl7Message.parse(text));
  console.log(answer.getSegment('MSA').getField(1).toString());
}
await client.close();
"""


def feed_of(**variables):
    return configured_feeds(Settings(source_groups={"hl7": {"port": 2575, **variables}}))["hl7"]


@pytest.fixture
def address(new_database):
    return new_database()


@pytest.fixture
def listening(address):
    """`listening(**variables)` gives the port of a listener that stores in the test's database."""
    loop, inbox = asyncio.new_event_loop(), Inbox(address, "hl7", lambda: 0)
    thread = threading.Thread(target=loop.run_forever)
    thread.start()

    def start(**variables):
        feed, listener = feed_of(**variables), socket.create_server(("127.0.0.1", 0))
        server = MllpServer(feed._listening, feed._judge, inbox.keep, lambda: 0)
        asyncio.run_coroutine_threadsafe(server.run(listener), loop)
        return listener.getsockname()[1]

    async def stop():
        for task in (tasks := asyncio.all_tasks() - {asyncio.current_task()}):
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    yield start
    asyncio.run_coroutine_threadsafe(stop(), loop).result()
    loop.call_soon_threadsafe(loop.stop)
    thread.join()
    loop.close()
    inbox.close()


def line_to(port):
    return socket.create_connection(("127.0.0.1", port), timeout=30)


def answer(line, text):
    return hl7.parse(exchange(line, text.encode()).decode())


def code(line, text):
    return answer(line, text)["MSA.1"]


def kept(address):
    with connect(address) as db:
        return db.execute("SELECT refusal IS NULL FROM messages ORDER BY id").fetchall()


def test_each_message_is_answered_and_none_blocks_the_next(listening, address):
    good = vitals(1, control="A-1")
    with line_to(listening(max_message_mb=0.01)) as line:
        accepted = answer(line, good)
        line.sendall(b"\r\n")
        refused = answer(line, message("ORU^R01", 1, "PID|1||||Rossi^Ada"))
        others = [
            "not a message",
            good + adt("A03", 2),
            message("SIU^S12", 1),
            oru(1, obx("X", "x" * 100_000, kind="TX")),
            good,
            adt("A01", 0).replace("2.5.1", "2.5.1|||AL|NE"),
        ]
        codes = [code(line, each) for each in others]

    assert [accepted[f] for f in ("MSA.1", "MSA.2", "MSH.5", "MSH.9")] == [
        "AA",
        "A-1",
        "EHR",
        "ACK",
    ]
    assert [refused[f] for f in ("MSA.1", "ERR.3")] == ["AE", "101"]
    assert "PID-3" in refused["ERR.8"]
    assert "Rossi" not in str(refused)
    assert codes == ["AE", "AE", "AE", "AE", "AA", "CA"]
    assert kept(address) == [(True,), *[(False,)] * 5, (True,)]


def test_the_sender_is_told_to_try_again_while_the_database_is_down(listening, address):
    with line_to(listening()) as line, connect(address) as db:
        assert code(line, adt("A01", 0)) == "AA"
        db.execute(
            "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity "
            "WHERE datname = current_database() AND pid != pg_backend_pid()"
        )
        assert [code(line, sent) for sent in [vitals(1)] * 2] == ["AR", "AA"]
    assert len(kept(address)) == 2


def test_only_allowed_senders_and_so_many_connections(listening):
    with line_to(listening(allowed_senders="127.0.0.2")) as line, pytest.raises(ConnectionError):
        answer(line, vitals(1))
    port = listening(allowed_senders="127.0.0.0/30", max_connections=1)
    with line_to(port) as first:
        assert code(first, vitals(1)) == "AA"
        with line_to(port) as second, pytest.raises(ConnectionError):
            answer(second, vitals(2))

    def is_free():
        with line_to(port) as line, suppress(ConnectionError):
            return code(line, vitals(3)) == "AA"

    wait_until(is_free)


@pytest.mark.parametrize(
    ("variables", "named"),
    [
        ({"host": "0.0.0.0"}, "SEPSI_HL7_ALLOWED_SENDERS"),
        ({"host": "0.0.0.0", "certificate_file": __file__}, "SEPSI_HL7_CLIENT_CA_FILE"),
        ({"host": "0.0.0.0", "allowed_senders": "0.0.0.0/0"}, "not every address"),
        ({"allowed_senders": "engine"}, "addresses or networks"),
        ({"certificate_file": __file__}, "PEM"),
    ],
)
def test_unsafe_or_wrong_settings_are_refused(variables, named):
    with pytest.raises(ConfigurationError, match=named):
        feed_of(**variables).check()


def test_mutual_tls(listening, address, tmp_path):
    def certificate(name):
        path = tmp_path / f"{name}.pem"
        command = "openssl req -x509 -newkey ed25519 -nodes -addext subjectAltName=IP:127.0.0.1"
        files = ["-subj", f"/CN={name}", "-keyout", path, "-out", path]
        subprocess.run([*command.split(), *files], check=True, capture_output=True)
        return path

    ours, engine, stranger = map(certificate, ("sepsi", "engine", "stranger"))
    port = listening(certificate_file=ours, client_ca_file=engine)

    def send(own):
        context = ssl.create_default_context(cafile=ours)
        if own:
            context.load_cert_chain(own)
        with (
            line_to(port) as plain,
            context.wrap_socket(plain, server_hostname="127.0.0.1") as line,
        ):
            return code(line, vitals(1))

    for own in (None, stranger):
        with pytest.raises((ssl.SSLError, ConnectionError)):
            send(own)
    assert send(engine) == "AA"
    assert len(kept(address)) == 1


def test_python_hl7s_sender(listening, address, tmp_path):
    (path := tmp_path / "feed.hl7").write_text((adt("A01", 0) + vitals(1)).replace("\r", "\n"))
    command = ["--loose", "--file", path, "--port", str(listening()), "127.0.0.1"]

    sent = subprocess.check_output([sys.executable, "-m", "hl7.client", *command])

    assert sent.count(b"MSA|AA") == len(kept(address)) == 2


def test_medplums_sender(listening, address):
    if not (folder := os.environ.get("SEPSI_TEST_MEDPLUM_HL7")):
        pytest.skip("SEPSI_TEST_MEDPLUM_HL7 does not name a folder with npm's @medplum/hl7")
    sent = [adt("A01", 0), message("ORU^R01", 1), vitals(1)]
    command = ["node", "--input-type=module", "-e", MEDPLUM, str(listening()), *sent]

    assert subprocess.check_output(command, cwd=folder, timeout=60).split() == [b"AA", b"AE", b"AA"]
    assert kept(address) == [(True,), (False,), (True,)]
