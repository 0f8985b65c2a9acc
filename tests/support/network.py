"""Tests reach no other machine."""

import socket
from contextlib import contextmanager

import pytest


@contextmanager
def refusing_other_hosts(monkeypatch):
    """Fails if the block tried to reach one, even if the error was swallowed."""
    attempts, resolve, connect = [], socket.getaddrinfo, socket.socket.connect

    def check(host):
        if host not in ("127.0.0.1", "localhost", "::1", None):
            attempts.append(host)
            raise OSError("tests have no network")

    def checked_resolve(host, *rest, **options):
        check(host)
        return resolve(host, *rest, **options)

    def checked_connect(self, address):
        check(address[0] if isinstance(address, tuple) else None)
        return connect(self, address)

    monkeypatch.setattr(socket, "getaddrinfo", checked_resolve)
    monkeypatch.setattr(socket.socket, "connect", checked_connect)
    yield
    assert attempts == []


@pytest.fixture(autouse=True)
def no_network(monkeypatch):
    with refusing_other_hosts(monkeypatch):
        yield
