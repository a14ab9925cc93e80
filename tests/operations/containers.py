"""Stands in for a container engine: real programs on a private network, each under its own
address, user and process 1, with a read-only root. This machine's programs replace the images'."""

import ctypes
import json
import os
import re
import shlex
import signal
import subprocess
import sys
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from types import SimpleNamespace

import httpx
import psutil
import pytest

from sepsi.store.postgres.cluster import POSTGRES_VERSIONS, VERSION
from tests.operations.files import DOCKER, ROOT
from tests.operations.programs import output_of
from tests.support.processes import wait_until

OUTSIDE = "10.77.0.1"  # the tests' own address on that network
_NETWORK_NAMESPACE = 0x40000000
_libc = ctypes.CDLL(None, use_errno=True)


def _image():
    """The last stage of the Dockerfile."""
    stage = (DOCKER / "Dockerfile").read_text().replace("\\\n", " ").rpartition("\nFROM ")[2]
    said = dict(re.findall(r"^([A-Z]+) (.*)", stage, re.MULTILINE))
    variables = dict(each.split("=", 1) for each in shlex.split(said["ENV"]))
    return SimpleNamespace(
        entrypoint=json.loads(said["ENTRYPOINT"]),
        command=json.loads(said["CMD"]),
        health_check=json.loads(said["HEALTHCHECK"].partition(" CMD ")[2]),
        user=said["USER"],
        home=said["WORKDIR"],
        environment=variables | {"HOME": said["WORKDIR"], "PYTHONPATH": str(ROOT / "app")},
    )


IMAGE = _image()


@contextmanager
def _network_namespace(existing=None):
    """Moves this thread, and the threads and processes that it starts, into one."""
    with Path("/proc/thread-self/ns/net").open() as before:
        if existing:
            assert not _libc.setns(existing.fileno(), _NETWORK_NAMESPACE)
        elif _libc.unshare(_NETWORK_NAMESPACE):
            pytest.skip("only root can make a private network")
        try:
            yield before
        finally:
            assert not _libc.setns(before.fileno(), _NETWORK_NAMESPACE)


def _ip(*commands):
    output_of("ip", "-batch", "-", input="\n".join(["link set lo up", *commands]))


@contextmanager
def private_network(folder):
    if sys.platform != "linux":
        pytest.skip("only Linux has network namespaces")
    with _network_namespace(), ExitStack() as stack:
        _ip("link add name hub type bridge", f"addr add {OUTSIDE}/24 dev hub", "link set hub up")
        yield Network(folder, stack)


class Network:
    def __init__(self, folder, stack):
        self.folder, self.stack, self._hosts = folder, stack, ["127.0.0.1 localhost"]

    def container(self, name, *aliases):
        address = f"10.77.0.{len(self._hosts) + 1}"
        self._hosts.append(" ".join([address, name, *aliases]))
        (self.folder / "hosts").write_text("\n".join(self._hosts) + "\n")
        port = f"port{len(self._hosts)}"
        with _network_namespace() as outside:
            namespace = self.stack.enter_context(Path("/proc/thread-self/ns/net").open())  # noqa: SIM115
            far = f"/proc/{os.getpid()}/fd/{outside.fileno()}"
            _ip(
                f"link add name eth0 type veth peer name {port} netns {far}",
                *(f"addr add {address}/24 dev eth0", "link set eth0 up"),
            )
        _ip(f"link set {port} master hub up")
        (self.folder / name).mkdir()
        return Container(self, self.folder / name, address, namespace)


class Container:
    def __init__(self, network, folder, address, namespace):
        self.address, self.folder, self.environment, self.user = address, folder, {}, "999:999"
        self._stack, self._namespace, self._directory = network.stack, namespace, "/"
        self.http = self._stack.enter_context(httpx.Client(timeout=30, trust_env=False))
        self._mounts = ["--proc", "/proc", "--dev", "/dev"]
        for path in ("/usr", "/bin", "/lib", "/lib64", "/etc/ssl", "/etc/ld.so.cache"):
            self.mount(path, path)
        self.mount(network.folder / "hosts", "/etc/hosts")
        self.temporary("/dev/shm")  # which every engine provides

    def mount(self, source, target, writable=False):
        for parent in reversed(Path(target).parents[:-1]):
            self._mounts += ["--perms", "755", "--dir", parent]
        self._mounts += ["--bind" if writable else "--ro-bind-try", source, target]

    def volume(self, target):
        """An empty one, which belongs to the container's user."""
        (folder := self.folder / target.replace("/", "_")).mkdir()
        os.chown(folder, *map(int, self.user.split(":")))
        self.mount(folder, target, writable=True)
        return folder

    def temporary(self, target):
        self._mounts += ["--perms", "1777", "--tmpfs", target]

    def as_sepsi(self):
        """Call it after `temporary("/tmp")`, which would hide a checkout that lies there."""
        self.user, self.environment, self._directory = IMAGE.user, IMAGE.environment, IMAGE.home
        self._mounts += ["--dir", IMAGE.home]
        self._add_account("sepsi", IMAGE.home)
        self.mount(sys.prefix, "/opt/sepsi")
        for path in (sys.base_prefix, sys.prefix, ROOT / "app", ROOT / "models", ROOT / "alembic"):
            self.mount(path, path)

    def as_postgres(self, environment):
        """Does what the entry point of PostgreSQL's image does with these variables."""
        self._add_account("postgres", "/var/lib/postgresql")
        self.mount(POSTGRES_VERSIONS[VERSION].parents[2], "/opt/packages")
        programs = POSTGRES_VERSIONS[VERSION].relative_to(POSTGRES_VERSIONS[VERSION].parents[2])
        data = f"/var/lib/postgresql/{VERSION}/docker"
        self.environment = environment | {"PATH": f"/opt/packages/{programs}:/bin", "PGDATA": data}
        self.temporary("/tmp")
        self.run(
            *("sh", "-ec"),
            """echo "$POSTGRES_PASSWORD" > /tmp/password
            initdb --no-sync --encoding=utf8 --username="$POSTGRES_USER" --pwfile=/tmp/password
            echo "host all all all scram-sha-256" >> $PGDATA/pg_hba.conf
            printf "listen_addresses = '*'\\nfsync = off\\n" >> $PGDATA/postgresql.conf
            echo "CREATE DATABASE $POSTGRES_DB" | postgres --single -F postgres""",
        )

    def _add_account(self, name, home):
        (self.folder / "passwd").write_text(f"{name}:x:{self.user}::{home}:/bin/sh\n")
        self.mount(self.folder / "passwd", "/etc/passwd")

    def beside(self, server):
        """Starts a server that listens only on loopback where this container can reach it."""

        def inside(step, *arguments):
            with _network_namespace(self._namespace):
                return step(*arguments)

        started = inside(server.__enter__)
        self._stack.callback(inside, server.__exit__)
        return started

    def start(self, *command, init=False):
        log = self._stack.enter_context((self.folder / "log").open("a"))
        self._popen = self._spawn(command, init, stdout=log, stderr=log)
        self._stack.callback(self._popen.wait)
        self._stack.callback(self.signal, signal.SIGKILL)

    def run(self, *command):
        """As `exec` does. Returns what it prints, and fails if it does."""
        process = self._spawn(command, True, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
        output, errors = process.communicate(timeout=120)
        assert process.returncode == 0, errors
        return output.decode()

    def _spawn(self, command, init, **streams):
        user, group = self.user.split(":")
        sandbox = ["bwrap", "--die-with-parent", "--unshare-ipc", "--unshare-pid"]
        sandbox += [] if init else ["--as-pid-1"]
        sandbox += [*self._mounts, "--remount-ro", "/", "--chdir", self._directory, "--clearenv"]
        sandbox += [word for pair in self.environment.items() for word in ("--setenv", *pair)]
        sandbox += ["/usr/bin/setpriv", f"--reuid={user}", f"--regid={group}", "--clear-groups"]
        sandbox += ["--no-new-privs", "--bounding-set=-all", "--inh-caps=-all", "--pdeathsig=keep"]
        with _network_namespace(self._namespace):
            return subprocess.Popen([*sandbox, *command], **streams)

    def signal(self, number):
        """To process 1. Returns the exit code."""
        with suppress(psutil.NoSuchProcess):
            if self._popen.poll() is None:
                for first in psutil.Process(self._popen.pid).children():
                    first.send_signal(number)
        return self._popen.wait(120)

    @property
    def log(self):
        return (self.folder / "log").read_text()

    def get(self, port, path, **options):
        return self.http.get(f"http://{self.address}:{port}{path}", **options)

    def until(self, condition):
        """A condition that cannot connect is not yet met."""

        def met():
            assert self._popen.poll() is None, self.log
            with suppress(httpx.TransportError):
                return condition()

        return wait_until(met, message=lambda: self.log)
