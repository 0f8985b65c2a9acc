"""A real Bolt server on loopback. Without the one that `.ci/bolt` installs, these are left out."""

import os
import socket
import subprocess
import time
from contextlib import suppress
from pathlib import Path

import pytest

HOME = os.environ.get("AMBIT_TEST_ARCADEDB")
PASSWORD = "a-test-password"
collect_ignore_glob = [] if HOME else ["*"]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class GraphServer:
    password = PASSWORD

    def __init__(self, folder):
        self.folder, self.port = folder, free_port()
        self.url = f"bolt://127.0.0.1:{self.port}"

    def start(self):
        settings = {
            "server.rootPath": self.folder,
            "server.rootPassword": PASSWORD,
            "server.defaultDatabases": "ambit[]",
            "server.plugins": "Bolt:com.arcadedb.bolt.BoltProtocolPlugin",
            "server.httpIncomingHost": "127.0.0.1",
            "server.httpIncomingPort": free_port(),
            "bolt.host": "127.0.0.1",
            "bolt.port": self.port,
        }
        java = [Path(HOME, "jre/bin/java"), "-Xmx512m", "-XX:TieredStopAtLevel=1"]
        options = [f"-Darcadedb.{name}={value}" for name, value in settings.items()]
        with (self.folder / "output").open("a") as output:
            self.process = subprocess.Popen(
                [*java, "-cp", f"{HOME}/jars/*", *options, "com.arcadedb.server.ArcadeDBServer"],
                cwd=self.folder,
                stdout=output,
                stderr=output,
            )
        for _ in range(600):
            assert self.process.poll() is None, (self.folder / "output").read_text()
            with suppress(Exception):
                return self.run("RETURN 1")
            time.sleep(0.2)
        self.stop()
        pytest.fail("the graph server did not start")

    def stop(self):
        self.process.terminate()
        self.process.wait()

    def run(self, *statements):
        """Returns the last one's rows."""
        from neo4j import GraphDatabase

        with (
            GraphDatabase.driver(self.url, auth=("root", PASSWORD)) as driver,
            driver.session(database="ambit") as session,
        ):
            return [session.run(each).values() for each in statements][-1]


@pytest.fixture(scope="session")
def running(tmp_path_factory):
    server = GraphServer(tmp_path_factory.mktemp("arcadedb"))
    server.start()
    yield server
    server.stop()


@pytest.fixture
def server(running, monkeypatch):
    """An empty server, with its sign-in in the environment."""
    running.run("MATCH (n) DETACH DELETE n")
    monkeypatch.setenv("AMBIT_BOLT_USER", "root")
    monkeypatch.setenv("AMBIT_BOLT_PASSWORD", PASSWORD)
    monkeypatch.setenv("AMBIT_BOLT_DATABASE", "ambit")
    return running
