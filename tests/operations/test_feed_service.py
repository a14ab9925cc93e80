import random
import socket
import threading
from contextlib import suppress

from sepsi.clinical.record.measurements import key_of
from sepsi.runtime.clock import Clock
from sepsi.simulator.feed import exchange
from sepsi.store.database import connect, one
from sepsi.store.record.measurements import load_measurements
from tests.support.messages import SEPTIC, START, adt, obx, oru, vitals
from tests.support.processes import Process, free_port, run, wait_until


def test_every_acknowledged_message_outlives_a_kill(new_database):
    address, port, chance = new_database(), free_port(), random.Random(14)
    settings = {"database_url": address, "hl7_port": port, "clock": Clock(START + 86_400, speed=0)}
    acknowledged, output = [], ""

    def connected():
        with suppress(ConnectionError):
            return socket.create_connection(("127.0.0.1", port), timeout=90)

    def send_next(line):
        second = len(acknowledged)
        text = oru(1 + second / 3600, obx("8867-4", 70), control="1")
        assert b"MSA|AA" in exchange(line, text.encode())
        acknowledged.append(START + 3600 + second)

    with connect(address) as db:
        with Process("serve", port=free_port(), **settings) as service:
            with wait_until(connected, message=lambda: service.output) as line:
                exchange(line, adt("A01", 0).encode())
                wait_until(lambda: not one(db, "SELECT count(*) FROM pending_messages"))
                send_next(line)
                threading.Timer(chance.uniform(0.2, 0.8), service.kill).start()
                with suppress(ConnectionError):
                    while True:
                        send_next(line)
            output += service.output
        with Process("serve", port=free_port(), **settings) as service:
            with wait_until(connected) as line:
                send_next(line)
                exchange(line, vitals(23.9, SEPTIC).encode())
                exchange(line, adt("A01", 0).replace("1001", "").encode())
            wait_until(lambda: one(db, "SELECT count(*) FROM alerts WHERE priority = 'high'"))
            output += service.output
        times = load_measurements(db, "hl7", {key_of("1001"): 0}).time

    assert sorted(times[times < START + 23 * 3600]) == acknowledged
    assert "message_refused" in output
    assert "Rossi" not in output
    assert "PID-3 has no patient" in run("messages", "refused", **settings)[1]
