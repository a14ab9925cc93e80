"""Runs the service: the API in this process or its workers, the monitor and any feed in their own.

A cycle keeps a core busy for seconds, so it shares no interpreter with requests. The children
take their settings from the environment.
"""

import multiprocessing
import os
import signal
import socket
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from ctypes import c_int
from functools import partial
from multiprocessing import resource_tracker
from typing import TYPE_CHECKING, Any

import structlog
import uvicorn
from uvicorn.supervisors import Multiprocess

from sepsi.errors import ConfigurationError
from sepsi.runtime.logs import configure_logs
from sepsi.settings import Settings, load_settings
from sepsi.sources.feed import configured_feeds
from sepsi.store.database import database_address
from sepsi.store.postgres.watchdog import FROZEN_AFTER, watched

if TYPE_CHECKING:
    from fastapi import FastAPI

log = structlog.get_logger(__name__)

_RESTART_SECONDS = 2
_MONITOR_NICENESS = 10
_TICK = 0.2  # seconds
_stop_asked = threading.Event()
_until_exit = ExitStack()


def defer_termination() -> None:
    """From here on, SIGTERM or a closed terminal makes `serve` return, even before it is called.

    By default they would end the process at once, and leave an embedded PostgreSQL running.
    """
    signal.signal(signal.SIGTERM, lambda *_: _stop_asked.set())
    if signal.getsignal(signal.SIGHUP) == signal.SIG_DFL:  # not under nohup
        signal.signal(signal.SIGHUP, lambda *_: signal.raise_signal(signal.SIGTERM))


class _Server(uvicorn.Server):
    async def on_tick(self, counter: int) -> bool:
        """Also ends on a signal that came just before the server set its own handlers."""
        return await super().on_tick(counter) or _stop_asked.is_set()


def listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno and error.errno > 0 else "unknown host"
        raise ConfigurationError(f"Cannot listen on {host}:{port}: {reason}.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def serve(settings: Settings, address: str, listener: socket.socket, monitor: bool = True) -> None:
    """Returns on SIGINT or SIGTERM."""
    feeds = configured_feeds(settings) if monitor else {}
    ports = {name: listen(feed.host, feed.port) for name, feed in feeds.items()}
    for name in ("URL_FILE", "PASSWORD", "PASSWORD_FILE"):
        os.environ.pop(f"SEPSI_DATABASE_{name}", None)
    os.environ["SEPSI_DATABASE_URL"] = address
    config = uvicorn.Config(
        f"{__name__}:worker_app",
        factory=True,
        workers=settings.workers,
        lifespan="on",
        log_config=None,
        access_log=False,  # paths hold patient ids
        server_header=False,
        timeout_graceful_shutdown=5,
    )
    # The server re-raises the signal that stopped it, which must not cut our clean-up short.
    defer_termination()
    signal.signal(signal.SIGINT, lambda *_: _stop_asked.set())
    if _stop_asked.is_set():
        return
    with tempfile.TemporaryDirectory(prefix="sepsi-") as shared, ExitStack() as children:
        if monitor:
            children.enter_context(_supervised("monitor", _monitor_main))
        for name, port in ports.items():
            children.enter_context(port)
            children.enter_context(_supervised("feed", partial(_feed_main, name, port)))
        if settings.workers == 1:
            with _until_exit:  # or the watchdog would report an embedded PostgreSQL's own stop
                _Server(config).run([listener])
        else:
            os.environ["PROMETHEUS_MULTIPROC_DIR"] = shared
            workers = Multiprocess(config, sockets=[listener])  # sets its own handlers
            if not _stop_asked.is_set():
                workers.run()


def worker_app() -> "FastAPI":
    from sepsi.api.app import create_app

    settings = _join_as_child()
    return create_app(settings, _until_exit.enter_context(watched(database_address(settings))))


def _child_main(work: Callable[[], None], silence: c_int) -> None:
    def beat() -> None:
        while True:
            silence.value = 0
            time.sleep(1)

    threading.Thread(target=beat, daemon=True).start()
    work()


def _feed_main(name: str, listener: socket.socket) -> None:
    """Apart from the monitor, so that no acknowledgement waits for a cycle."""
    from sepsi.monitor.feed.inbox import Inbox

    settings = _join_as_child()
    inbox = Inbox(database_address(settings), name, settings.clock.now)
    configured_feeds(settings)[name].serve(listener, inbox.keep)


def _monitor_main() -> None:
    from sepsi.alerts.delivery.targets import start_delivery
    from sepsi.monitor.schedule import run_monitor

    os.nice(_MONITOR_NICENESS)
    settings = _join_as_child()
    with watched(database_address(settings)) as address:
        never = threading.Event()
        start_delivery(settings, address, never)
        run_monitor(settings, address, never)


def _join_as_child() -> Settings:
    """A child must not outlive a killed parent, or it would keep its port or its locks."""
    if parent := multiprocessing.parent_process():

        def follow(*_: Any) -> None:
            parent.join()
            os._exit(1)

        threading.Thread(target=follow, daemon=True).start()
    settings = load_settings()
    configure_logs(settings.log_level)
    return settings


@contextmanager
def _supervised(name: str, work: Callable[[], None]) -> Iterator[None]:
    stopping = threading.Event()

    def supervise() -> None:
        # The child inherits the mask, so Ctrl+C reaches only us, even while it is importing.
        resource_tracker.ensure_running()  # first, since starting it clears the mask
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
        while not stopping.is_set():
            context = multiprocessing.get_context("spawn")
            # In our own ticks and not by the clock, so that a pause of both of us does not count.
            silence = context.RawValue(c_int, 0)
            process = context.Process(target=_child_main, args=[work, silence])
            process.start()
            while process.is_alive() and not stopping.wait(_TICK):
                silence.value += 1
                if silence.value * _TICK > 1.5 * FROZEN_AFTER:
                    break
            process.kill()  # a cycle may be cut short at any point
            process.join()
            if not stopping.wait(_RESTART_SECONDS):
                log.error(f"{name}_restarted", exit_code=process.exitcode)

    supervisor = threading.Thread(target=supervise)
    supervisor.start()
    try:
        yield
    finally:
        stopping.set()
        supervisor.join()
