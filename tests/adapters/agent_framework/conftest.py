import socket

import pytest


@pytest.fixture(autouse=True)
def no_network(monkeypatch):
    attempts, connect = [], socket.socket.connect

    def local_only(self, address):
        if isinstance(address, tuple) and address[0] != "127.0.0.1":
            attempts.append(address)
            raise OSError("no network")
        return connect(self, address)

    monkeypatch.setattr(socket.socket, "connect", local_only)
    yield
    assert attempts == []


@pytest.fixture(params=[False, True], ids=["whole", "streaming"])
def stream(request):
    return request.param
